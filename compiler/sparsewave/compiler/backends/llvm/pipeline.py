"""The steps and options that the AMD and NVIDIA back ends share."""

import abc
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from sparsewave.bundle.chips import CHIPS, Chip, Target, Vendor
from sparsewave.compiler.backends.llvm import checks, kernels
from sparsewave.compiler.backends.llvm.accesses import lower_accesses
from sparsewave.compiler.backends.llvm.math import lower_math
from sparsewave.compiler.backends.llvm.sizes import lower_launch_sizes
from sparsewave.compiler.backends.stage import DeviceStage, Stage
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.options import spell
from sparsewave.compiler.ir.passes import Pipeline, Step

_TO_LOOPS = (
    "convert-linalg-to-loops, convert-vector-to-scf{full-unroll=true}, memref-expand, "
    "expand-strided-metadata, lower-affine"
)


def spelled(**options: object) -> str:
    """Options as upstream's pipeline text has them. Empty ones are left out."""
    words = (
        f"{name.replace('_', '-')}={spell(value)}" for name, value in options.items() if value != ""
    )
    return f"{{{' '.join(words)}}}"


@dataclass(frozen=True, kw_only=True)
class LlvmPipeline(Pipeline):
    """Takes outlined kernels to machine code. A vendor fills in the abstract methods."""

    vendor: ClassVar[Vendor]
    dialect: ClassVar[str]
    """The vendor's, beside LLVM's own."""
    formats: ClassVar[tuple[str, ...]]
    native_extrema: ClassVar[tuple[str, ...]] = ()
    """The types whose NaN-propagating maximum and minimum are one instruction."""

    chip: str
    """The GPU to compile for."""
    wavefront_size: int | None = None
    """Lanes in a wave, 32 or 64; by default the chip's own."""
    triple: str
    features: str = ""
    """LLVM's target features, separated by commas."""
    opt_level: int = 2
    """From 0 to 3."""
    index_bitwidth: int = 64
    """The width of `index` in kernels, 32 or 64."""
    kernel_bare_ptr_calling_convention: bool = False
    """Passes a kernel each memref as one pointer."""
    host_bare_ptr_calling_convention: bool = False
    """Passes a host function each memref as one pointer."""
    binary_format: str
    lower_host: bool = True
    """With a binary format, takes host code to the LLVM dialect."""
    hardware_atomics: bool = False
    """Makes AMD's float atomics single instructions, valid in device-local memory only."""

    def __post_init__(self) -> None:
        known = sorted(name for name, chip in CHIPS.items() if chip.vendor is self.vendor)
        if self.chip.partition(":")[0] not in known:
            chips = f"{self.vendor.value}'s chips are {', '.join(known)}"
            raise CompileError(f"unknown chip '{self.chip}'; {chips}")
        self._require("binary-format", self.binary_format, self.formats)
        self._require("opt-level", self.opt_level, range(4))
        self._require("index-bitwidth", self.index_bitwidth, (32, 64))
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
        return [*self.lower(), *self.serialize()]

    def lower(self) -> Sequence[Step]:
        """To the LLVM dialect."""
        bits = spelled(index_bitwidth=self.index_bitwidth)
        steps: list[Step] = [
            Stage(checks.refuse_local_memory_in_flat_pointers),
            self.attach_target(),
            f"gpu.module({_TO_LOOPS}, cse)",
            DeviceStage(self._lower_portable_operations),
            # Arithmetic goes first, or the vendor's pass would turn some into library calls.
            "gpu.module(arith-expand, convert-scf-to-cf, convert-math-to-llvm, "
            f"convert-arith-to-llvm{bits}, convert-index-to-llvm{bits}, {self.convert()}, "
            f"convert-ub-to-llvm{bits}, reconcile-unrealized-casts, canonicalize, cse)",
            DeviceStage(self._finish),
        ]
        if self.lower_host and self.binary_format != "none":
            steps += self._host_steps()
        return steps

    def serialize(self) -> Sequence[Step]:
        """From the LLVM dialect to `binary_format`."""
        if self.binary_format == "none":
            return []
        return ["gpu-module-to-binary" + spelled(format=self.binary_format)]

    def _lower_portable_operations(self, module: ir.Operation) -> None:
        lower_math(module, self.exp2, self.native_extrema)
        lower_accesses(module, self.index_bitwidth)
        lower_launch_sizes(module, self.launch_size)
        self.lower_own_operations(module)

    def _finish(self, module: ir.Operation) -> None:
        kernels.resolve_bf16_casts(module)
        checks.require_lowered(module, self.dialect)
        for kernel in kernels.kernels_in(module):
            kernels.describe_pointers(kernel)
        kernels.mark_in_bounds(module)
        self.tune(module)

    def _host_steps(self) -> list[Step]:
        conventions = spelled(
            use_bare_pointers_for_host=self.host_bare_ptr_calling_convention,
            use_bare_pointers_for_kernels=self.kernel_bare_ptr_calling_convention,
        )
        return [
            f"func.func({_TO_LOOPS}, arith-expand, convert-scf-to-cf, convert-math-to-llvm, "
            "convert-index-to-llvm)",
            f"gpu-to-llvm{conventions}",
            "convert-ub-to-llvm",
            "reconcile-unrealized-casts",
        ]

    @abc.abstractmethod
    def attach_target(self) -> Step: ...

    @abc.abstractmethod
    def exp2(self, power: Value) -> Value:
        """The hardware's 2 ** power in f32, subnormal results included."""

    @abc.abstractmethod
    def launch_size(self, of_grid: bool, axis: str) -> Value:
        """Threads in a block, or blocks in the grid, as an i32."""

    @abc.abstractmethod
    def lower_own_operations(self, module: ir.Operation) -> None:
        """Shuffles, and whatever else the vendor does better than upstream's pass."""

    @abc.abstractmethod
    def convert(self) -> str:
        """Upstream's pass from the GPU dialect to the vendor's."""

    @abc.abstractmethod
    def tune(self, module: ir.Operation) -> None:
        """Picks instructions and attributes in a module that is all LLVM."""
