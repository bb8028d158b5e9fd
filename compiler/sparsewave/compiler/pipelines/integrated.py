"""The pipelines that go all the way from the dialect to machine code."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import ClassVar

from sparsewave.bundle.chips import Vendor
from sparsewave.compiler.backends.amdgpu.caches import mark_foreign_launches, renumber_blocks
from sparsewave.compiler.backends.amdgpu.pipeline import AmdgpuPipeline
from sparsewave.compiler.backends.nvptx.pipeline import NvptxPipeline
from sparsewave.compiler.backends.outlining import outlining, sinking
from sparsewave.compiler.backends.pipeline import Backend
from sparsewave.compiler.backends.spirv.pipeline import SpirvPipeline
from sparsewave.compiler.backends.stage import ModuleStage
from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.frontends.linalg.mappings import apply_mappings
from sparsewave.compiler.frontends.linalg.passes import HostFallback
from sparsewave.compiler.frontends.torch.passes import ImportTorch
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.passes import Step
from sparsewave.compiler.pipelines.tensors import LowerTensors
from sparsewave.compiler.transforms.bare_pointers import PrepareBarePointers
from sparsewave.compiler.transforms.sparsewave_to_gpu import ConvertSparseWaveToGpu


@dataclass(frozen=True, kw_only=True)
class IntegratedPipeline(Backend):
    """The passes that take any input to outlined kernels, ahead of any back end."""

    host_fallback: HostFallback = LowerTensors.host_fallback
    spmv_mapping: str | None = None
    """For SpMV: auto, thread-, wave- or block-per-row, or thread- or wave-per-position. Unset, it
    is auto for linalg, and thread-per-row for `spmv`."""
    spmv_block_size: int = LoweringOptions.block_size
    spmv_position_chunk_size: int = LoweringOptions.spmv_position_chunk_size
    spmv_position_reduction: str = LoweringOptions.spmv_position_reduction
    spmm_mapping: str | None = None
    """auto, thread-per-output, wave-per-row-tile or thread-per-position. Unset, it is auto for
    linalg, and thread-per-output for `spmm`."""
    spmm_block_size: int = LoweringOptions.spmm_block_size
    spmm_tile_size: int = LoweringOptions.spmm_tile_size
    spmm_position_chunk_size: int = LoweringOptions.spmm_position_chunk_size
    position_block_size: int = LoweringOptions.position_block_size
    sddmm_mapping: str = LoweringOptions.sddmm_mapping
    attention_mapping: str = LoweringOptions.attention_mapping
    row_mapping: str = LoweringOptions.row_mapping
    single_launch: bool = LoweringOptions.single_launch
    sddmm_block_size: int = LoweringOptions.sddmm_block_size
    row_reduction_block_size: int = LoweringOptions.row_reduction_block_size
    rowwise_map_block_size: int = LoweringOptions.rowwise_map_block_size
    elementwise_block_size: int = LoweringOptions.elementwise_block_size
    sink_launch_index_computations: bool = False
    """Recomputes cheap index arithmetic in each kernel, instead of passing its results."""
    prepare_gpu_bare_ptr_abi: bool = False
    """Runs that pass, for `kernel-bare-ptr-calling-convention`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        try:
            self._lowering()  # It checks its options, but has a shorter name for this one.
        except CompileError as error:
            raise CompileError(re.sub("^block-size", "spmv-block-size", error.message)) from None

    def steps(self) -> Sequence[Step]:
        bare_pointers = [PrepareBarePointers()] if self.prepare_gpu_bare_ptr_abi else []
        return [*self.to_kernels(), *bare_pointers, *self.lower(), *self.serialize()]

    def to_kernels(self) -> Sequence[Step]:
        """Returns the steps from any input to outlined kernels whose launches are checked."""
        return [
            *self._imports(),
            *self._to_launches(),
            "canonicalize, cse",
            *(sinking() if self.sink_launch_index_computations else []),
            *outlining(),
            *self.check_launches(),
        ]

    def _imports(self) -> Sequence[Step]:
        """Returns the steps from other dialects to ours, and from tensors to memrefs."""
        mappings = partial(apply_mappings, self._lowering(), self.spmv_mapping, self.spmm_mapping)
        return [
            ImportTorch(),
            LowerTensors(host_fallback=self.host_fallback),
            ModuleStage(mappings),
        ]

    def _to_launches(self) -> Sequence[Step]:
        return [self._lowering()]

    def _lowering(self) -> ConvertSparseWaveToGpu:
        shared = {
            name: value
            for name, value in vars(self).items()
            if hasattr(LoweringOptions, name) and value is not None
        }
        return ConvertSparseWaveToGpu(
            mapping=LoweringOptions.mapping if self.spmv_mapping is None else self.spmv_mapping,
            block_size=self.spmv_block_size,
            wave_size=self.target.wave_size,
            **shared,
        )


@dataclass(frozen=True, kw_only=True)
class ToAmdgpuPipeline(AmdgpuPipeline, IntegratedPipeline):
    """Compiles SparseWave, linalg or Torch input to AMD machine code."""

    name: ClassVar[str] = "sparsewave-to-amdgpu-pipeline"

    chiplets: int | None = None
    """Renumbers blocks for this many L2 caches; by default 8 on gfx942 and gfx950, else 1."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.chiplets is not None:
            self._require("chiplets", self.chiplets, range(1, 9))

    def _to_launches(self) -> Sequence[Step]:
        chiplets, steps = self.chiplets or self.target.chip.chiplets, super()._to_launches()
        if chiplets == 1:
            return steps
        return [
            ModuleStage(mark_foreign_launches),
            *steps,
            ModuleStage(partial(renumber_blocks, chiplets)),
        ]


@dataclass(frozen=True, kw_only=True)
class ToNvptxPipeline(NvptxPipeline, IntegratedPipeline):
    """Compiles SparseWave, linalg or Torch input to PTX."""

    name: ClassVar[str] = "sparsewave-to-nvptx-pipeline"


@dataclass(frozen=True, kw_only=True)
class ToSpirvPipeline(SpirvPipeline, IntegratedPipeline):
    """Compiles SparseWave, linalg or Torch input to SPIR-V for OpenCL."""

    name: ClassVar[str] = "sparsewave-to-spirv-pipeline"


PIPELINES: dict[Vendor, type[IntegratedPipeline]] = {
    Vendor.AMD: ToAmdgpuPipeline,
    Vendor.NVIDIA: ToNvptxPipeline,
    Vendor.KHRONOS: ToSpirvPipeline,
}
