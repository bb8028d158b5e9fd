"""The runtime's only way to the compiler, whose worker starts when a kernel is missing."""

import functools
import hashlib
import os
from collections.abc import Iterator
from importlib.machinery import PathFinder
from pathlib import Path

import sparsewave
from sparsewave.bundle.chips import Vendor
from sparsewave.bundle.kernel import Program
from sparsewave.bundle.pack import Pack
from sparsewave.bundle.request import Request
from sparsewave.compiler import compile_request
from sparsewave.runtime.emulator import needs_assembly
from sparsewave.runtime.kernels.cache import FOLDER_VARIABLE, KernelCache, cache_folder
from sparsewave.runtime.kernels.source import (
    PACK_VARIABLE,
    CompilerUnavailableError,
    KernelSource,
    listed_packs,
)

_VARIABLES = (PACK_VARIABLE, FOLDER_VARIABLE, "XDG_CACHE_HOME")
_COMPILER_PARTS = ("bundle", "compiler")
_NATIVE_LIBRARIES_OF_TOOLCHAIN = {"mlir": "_mlir_libs", "flydsl": "_mlir/_mlir_libs"}


def default_source() -> KernelSource:
    """The packs and the cache that the environment names, and then the compiler."""
    return _source_for(*map(os.environ.get, _VARIABLES))


@functools.cache
def _source_for(*environment: str | None) -> KernelSource:
    """Relative paths keep the meaning that they had at first use."""
    return _source(listed_packs(), cache_folder())


def compiling_source() -> KernelSource:
    """The same without packs, whose kernels may come from another compiler."""
    return _source((), cache_folder())


@functools.cache
def _source(packs: tuple[Path, ...], folder: Path | None) -> KernelSource:
    cache = None if folder is None else _RunnableCache(folder, compiler_fingerprint())
    return KernelSource([Pack(path) for path in packs], cache, _compile)


def _compile(request: Request) -> Program:
    try:
        return compile_request(request, assembly=_wants_assembly(request))
    except ImportError as error:
        raise CompilerUnavailableError(f"the compiler cannot be loaded ({error})") from None


def _wants_assembly(request: Request) -> bool:
    chip = request.target.chip
    return chip.vendor is Vendor.AMD and needs_assembly(chip.name)


class _RunnableCache(KernelCache):
    """Passes over a kernel that was cached without its assembly, once the disassembler is gone."""

    def find(self, request: Request) -> Program | None:
        program = super().find(request)
        is_bare = program is not None and not all(kernel.assembly for kernel in program.kernels)
        return None if is_bare and _wants_assembly(request) else program


@functools.cache
def compiler_fingerprint() -> str:
    """Changes with the compiler's source and with its MLIR, and imports neither."""
    digest = hashlib.sha256()
    for fact in (*_source_facts(), *_toolchain_facts()):
        digest.update(hashlib.sha256(fact).digest())
    return digest.hexdigest()[:32]


def _source_facts() -> Iterator[bytes]:
    for part in _COMPILER_PARTS:
        for root in dict.fromkeys(map(Path, sparsewave.__path__)):
            for path in sorted((root / part).rglob("*.py")):
                yield bytes(path.relative_to(root))
                yield path.read_bytes()


def _toolchain_facts() -> Iterator[bytes]:
    """The libraries run to hundreds of megabytes, so size and date stand for their contents."""
    for package, libraries in _NATIVE_LIBRARIES_OF_TOOLCHAIN.items():
        spec = PathFinder.find_spec(package)
        for root in (spec and spec.submodule_search_locations) or ():
            for path in sorted(Path(root, libraries).glob("*.so*")):
                status = path.stat()
                yield f"{package} {path.name} {status.st_size} {status.st_mtime_ns}".encode()
