"""The kernel cache on disk. It is disposable: whatever goes wrong with it only costs time.

Each entry is a pack of one program, so it carries a checksum, names its request, and holds data
only. Writers replace whole files, and need no lock.
"""

import contextlib
import os
from pathlib import Path

from sparsewave.bundle.atomic_file import atomic_file
from sparsewave.bundle.kernel import Program
from sparsewave.bundle.pack import Pack, PackError, encode_pack
from sparsewave.bundle.request import Request

FOLDER_VARIABLE = "SPARSEWAVE_CACHE_DIR"


def cache_folder() -> Path | None:
    """None for a user who has no home."""
    if folder := os.environ.get(FOLDER_VARIABLE):
        return Path(folder).absolute()
    if (root := Path(os.environ.get("XDG_CACHE_HOME", ""))).is_absolute():
        return root / "sparsewave"
    try:
        return Path.home() / ".cache" / "sparsewave"
    except RuntimeError:
        return None


class KernelCache:
    def __init__(self, folder: Path, fingerprint: str) -> None:
        """`fingerprint` names the compiler, whose kernels are kept apart from any other's."""
        self._folder = folder / "kernels" / fingerprint

    def find(self, request: Request) -> Program | None:
        try:
            return Pack(self._path_of(request)).find(request)
        except PackError:
            return None

    def store(self, request: Request, program: Program) -> None:
        with contextlib.suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            with atomic_file(self._path_of(request)) as file:
                file.write(encode_pack({request: program}))

    def _path_of(self, request: Request) -> Path:
        return self._folder / f"{request.key}.pack"
