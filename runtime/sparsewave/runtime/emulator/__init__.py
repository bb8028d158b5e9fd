"""A strict emulator of AMD GPUs, which runs the machine code that the compiler makes.

`code` reads and checks a kernel, `isa` says what each instruction means, `memory` holds what
instructions reach, and `dispatch` and `scheduler` run a grid.
"""

from sparsewave.runtime.emulator.errors import EmulationError
from sparsewave.runtime.emulator.memory.buffers import Memory
from sparsewave.runtime.emulator.module import LoadedKernel, Module, load, needs_assembly

__all__ = ["EmulationError", "LoadedKernel", "Memory", "Module", "load", "needs_assembly"]
