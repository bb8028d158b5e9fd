"""The choices that `sparsewave-bundle` offers, and which of them an application can take."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from sparsewave.bundle.chips import MAX_BLOCK_SIZE, Target, Vendor
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.manifest.applications import AUTO, COMPUTE, Application, Stage
from sparsewave.bundle.manifest.contents import TILED_MAPPING, TRIPLE, Signature
from sparsewave.bundle.request import Setting
from sparsewave.compiler.codegen.options import POSITION_MAPPINGS

DEFAULT_BLOCK_SIZE, DEFAULT_TILE_SIZE = 64, 4

_BLOCK_SIZE_OPTIONS = {
    "spmv": "spmv-block-size",
    "spmm": "spmm-block-size",
    "attention": "spmm-block-size",
    "sddmm": "sddmm-block-size",
    "csr_row_reduce": "row-reduction-block-size",
    "csr_rowwise_map": "rowwise-map-block-size",
}


def amd_target(chip: str, wave_size: int | None, triple: str | None) -> Target:
    if triple is not None and triple.rstrip("-").removesuffix("-unknown") != TRIPLE:
        raise InputError(f"--triple must be {TRIPLE}, the only one that lrrt loads, not '{triple}'")
    target = Target.of(chip, wave_size)
    if target.chip.vendor is not Vendor.AMD:
        raise InputError(
            f"bundles are for AMD chips, and {chip} is not one; sparsewave-pack compiles for it"
        )
    if chip != target.chip.name:
        raise InputError(
            f"a manifest names the bare chip; use --chip {target.chip.name}, "
            "whose code runs under any xnack and sramecc setting"
        )
    return target


@dataclass(frozen=True)
class Settings:
    target: Target
    block_size: int = DEFAULT_BLOCK_SIZE
    mapping: str | None = None
    tile_size: int | None = None
    fused: bool = False
    backend: Mapping[str, Setting] = field(default_factory=dict)
    """Options of the AMD pipeline."""

    def for_signature(self, signature: Signature) -> "Settings":
        """Returns these with the mapping that varying sizes need, and refuses what cannot be."""
        application = signature.application
        varying = [name for name in application.specialization if name not in signature.sizes]
        if varying and self.mapping not in (None, AUTO) and application.name != COMPUTE:
            raise InputError(
                f"only the mapping auto takes {' and '.join(varying)} that vary; "
                "make the shapes static, or leave --mapping out"
            )
        settings = replace(self, mapping=self.mapping or AUTO) if varying else self
        settings._check(application)
        return settings

    def _check(self, application: Application) -> None:
        stage = application.stages[-1]
        if self.mapping not in (None, *stage.mappings):
            reason = ""
            if application.is_attention:
                reason = ": executors fix the mappings of its kernels"
            elif self.mapping in POSITION_MAPPINGS:
                reason = ": that takes two launches, and a grid over the nonzeros"
            raise InputError(
                f"a bundle of {application.name} cannot have the mapping '{self.mapping}'{reason}; "
                f"use {' or '.join(stage.mappings)}"
            )
        mapping, wave_size = self.mapping_of(stage), self.target.wave_size
        if mapping == "thread-per-output" and not application.is_attention:
            warnings.warn(
                f"under {mapping}, n is the output's elements, but lrrt's SpMM executor always "
                "passes the rows, and would leave most of the output unwritten; use --mapping auto",
                stacklevel=1,
            )
        if mapping == AUTO and self.block_size != DEFAULT_BLOCK_SIZE:
            warnings.warn("--block-size has no effect on auto", stacklevel=1)
        elif self.block_size > MAX_BLOCK_SIZE:
            raise InputError(f"--block-size is at most {MAX_BLOCK_SIZE}, not {self.block_size}")
        elif not mapping.startswith("thread") and self.block_size % wave_size:
            raise InputError(
                f"{mapping} takes whole waves of {wave_size} lanes, so --block-size cannot be "
                f"{self.block_size}; use {self.block_size + -self.block_size % wave_size}"
            )
        if self.tile_size is not None and mapping != TILED_MAPPING:
            warnings.warn(f"--tile-size has no effect on {mapping}", stacklevel=1)

    def mapping_of(self, stage: Stage) -> str:
        return self.mapping if self.mapping in stage.mappings else stage.mappings[0]

    def tile_size_of(self, stage: Stage) -> int:
        is_tiled = self.mapping_of(stage) == TILED_MAPPING
        return (self.tile_size or DEFAULT_TILE_SIZE) if is_tiled else 1

    def options_of(self, stage: Stage) -> dict[str, Setting]:
        """Returns the integrated pipeline's options for one stage."""
        if self.mapping_of(stage) == AUTO:
            return dict(self.backend)
        options = {**self.backend, _BLOCK_SIZE_OPTIONS[stage.operation]: self.block_size}
        if stage.operation in ("spmv", "spmm"):
            options[f"{stage.operation}-mapping"] = self.mapping_of(stage)
        return {**options, "spmm-tile-size": self.tile_size_of(stage)}
