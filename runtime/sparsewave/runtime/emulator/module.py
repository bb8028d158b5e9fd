"""Loads a code object and launches its kernels."""

import contextlib
import functools
import math
from collections.abc import Iterator

import numpy as np

from sparsewave.bundle.chips import Chip, find_chip
from sparsewave.bundle.code_object import KernelInfo, read_code_object
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.llvm_tools import MissingToolError, find_disassembler
from sparsewave.runtime.emulator.code.assembly import directives_of, read_assembly
from sparsewave.runtime.emulator.code.disassembly import disassemble
from sparsewave.runtime.emulator.code.flow import DecodedKernel
from sparsewave.runtime.emulator.code.listing import Listing
from sparsewave.runtime.emulator.code.waits import check_waits
from sparsewave.runtime.emulator.dispatch import (
    Addresses,
    Dispatch,
    Shape,
    register_count,
    with_registers,
)
from sparsewave.runtime.emulator.errors import EmulationError
from sparsewave.runtime.emulator.isa.decoder import Mode
from sparsewave.runtime.emulator.memory.buffers import Memory
from sparsewave.runtime.emulator.scheduler import Scheduler

_IEEE_FLOAT_MODE = 0xF0
"""Rounding to nearest even, and denormals kept, in every type."""
_STEP_LIMIT = 30_000_000


class LoadedKernel:
    def __init__(self, info: KernelInfo, chip: Chip, listing: Listing) -> None:
        self.info = info
        self._chip = chip
        self._image = listing.image
        first_accumulator = ((info.descriptor.rsrc3 & 0x3F) + 1) * 4 if chip.generation == 9 else 0
        mode = Mode(chip.generation, info.wave_size, first_accumulator)
        self._program = DecodedKernel(listing, mode, register_count(info, chip.generation))
        with self._named_in_errors():
            if info.descriptor.rsrc1 >> 12 & 0xFF != _IEEE_FLOAT_MODE:
                raise EmulationError("it flushes denormals or rounds other than to nearest")
            if info.symbol not in listing.symbols:
                raise EmulationError("its code is missing")
            self._entry = listing.symbols[info.symbol]
            check_waits(self._program, self._program.add_function(self._entry))

    def launch(
        self,
        memory: Memory,
        grid: Shape,
        block: Shape,
        kernarg: bytes,
        dynamic_lds: int = 0,
        *,
        seed: int = 0,
        cohorts: int = 1,
        step_limit: int = _STEP_LIMIT,
    ) -> None:
        """Runs `grid` blocks to their end.

        `seed` shuffles the waves. They are dealt into `cohorts`, each of which runs on to its next
        barrier before another starts: more of them cost time, and expose more races.
        """
        dispatch = Dispatch(self.info, self._program.mode, grid, block, dynamic_lds)
        self._check(dispatch, kernarg)
        random = np.random.default_rng(seed)
        total, per_batch = math.prod(grid), dispatch.blocks_per_batch
        with contextlib.ExitStack() as stack, np.errstate(all="ignore"), self._named_in_errors():
            own = (self._image, dispatch.kernarg_segment(bytes(kernarg)), dispatch.packet())
            mapped = [memory.map(buffer) for buffer in own]
            for address in mapped:
                stack.callback(memory.free, address)
            for batch in random.permutation(-(-total // per_batch)):
                blocks = np.arange(batch * per_batch, min((batch + 1) * per_batch, total))
                order = random.permutation(len(blocks) * dispatch.waves_per_block)
                waves = dispatch.start(memory, Addresses(*mapped), blocks, order)
                Scheduler(self._program, random, cohorts, step_limit).run(waves, self._entry)

    def _check(self, dispatch: Dispatch, kernarg: bytes) -> None:
        info, grid, block = self.info, dispatch.grid, dispatch.block
        needed = max((a.offset + a.size for a in info.arguments if not a.hidden), default=0)
        if len(grid) != 3 or len(block) != 3 or min(*grid, *block) < 1:
            problem = f"the grid {grid} and the block {block} must be three positive sizes each"
        elif math.prod(block) > info.max_flat_workgroup_size:
            problem = f"the block {block} has more than its {info.max_flat_workgroup_size} threads"
        elif any(int(blocks) * size >= 2**32 for blocks, size in zip(grid, block, strict=True)):
            problem = f"the grid {grid} of blocks {block} has 2**32 or more threads along one axis"
        elif dispatch.dynamic_lds < 0 or dispatch.lds_bytes > self._chip.lds_bytes:
            problem = f"it asks for {dispatch.lds_bytes} of {self._chip.lds_bytes} bytes of LDS"
        elif len(kernarg) < needed:
            problem = f"its arguments take {needed} bytes, not {len(kernarg)}"
        else:
            return
        raise InputError(f"cannot launch kernel '{info.symbol}': {problem}")

    @contextlib.contextmanager
    def _named_in_errors(self) -> Iterator[None]:
        try:
            yield
        except EmulationError as error:
            raise EmulationError(
                f"kernel '{self.info.symbol}' on {self._chip.name}: {error}"
            ) from None


class Module:
    def __init__(self, code: bytes, assembly: str | None) -> None:
        self._code_object = code_object = read_code_object(code)
        if code_object.undefined_symbols:
            names = ", ".join(code_object.undefined_symbols)
            raise EmulationError(f"the code object needs symbols that it does not define: {names}")
        self.chip = find_chip(code_object.chip)
        if not self.chip.is_emulated:
            raise EmulationError(f"the emulator does not model {self.chip.name}")
        if assembly is None:
            self._listing = disassemble(code, code_object)
        else:
            self._listing = read_assembly(assembly, code_object)
        self._assembly = assembly or ""
        self._kernels: dict[str, LoadedKernel] = {}

    def kernel(self, symbol: str) -> LoadedKernel:
        """Decodes and checks the kernel when it is first asked for."""
        if symbol not in self._kernels:
            # The assembly is from a second run of LLVM, which may have allocated other registers.
            directives = directives_of(self._assembly, symbol)
            info = with_registers(
                self._code_object.kernel(symbol), self.chip.generation, directives
            )
            self._kernels[symbol] = LoadedKernel(info, self.chip, self._listing)
        return self._kernels[symbol]


def load(code: bytes, assembly: str | None = None) -> Module:
    """Loads a linked code object. Its `assembly`, if given, takes the disassembler's place."""
    return _load(bytes(code), assembly)


_load = functools.lru_cache(maxsize=256)(Module)


def needs_assembly(chip: str) -> bool:
    """Whether this machine lacks a disassembler for `chip`."""
    try:
        find_disassembler(chip)
    except MissingToolError:
        return True
    return False
