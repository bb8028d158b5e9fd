"""The choices that say who computes what, and their limits."""

from collections.abc import Collection
from dataclasses import dataclass

from sparsewave.bundle.chips import MAX_BLOCK_SIZE
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.kernels.pieces.teams import BlockTeam, Grid, Team, ThreadTeam, WaveTeam

SPMV_TEAMS: dict[str, type[Team]] = {
    "thread-per-row": ThreadTeam,
    "wave-per-row": WaveTeam,
    "block-per-row": BlockTeam,
    "thread-per-position": ThreadTeam,
    "wave-per-position": WaveTeam,
}
SPMM_TEAMS: dict[str, type[Team]] = {
    "thread-per-output": ThreadTeam,
    "wave-per-row-tile": WaveTeam,
    "thread-per-position": ThreadTeam,
}
POSITION_MAPPINGS = {"thread-per-position": "thread", "wave-per-position": "wave"}
"""The mappings that go through `position_reduce`, each with the scheduler's name for it."""

_REDUCTIONS = ("atomic", "segmented")
_MAX_TILE_SIZE = 32


@dataclass(frozen=True, kw_only=True)
class PositionSchedule:
    """How the positions of a `position_reduce` are dealt out."""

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
class Schedule:
    """The options of `convert-sparsewave-to-gpu`."""

    mapping: str = "thread-per-row"
    """For SpMV: thread-, wave- or block-per-row, or thread- or wave-per-position."""
    block_size: int = 256
    """Threads in a block, for CSR and COO SpMV."""
    wave_size: int = 32
    """32 or 64."""
    spmv_position_chunk_size: int = 1
    """Positions to a thread, under thread-per-position."""
    spmv_position_reduction: str = "atomic"
    """atomic or segmented, under thread-per-position."""
    spmm_mapping: str = "thread-per-output"
    """thread-per-output, wave-per-row-tile or thread-per-position."""
    spmm_block_size: int = 256
    """Threads in a block, for CSR and BSR SpMM."""
    spmm_tile_size: int = 4
    """Columns to a wave under wave-per-row-tile, from 1 to 32."""
    spmm_position_chunk_size: int = 1
    """Products to a thread, under thread-per-position."""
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
        _check_choice("SpMV mapping", self.mapping, SPMV_TEAMS)
        _check_choice("SpMM mapping", self.spmm_mapping, SPMM_TEAMS)
        _check_wave_size(self.wave_size)
        _check_size("spmm-tile-size", self.spmm_tile_size, _MAX_TILE_SIZE)
        for field, size in vars(self).items():
            if field.endswith("block_size"):
                _check_size(field.replace("_", "-"), size)
            elif field.endswith("chunk_size"):
                _check_chunk_size(field.replace("_", "-"), size)
        if SPMV_TEAMS[self.mapping] is not ThreadTeam:
            _check_whole_waves("block-size", self.block_size, self.wave_size, self.mapping)
        if SPMM_TEAMS[self.spmm_mapping] is not ThreadTeam:
            size = self.spmm_block_size
            _check_whole_waves("spmm-block-size", size, self.wave_size, self.spmm_mapping)
        _check_choice("spmv-position-reduction", self.spmv_position_reduction, _REDUCTIONS)
        self.spmv_positions()

    def grid(self, op: Operation, block_size: int) -> Grid:
        return Grid(block_size, self.wave_size, op.kernel_name)

    def spmv_positions(self) -> PositionSchedule:
        return PositionSchedule(
            mapping=POSITION_MAPPINGS.get(self.mapping, "thread"),
            block_size=self.block_size,
            wave_size=self.wave_size,
            thread_chunk_size=self.spmv_position_chunk_size,
            thread_reduction=self.spmv_position_reduction,
        )

    def spmm_positions(self) -> PositionSchedule:
        return self.thread_positions(self.spmm_block_size, self.spmm_position_chunk_size)

    def thread_positions(self, block_size: int, chunk_size: int = 1) -> PositionSchedule:
        return PositionSchedule(
            block_size=block_size, wave_size=self.wave_size, thread_chunk_size=chunk_size
        )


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
