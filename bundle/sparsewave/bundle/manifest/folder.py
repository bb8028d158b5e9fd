"""A bundle on disk."""

import contextlib
import functools
import os
import shutil
import stat
from pathlib import Path

from sparsewave.bundle.errors import InputError
from sparsewave.bundle.manifest.contents import Contents
from sparsewave.bundle.manifest.fields import BundleError
from sparsewave.bundle.manifest.verifier import verify
from sparsewave.bundle.manifest.writer import files_of

_MAX_FILE_BYTES = 16 << 20


def read_bundle(path: str | os.PathLike[str]) -> Contents:
    """Reads and verifies a bundle. Each file is read once, so what was checked is what runs."""
    if not os.path.isdir(path):  # noqa: PTH112 (a Path would take "" for ".")
        is_file = Path(path).is_file()
        problem = "a bundle is a folder, not a file" if is_file else "there is no such folder"
        raise BundleError(f"{path}: {problem}")
    try:
        return verify(functools.partial(_read_within, Path(os.path.realpath(path))))
    except BundleError as error:
        raise BundleError(f"{path}: {error}") from None


def _read_within(folder: Path, relative: str) -> bytes:
    file = Path(os.path.realpath(folder / relative))
    if not file.is_relative_to(folder):
        raise BundleError("leaves the folder through a symbolic link")
    try:
        status = file.stat()
        if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait forever.
            raise BundleError("is not a regular file")
        if status.st_size > _MAX_FILE_BYTES:
            raise BundleError(f"is larger than the limit of {_MAX_FILE_BYTES:,} bytes")
        return file.read_bytes()
    except FileNotFoundError:
        raise BundleError("is missing") from None
    except OSError as error:
        raise BundleError(f"cannot be read: {error.strerror}") from None


def check_vacant(path: str | os.PathLike[str]) -> None:
    """Raises unless a bundle may take the place of `path`."""
    folder = Path(os.path.realpath(path))
    if not os.path.lexists(folder):
        return
    if not folder.is_dir():
        raise InputError(f"the output '{path}' exists, and is not a folder")
    if any(folder.iterdir()):
        raise InputError(f"the output folder '{path}' is not empty; remove it, or name another")
    if folder.is_mount() or folder == Path.cwd():
        raise InputError(
            f"the output folder '{path}' is the current one or a mount point, so it cannot be "
            "replaced in one step; name a folder inside it"
        )


def write_bundle(contents: Contents, path: str | os.PathLike[str]) -> None:
    """Verifies the bundle, and makes all of it appear at once."""
    files = files_of(contents)
    verify(files.__getitem__)
    check_vacant(path)
    folder = Path(os.path.realpath(path))
    draft = folder.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        draft.mkdir(parents=True)
        for relative, data in files.items():
            (draft / relative).parent.mkdir(exist_ok=True)
            (draft / relative).write_bytes(data)
        with contextlib.suppress(FileNotFoundError):
            shutil.copymode(folder, draft)
        draft.rename(folder)  # The kernel refuses if files have appeared there since.
    except OSError as error:  # The caller never heard of the draft.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        shutil.rmtree(draft, ignore_errors=True)
