"""Finds a request's kernel in the packs or in the cache, or else has it compiled."""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sparsewave.bundle.errors import SparseWaveError
from sparsewave.bundle.kernel import Program
from sparsewave.bundle.pack import Pack
from sparsewave.bundle.request import Request
from sparsewave.runtime.kernels.cache import KernelCache
from sparsewave.runtime.memo import Memo

PACK_VARIABLE = "SPARSEWAVE_KERNEL_PACK"

Compile = Callable[[Request], Program]


class CompilerUnavailableError(SparseWaveError):
    """Raised by a `Compile` that cannot run on this machine."""


class MissingKernelError(SparseWaveError):
    """No pack holds the kernel, and nothing here can compile it."""


def listed_packs() -> tuple[Path, ...]:
    listed = os.environ.get(PACK_VARIABLE, "").split(os.pathsep)
    return tuple(Path(path).absolute() for path in listed if path)


class KernelSource:
    """Finds each request's program once. Any thread may ask."""

    def __init__(self, packs: Sequence[Pack], cache: KernelCache | None, compile: Compile) -> None:
        self._packs = packs
        self._cache = cache
        self._compile = compile
        self._found: Memo[Request, Program] = Memo(in_parallel=True)

    def program(self, request: Request) -> Program:
        return self._found.get_or_create(request, lambda: self._find(request))

    def programs(self, requests: Iterable[Request]) -> Iterator[Program]:
        """Yields each request's program in order, and compiles the missing ones on every core.

        The first request that fails raises its error, and cancels those that have not started.
        """
        with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as threads:
            yield from threads.map(self.program, requests)

    def _find(self, request: Request) -> Program:
        for store in (*self._packs, self._cache):
            if store is not None and (program := store.find(request)):
                return program
        try:
            program = self._compile(request)
        except CompilerUnavailableError as error:
            raise MissingKernelError(self._how_to_get(request, why=error)) from None
        if self._cache is not None:
            self._cache.store(request, program)
        return program

    def _how_to_get(self, request: Request, why: Exception) -> str:
        packs = " or ".join(str(pack.path) for pack in self._packs)
        where = f"is not in {packs}" if packs else f"is in no pack ({PACK_VARIABLE} is not set)"
        return (
            f"the {request.name} kernel for {request.target} {where}, and {why}. "
            "On a machine with MLIR, run\n"
            f"  sparsewave-pack --chip {request.target.chip.name} -o kernels.pack\n"
            f"and set {PACK_VARIABLE} to that file here. "
            "If an earlier SparseWave made the pack, run instead\n"
            "  sparsewave-pack --upgrade OLD.pack -o kernels.pack\n"
            "For your own function, or a schedule that is not a default, add --requests FILE, "
            "where FILE holds the line\n"
            f"  {json.dumps(request.to_json())}"
        )


LazySource = Callable[[], KernelSource]
"""Returns the source. It is called only for a missing kernel, as it is slower than a launch."""
