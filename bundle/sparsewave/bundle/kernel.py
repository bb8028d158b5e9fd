"""Compiled kernels: machine code, and how to launch it."""

from dataclasses import dataclass

from sparsewave.bundle.chips import Target
from sparsewave.bundle.formulas import Formula


@dataclass(frozen=True)
class Argument:
    """One slot of a kernel's argument buffer."""

    type: str
    """`ptr`, or an element type."""
    offset: int
    size: int
    value: Formula


@dataclass(frozen=True)
class Resources:
    """The registers and memory that a kernel occupies."""

    registers: int
    """Vector registers a lane."""
    scalar_registers: int
    lds_bytes: int
    scratch_bytes: int
    """Private memory a lane, spills included."""


@dataclass(frozen=True)
class Kernel:
    """One launch over a one-dimensional grid."""

    symbol: str
    code: bytes
    """A linked code object for AMD, PTX for NVIDIA, a SPIR-V module for OpenCL."""
    arguments: tuple[Argument, ...]
    kernarg_size: int
    block_size: int
    blocks: Formula
    resources: Resources | None
    """None for PTX and SPIR-V, whose registers the driver assigns when it loads the kernel."""
    assembly: str | None = None
    """The code as text, if it was asked for. The emulator then needs no disassembler."""


@dataclass(frozen=True)
class Program:
    """The kernels that carry out a request, in launch order."""

    target: Target
    kernels: tuple[Kernel, ...]
