"""The steps and options that the AMD and NVIDIA back ends share."""

import abc
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from sparsewave.compiler.backends.llvm import checks, kernels, reductions
from sparsewave.compiler.backends.llvm.accesses import lower_accesses, lower_generic_atomics
from sparsewave.compiler.backends.llvm.allocations import allocate_on_streams
from sparsewave.compiler.backends.llvm.math import lower_math
from sparsewave.compiler.backends.llvm.sizes import lower_launch_sizes, lower_wave_queries
from sparsewave.compiler.backends.locations import locate_in_source
from sparsewave.compiler.backends.pipeline import TO_LOOPS, Backend
from sparsewave.compiler.backends.stage import DeviceStage, ModuleStage
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.options import spell
from sparsewave.compiler.ir.passes import Step


def spelled(**options: object) -> str:
    """Returns options as upstream's pipeline text spells them, without the empty ones."""
    words = (
        f"{name.replace('_', '-')}={spell(value)}" for name, value in options.items() if value != ""
    )
    return f"{{{' '.join(words)}}}"


@dataclass(frozen=True, kw_only=True)
class LlvmPipeline(Backend, reductions.PartialWaves):
    """Takes outlined kernels to machine code. A vendor fills in the abstract methods."""

    dialect: ClassVar[str]
    """The vendor's dialect, which may remain beside LLVM's."""
    native_extrema: ClassVar[tuple[str, ...]] = ()
    """The types whose NaN-propagating maximum and minimum are one instruction."""
    name_marks: ClassVar[str] = "_$."
    """What a function's name may hold, beside letters and digits."""

    triple: str
    features: str = ""
    """LLVM's target features, separated by commas."""
    index_bitwidth: int = 64
    """The width of `index` in kernels, 32 or 64."""
    host_bare_ptr_calling_convention: bool = False
    """Passes a host function each memref as one pointer."""
    lower_host: bool = True
    """With a binary format, takes host code to the LLVM dialect."""
    hardware_atomics: bool = False
    """Makes AMD's float atomics single instructions, valid in device-local memory only."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("index-bitwidth", self.index_bitwidth, (32, 64))
        for feature in filter(None, self.features.split(",")):
            if not re.fullmatch(r"[+-]\w[\w.-]*", feature):
                raise CompileError(f"a feature must be '+name' or '-name', not '{feature}'")

    def lower(self) -> Sequence[Step]:
        """Returns the steps that lower kernels to the LLVM dialect."""
        steps: list[Step] = [
            *([DeviceStage(locate_in_source)] if self.line_information else []),
            self.attach_target(),
            f"gpu.module({TO_LOOPS}, cse)",
            DeviceStage(self._lower_portable_operations),
            f"gpu.module({self._conversions()}, reconcile-unrealized-casts, canonicalize, cse)",
            DeviceStage(self._finish),
            *(["ensure-debug-info-scope-on-llvm-func"] if self.line_information else []),
        ]
        if self.lower_host and self.binary_format != "none":
            steps += self._host_steps()
        return steps

    def serialize(self) -> Sequence[Step]:
        """Returns the steps from the LLVM dialect to `binary_format`."""
        return [] if self.binary_format == "none" else [self.write_binaries()]

    def write_binaries(self) -> Step:
        return "gpu-module-to-binary" + spelled(format=self.binary_format)

    def _conversions(self) -> str:
        bits = spelled(index_bitwidth=self.index_bitwidth)
        scalars = [f"convert-{dialect}-to-llvm{bits}" for dialect in ("arith", "index", "ub")]
        # The vendor's pass comes late, or it would turn arithmetic into library calls. The vector
        # pass knows only 64-bit descriptors, so with others it gets only what that pass leaves.
        passes = ["convert-vector-to-llvm", *scalars, self.convert()]
        if self.index_bitwidth != 64:
            passes = [*passes[1:], *passes[:-1]]
        return ", ".join(["arith-expand", "convert-scf-to-cf", "convert-math-to-llvm", *passes])

    def _lower_portable_operations(self, module: ir.Operation) -> None:
        checks.refuse_library_operations(module)
        reductions.lower_group_reductions(module, self.target.wave_size, vendor=self)
        reductions.lower_vector_reductions(module)
        lower_generic_atomics(module, self.index_bitwidth)
        lower_wave_queries(module, self.target.wave_size)
        checks.require_room_in_lds(module, self.target.chip)
        if self.kernel_bare_ptr_calling_convention:
            checks.require_static_memrefs(module)
        lower_math(module, self.exp2, self.native_extrema)
        lower_accesses(module, self.index_bitwidth)
        lower_launch_sizes(module, self.launch_size)
        self.lower_own_operations(module)

    def _finish(self, module: ir.Operation) -> None:
        kernels.resolve_bf16_casts(module)
        checks.require_lowered(module, self.dialect)
        checks.require_plain_names(module, self.name_marks)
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
            ModuleStage(checks.require_outlined),
            "convert-bufferization-to-memref",
            "func.func(lower-vector-mask, lower-vector-multi-reduction)",
            f"func.func(expand-realloc, {TO_LOOPS}, convert-complex-to-standard, arith-expand, "
            "convert-scf-to-cf, convert-math-to-llvm, convert-index-to-llvm)",
            "convert-math-to-libm",
            ModuleStage(allocate_on_streams),
            f"gpu-to-llvm{conventions}",
            # Any earlier, it would declare print functions that the program declares too.
            "llvm.func(convert-vector-to-llvm)",
            # That pass masks a transfer by the size of its memref, with new operations.
            "finalize-memref-to-llvm, llvm.func(convert-arith-to-llvm)",
            "convert-ub-to-llvm",
            "reconcile-unrealized-casts",
            ModuleStage(checks.require_host_lowered),
        ]

    @abc.abstractmethod
    def attach_target(self) -> Step: ...

    @abc.abstractmethod
    def exp2(self, power: Value, flushes: bool = False) -> Value:
        """Builds the hardware's 2 ** power in f32, which is faster if it `flushes` subnormals."""

    @abc.abstractmethod
    def launch_size(self, of_grid: bool, axis: str) -> Value:
        """Builds the number of threads in a block, or of blocks in the grid, as an i32."""

    @abc.abstractmethod
    def lower_own_operations(self, module: ir.Operation) -> None:
        """Lowers shuffles, and whatever else the vendor lowers better than upstream's pass."""

    @abc.abstractmethod
    def convert(self) -> str:
        """Returns upstream's pass from the GPU dialect to the vendor's."""

    @abc.abstractmethod
    def tune(self, module: ir.Operation) -> None:
        """Picks instructions and attributes in a module that is all LLVM."""
