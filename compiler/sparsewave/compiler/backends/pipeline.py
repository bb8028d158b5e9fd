"""The options and steps that every back end has."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from sparsewave.bundle.chips import CHIPS, Chip, Target, Vendor
from sparsewave.compiler.backends.llvm.checks import refuse_local_memory_in_flat_pointers
from sparsewave.compiler.backends.stage import ModuleStage
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.passes import Pipeline, Step

TO_LOOPS = (
    "convert-linalg-to-loops, convert-vector-to-scf{full-unroll=true}, memref-expand, "
    "expand-strided-metadata, lower-affine"
)


@dataclass(frozen=True, kw_only=True)
class Backend(Pipeline):
    """Takes outlined kernels to a `gpu.binary` each."""

    vendor: ClassVar[Vendor]
    formats: ClassVar[tuple[str, ...]]

    chip: str
    """The GPU to compile for."""
    wavefront_size: int | None = None
    """Lanes in a wave, 32 or 64; by default the chip's own."""
    opt_level: int = 2
    """From 0 to 3."""
    kernel_bare_ptr_calling_convention: bool = False
    """Passes a kernel each memref as one pointer."""
    binary_format: str
    line_information: bool = False
    """Ties each instruction to its place in the source."""

    def __post_init__(self) -> None:
        known = sorted(name for name, chip in CHIPS.items() if chip.vendor is self.vendor)
        if self.chip.partition(":")[0] not in known:
            chips = f"{self.vendor.value}'s chips are {', '.join(known)}"
            raise CompileError(f"unknown chip '{self.chip}'; {chips}")
        self._require("binary-format", self.binary_format, self.formats)
        self._require("opt-level", self.opt_level, range(4))
        self._require("wavefront-size", self.target.wave_size, (32, 64))
        if self.binary_format != "none":
            where = f"wavefront-size on {self.chip}"
            self._require(where, self.target.wave_size, self.target.chip.wave_sizes)

    @staticmethod
    def _require(option: str, value: object, choices: Sequence[object]) -> None:
        if value not in choices:
            *others, last = map(str, choices)
            listed = f"{', '.join(others)} or {last}" if others else last
            raise CompileError(f"{option} must be {listed}, not '{value}'")

    @property
    def target(self) -> Target:
        chip: Chip = CHIPS[self.chip.partition(":")[0]]
        size = chip.wave_sizes[0] if self.wavefront_size is None else self.wavefront_size
        return Target(chip, size)

    def steps(self) -> Sequence[Step]:
        return [*self.check_launches(), *self.lower(), *self.serialize()]

    def check_launches(self) -> Sequence[Step]:
        """Returns the checks that read host code, and so must run before it is lowered."""
        return [ModuleStage(refuse_local_memory_in_flat_pointers)]

    @abc.abstractmethod
    def lower(self) -> Sequence[Step]:
        """Returns the steps that lower kernels to the last form that is still MLIR."""

    @abc.abstractmethod
    def serialize(self) -> Sequence[Step]:
        """Returns the steps from the result of `lower` to `binary_format`."""
