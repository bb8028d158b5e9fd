"""The options that choose a traversal for each named operation, and their limits."""

from collections.abc import Collection
from dataclasses import dataclass

from sparsewave.bundle.chips import MAX_BLOCK_SIZE
from sparsewave.compiler.codegen.primitives.groups import (
    BlockGroup,
    CooperativeGroup,
    Grid,
    ThreadGroup,
    WaveGroup,
)
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.ir.diagnostics import CompileError

SPMV_GROUPS: dict[str, type[CooperativeGroup]] = {
    "thread-per-row": ThreadGroup,
    "wave-per-row": WaveGroup,
    "block-per-row": BlockGroup,
    "thread-per-position": ThreadGroup,
    "wave-per-position": WaveGroup,
    "auto": ThreadGroup,
}
SPMM_GROUPS: dict[str, type[CooperativeGroup]] = {
    "thread-per-output": ThreadGroup,
    "wave-per-row-tile": WaveGroup,
    "thread-per-position": ThreadGroup,
    "auto": ThreadGroup,
}
POSITION_MAPPINGS = {"thread-per-position": "thread", "wave-per-position": "wave"}
"""The mappings that go through `position_reduce`, each with the scheduler's name for it."""

_REDUCTIONS = ("atomic", "segmented")
MAX_TILE_SIZE = 32


@dataclass(frozen=True, kw_only=True)
class PositionSchedule:
    """The options that say how the positions of a `position_reduce` are distributed."""

    mapping: str = "thread"
    """thread or wave."""
    block_size: int = 256
    """Threads in a block."""
    wave_size: int = 32
    """32 or 64."""
    thread_chunk_size: int = 1
    """Consecutive positions to a thread."""
    thread_reduction: str = "atomic"
    """atomic adds at every position; segmented once for each run of one key."""

    def __post_init__(self) -> None:
        _check_choice("mapping", self.mapping, POSITION_MAPPINGS.values())
        _check_wave_size(self.wave_size)
        _check_size("block-size", self.block_size)
        _check_chunk_size("thread-chunk-size", self.thread_chunk_size)
        _check_choice("thread-reduction", self.thread_reduction, _REDUCTIONS)
        if self.mapping != "wave":
            return
        _check_whole_waves("block-size", self.block_size, self.wave_size, self.mapping)
        if self.thread_chunk_size != 1:
            raise CompileError(
                f"the wave mapping takes only a chunk size of 1, not {self.thread_chunk_size}"
            )
        if self.thread_reduction != "atomic":
            raise CompileError("the wave mapping does not take the 'segmented' reduction")


@dataclass(frozen=True, kw_only=True)
class LoweringOptions:
    """The options of `convert-sparsewave-to-gpu`."""

    mapping: str = "thread-per-row"
    """For SpMV: thread-, wave- or block-per-row, thread- or wave-per-position, or auto."""
    block_size: int = 256
    """Threads in a block, for CSR and COO SpMV, and for a compute with no block size."""
    wave_size: int = 32
    """32 or 64."""
    spmv_position_chunk_size: int = 1
    """Positions to a thread, under thread-per-position."""
    spmv_position_reduction: str = "atomic"
    """atomic or segmented, under thread-per-position."""
    spmm_mapping: str = "thread-per-output"
    """thread-per-output, wave-per-row-tile, thread-per-position or auto."""
    spmm_block_size: int = 256
    """Threads in a block, for CSR and BSR SpMM."""
    spmm_tile_size: int = 4
    """Columns to a wave under wave-per-row-tile, from 1 to 32."""
    spmm_position_chunk_size: int = 1
    """Products to a thread, under thread-per-position."""
    sddmm_mapping: str = "thread-per-row"
    """thread-per-row or auto."""
    attention_mapping: str = "wave-per-row"
    """wave-per-row or auto."""
    row_mapping: str = "thread-per-row"
    """For row reductions and row-wise maps: thread-per-row or auto."""
    single_launch: bool = False
    """Makes auto a bundle's: one kernel over the rows, for arrays aligned to 16 bytes."""
    sddmm_block_size: int = 256
    """Threads in a block, for SDDMM."""
    row_reduction_block_size: int = 256
    """Threads in a block, for row reductions."""
    rowwise_map_block_size: int = 256
    """Threads in a block, for row-wise maps."""
    elementwise_block_size: int = 256
    """Threads in a block, for elementwise add and multiply."""
    position_block_size: int = 256
    """For a position_reduce, and a position_parallel with no block size of its own."""

    def __post_init__(self) -> None:
        _check_choice("SpMV mapping", self.mapping, SPMV_GROUPS)
        _check_choice("SpMM mapping", self.spmm_mapping, SPMM_GROUPS)
        for option in ("sddmm_mapping", "attention_mapping", "row_mapping"):
            choices = getattr(LoweringOptions, option), "auto"
            _check_choice(option.replace("_", "-"), getattr(self, option), choices)
        _check_wave_size(self.wave_size)
        _check_size("spmm-tile-size", self.spmm_tile_size, MAX_TILE_SIZE)
        for field, size in vars(self).items():
            if field.endswith("block_size"):
                _check_size(field.replace("_", "-"), size)
            elif field.endswith("chunk_size"):
                _check_chunk_size(field.replace("_", "-"), size)
        if SPMV_GROUPS[self.mapping] is not ThreadGroup:
            _check_whole_waves("block-size", self.block_size, self.wave_size, self.mapping)
        if SPMM_GROUPS[self.spmm_mapping] is not ThreadGroup:
            size = self.spmm_block_size
            _check_whole_waves("spmm-block-size", size, self.wave_size, self.spmm_mapping)
        _check_choice("spmv-position-reduction", self.spmv_position_reduction, _REDUCTIONS)
        PositionSchedule(
            mapping=POSITION_MAPPINGS.get(self.mapping, "thread"),
            block_size=self.block_size,
            wave_size=self.wave_size,
            thread_chunk_size=self.spmv_position_chunk_size,
            thread_reduction=self.spmv_position_reduction,
        )

    def grid(self, op: Operation, block_size: int) -> Grid:
        return Grid(block_size, self.wave_size, op.kernel_name)


def _check_choice(option: str, value: str, choices: Collection[str]) -> None:
    if value not in choices:
        raise CompileError(f"unknown {option} '{value}'; the choices are {', '.join(choices)}")


def _check_size(option: str, size: int, limit: int = MAX_BLOCK_SIZE) -> None:
    if not 1 <= size <= limit:
        raise CompileError(f"{option} must be between 1 and {limit}, not {size}")


def _check_chunk_size(option: str, size: int) -> None:
    if size < 1:
        raise CompileError(f"{option} must be at least 1, not {size}")
    if size >= 2**63:
        raise CompileError(f"{option} must fit in 64 bits, which {size} does not")


def _check_wave_size(size: int) -> None:
    if size not in (32, 64):
        raise CompileError(f"wave-size must be 32 or 64, not {size}")


def _check_whole_waves(option: str, block_size: int, wave_size: int, mapping: str) -> None:
    if block_size % wave_size:
        raise CompileError(
            f"{option} must be a multiple of the wave size, {wave_size}, "
            f"for the {mapping} mapping, not {block_size}"
        )
