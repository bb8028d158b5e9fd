"""A file as numbered lines of text, whatever its compression, encoding and line ends."""

import bz2
import codecs
import contextlib
import gzip
import io
import lzma
import os
import tarfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, SupportsInt, TextIO

import numpy as np
from numpy.typing import NDArray

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.io import archive, limits
from sparsewave.runtime.matrices.values import ValueOverflowError

File = str | os.PathLike[str] | IO[bytes] | IO[str]

_HEAD_LENGTH = 4096
_BLOCK_LENGTH = limits.MAX_LINE_LENGTH
"""So that only the last line of a block can be too long."""
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_FOREIGN_FORMATS = {
    b"PK\x03\x04": "a zip archive; unpack it first",
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard; decompress it first",
    b"\x1f\x8b": "compressed twice; decompress it first",
    b"MATLAB ": "a MATLAB file; load it with scipy.io.loadmat, and save it with save_npz",
    b"\x93NUMPY": "a dense NumPy array; save a sparse one with scipy.sparse.save_npz",
    b"version https://git-lfs": "a Git LFS pointer; fetch the matrix with `git lfs pull`",
}
_DAMAGE = (EOFError, OSError, zlib.error, lzma.LZMAError, tarfile.TarError)


class Source:
    """Text that is read once, in whole lines, each of which ends in `\\n`."""

    def __init__(self, stream: io.BufferedReader, name: str) -> None:
        self._text = _decoded(stream, name)
        self.name = name
        self.head = self._text.read(_HEAD_LENGTH)
        """The start of the text, which shows its format. It is still to be read."""
        self._ahead = io.StringIO(self.head)
        self._length = 0
        self.line = 0
        """The number of the last line that was read."""

    def error(self, line: SupportsInt, problem: str) -> InputError:
        return InputError(f"{self.name}, line {max(int(line), 1)}: {problem}")

    @contextlib.contextmanager
    def locating(self, lines: NDArray[np.int64]) -> Iterator[None]:
        """Reports a value that overflows at its line, given the line of each."""
        try:
            yield
        except ValueOverflowError as error:
            raise self.error(lines[error.position], f"the entry {error.problem}") from None

    def read_line(self) -> str:
        """The next line, or nothing at the end."""
        return self._finish_line("", entries=0)

    def read_block(self, entries: int) -> str:
        """Many lines, or nothing at the end. The `entries` found so far say how far to go."""
        return self._finish_line(self._ahead.read() or self._text.read(_BLOCK_LENGTH), entries)

    def read_rest(self, entries: int) -> str:
        """All that is left, in lines of any length, of a file that declares `entries`."""
        blocks = [self._ahead.read()]
        while block := self._text.read(_BLOCK_LENGTH):
            self._count(block, entries)
            blocks.append(block)
        return "".join(blocks)

    def _finish_line(self, start: str, entries: int) -> str:
        end = self._ahead.readline()
        if not end.endswith("\n"):
            end += self._text.readline(limits.MAX_LINE_LENGTH + 1)
        text = start + end
        if text and not text.endswith("\n"):
            text += "\n"
        self.line += text.count("\n")
        last_line = text[text.rfind("\n", 0, -1) + 1 : -1]
        if len(last_line) > limits.MAX_LINE_LENGTH:
            raise self.error(
                self.line,
                f"the line is past the limit of {limits.MAX_LINE_LENGTH:,} characters; "
                "is this a binary file?",
            )
        self._count(text, entries)
        return text

    def _count(self, text: str, entries: int) -> None:
        self._length += len(text)
        if self._length > limits.text_allowance(entries):
            raise self.error(
                self.line,
                f"the text is past the limit of {limits.text_allowance(entries):,} characters for "
                f"{entries:,} entries; it is nearly all comments or blanks",
            )


@contextlib.contextmanager
def naming(place: str) -> Iterator[None]:
    """Puts `place` before the message of an error that does not know which file it is about."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


@contextlib.contextmanager
def open_bytes(given: File) -> Iterator[tuple[io.BufferedReader, str]]:
    """A file's unpacked bytes, and its name for messages. Goes by contents, never by the name."""
    file, name = _opened(given)
    try:
        with file, contextlib.ExitStack() as stack:
            stream: Any = file
            for magic, decompressed in _DECOMPRESSORS.items():
                if _start_of(file).startswith(magic):
                    stream = stack.enter_context(decompressed(file))
            if archive.is_archive(_start_of(stream)):
                stream, member = stack.enter_context(archive.open_member(stream, name))
                name = f"{name} ({member})"
            yield stream, name
    except _DAMAGE as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise  # The machine's fault, not the file's.
        raise InputError(f"{name}: the file is damaged or cut short: {error}") from None


def _opened(given: File) -> tuple[io.BufferedReader, str]:
    """The rest of an open file is copied, which leaves that file open for its owner."""
    if isinstance(given, str | os.PathLike):
        return Path(given).open("rb"), os.fspath(given)
    if not hasattr(given, "read"):
        raise InputError(f"expected a path or an open file, not {type(given).__name__}")
    name = str(getattr(given, "name", None) or "the open file")
    try:
        contents = given.read()
    except (ValueError, *_DAMAGE) as error:
        raise InputError(f"{name} cannot be read: {error}; open it with mode 'rb'") from None
    copy: Any = io.BytesIO(
        contents.encode(errors="replace") if isinstance(contents, str) else contents
    )
    return io.BufferedReader(copy), name


def _start_of(stream: io.BufferedReader) -> bytes:
    return stream.peek(tarfile.BLOCKSIZE)


def _decoded(stream: io.BufferedReader, name: str) -> TextIO:
    start = _start_of(stream)
    for magic, description in _FOREIGN_FORMATS.items():
        if start.startswith(magic):
            raise InputError(f"{name}, line 1: the file is {description}")
    is_wide = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Only comments may hold more than ASCII, so a wrong guess of their encoding does no harm.
    return io.TextIOWrapper(stream, "utf-16" if is_wide else "utf-8-sig", errors="replace")


def quoted(text: str) -> str:
    """A piece of the file, short and printable enough for a message."""
    return ascii(text if len(text) <= 60 else f"{text[:57]}...")
