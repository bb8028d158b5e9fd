"""Finds the matrix in a tar archive. Nothing is written to disk."""

import contextlib
import io
import tarfile
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import IO, cast

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.io import limits

_MAGIC_AT = 257
_SUFFIXES = (".mtx", ".rb")


def is_archive(start: bytes) -> bool:
    return start.startswith((b"ustar\x00", b"ustar  \x00"), _MAGIC_AT)


@contextlib.contextmanager
def open_member(stream: IO[bytes], name: str) -> Iterator[tuple[IO[bytes], str]]:
    """The contents and the name of the matrix in the archive that `stream` holds."""
    fenced = _Fenced(stream, name)
    with tarfile.open(fileobj=cast(IO[bytes], fenced), mode="r:") as archive:
        member = _find_matrix(archive, name)
        fenced.fence += member.size
        yield cast(IO[bytes], archive.extractfile(member)), member.name
    # A compressed stream's checksum comes at its end.
    while stream.tell() < fenced.fence and stream.read(limits.MIB):
        pass


def _find_matrix(archive: tarfile.TarFile, name: str) -> tarfile.TarInfo:
    """SuiteSparse's `NAME/NAME.mtx`, which has right-hand sides beside it, or the only matrix."""
    matrices = []
    for count, member in enumerate(archive):
        if count == limits.MAX_ARCHIVE_MEMBERS:
            raise InputError(f"{name}: the archive is past the limit of {count:,} members")
        path = PurePosixPath(member.name)
        # macOS adds a hidden `._NAME` for every file.
        if member.isfile() and path.suffix.lower() in _SUFFIXES and not path.name.startswith("."):
            if path.stem == path.parent.name:
                return member
            matrices.append(member)
    if not matrices:
        raise InputError(f"{name}: the archive holds no .mtx file and no .rb file")
    if len(matrices) > 1:
        raise InputError(
            f"{name}: the archive holds {len(matrices)} matrices, such as {matrices[0].name!r} and "
            f"{matrices[1].name!r}; unpack it and name one"
        )
    return matrices[0]


class _Fenced:
    """A stream that refuses to go past `fence`, since `tarfile` believes every size it reads."""

    def __init__(self, stream: IO[bytes], name: str) -> None:
        self._stream = stream
        self._name = name
        self.fence = limits.MAX_OTHER_ARCHIVE_BYTES

    def read(self, size: int) -> bytes:
        self._check(self.tell() + size if size >= 0 else -1)
        return self._stream.read(size)

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        self._check(position)
        return self._stream.seek(position, whence)

    def tell(self) -> int:
        return self._stream.tell()

    def seekable(self) -> bool:
        return self._stream.seekable()

    def _check(self, position: int) -> None:
        if not 0 <= position <= self.fence:
            raise InputError(
                f"{self._name}: the search for the archive's matrix is past the limit of "
                f"{limits.MAX_OTHER_ARCHIVE_BYTES // limits.MIB} MiB; unpack it and name the file"
            )
