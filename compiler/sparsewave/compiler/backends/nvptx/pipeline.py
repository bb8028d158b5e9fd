"""`sparsewave-nvptx-pipeline`."""

import re
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from sparsewave.bundle.chips import Vendor
from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.backends.llvm.pipeline import LlvmPipeline, spelled
from sparsewave.compiler.backends.nvptx.matrices import lower_matrix_products
from sparsewave.compiler.backends.nvptx.memory import (
    keep_loads_whole,
    limit_atomics_to_device,
    lower_atomics,
    lower_prefetches,
    lower_streaming_accesses,
    state_alignments,
)
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.operations import before, create, find, replace
from sparsewave.compiler.ir.passes import Step

_OLDEST_PTX = 78


@dataclass(frozen=True, kw_only=True)
class NvptxPipeline(LlvmPipeline):
    """Compiles outlined kernels to PTX, which NVIDIA's driver assembles."""

    name: ClassVar[str] = "sparsewave-nvptx-pipeline"
    vendor: ClassVar[Vendor] = Vendor.NVIDIA
    dialect: ClassVar[str] = "nvvm"
    formats: ClassVar[tuple[str, ...]] = ("none", "llvm", "isa")
    native_extrema: ClassVar[tuple[str, ...]] = ("f32",)
    name_marks: ClassVar[str] = "_$"

    triple: str = "nvptx64-nvidia-cuda"
    """LLVM's name for the target."""
    features: str = "+ptx80"
    binary_format: str = "isa"
    """One of none (keeps the LLVM and NVVM dialects), llvm and isa (PTX)."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require("triple", self.triple, ("nvptx64-nvidia-cuda",))
        for version in re.findall(r"\+ptx(\d+)", self.features):
            if int(version) < _OLDEST_PTX:
                raise CompileError(f"kernels need +ptx{_OLDEST_PTX} or newer, not +ptx{version}")

    def attach_target(self) -> Step:
        return "nvvm-attach-target" + spelled(
            triple=self.triple, chip=self.target.chip.name, features=self.features, O=self.opt_level
        )

    def exp2(self, power: Value, flushes: bool = False) -> Value:
        name = "ex2.approx.ftz.f32" if flushes else "ex2.approx.f32"
        return llvm.assembly(f"{name} $0, $1;", "=f,f", [power], [power.type])[0]

    def launch_size(self, of_grid: bool, axis: str) -> Value:
        register = "nctaid" if of_grid else "ntid"
        return llvm.intrinsic(f"llvm.nvvm.read.ptx.sreg.{register}.{axis}", [], types.integer(32))

    def active_lanes(self) -> Value:
        word = types.integer(32)
        return llvm.assembly("activemask.b32 $0;", "=r", [], [word], has_side_effects=True)[0]

    def read_lane(self, lanes: Value, source: Value, word: Value) -> Value:
        operands = [lanes, word, source, llvm.i32(self.target.wave_size - 1)]
        return llvm.intrinsic("llvm.nvvm.shfl.sync.idx.i32", operands, word.type)

    def lower_own_operations(self, module: ir.Operation) -> None:
        """Lowers matrix products, and splits shuffles into the words that upstream lowers."""
        lower_matrix_products(module, self.target)
        for op in find(module, "gpu.shuffle"):
            value = Value(op.operands[0])
            if str(value.type) not in ("i32", "f32"):
                parts: list[ir.Operation] = []
                with before(op):
                    moved = llvm.map_words(partial(_shuffle_like, op, parts), value)
                replace(op, [moved.handle, parts[0].results[1]])

    def convert(self) -> str:
        return "convert-gpu-to-nvvm" + spelled(
            index_bitwidth=self.index_bitwidth,
            use_bare_ptr_memref_call_conv=self.kernel_bare_ptr_calling_convention,
        )

    def tune(self, module: ir.Operation) -> None:
        lower_streaming_accesses(module)
        lower_prefetches(module)
        state_alignments(module)
        keep_loads_whole(module)
        lower_atomics(module)
        limit_atomics_to_device(module)


def _shuffle_like(model: ir.Operation, made: list[ir.Operation], word: Value) -> Value:
    operands = [word.handle, *list(model.operands)[1:]]
    results = [word.type, types.integer(1)]
    made.append(create(model.name, operands, results, mode=model.attributes["mode"]))
    return Value(made[-1].results[0])
