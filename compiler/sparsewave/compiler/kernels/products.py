"""Sparse times dense. A format, a kind of team and a tile width make each mapping."""

from collections.abc import Sequence

from sparsewave.compiler.dialect.products import BsrSpmm, CooSpmv, Spmm, Spmv
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import when
from sparsewave.compiler.ir.builder.values import Value, ceil_div, constant, fma, minimum
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces.keyed_sum import adds_atomically
from sparsewave.compiler.kernels.pieces.ranges import unravel
from sparsewave.compiler.kernels.pieces.reductions import SUM
from sparsewave.compiler.kernels.pieces.storage import Bsr, Csr, RowFormat
from sparsewave.compiler.kernels.pieces.teams import Grid, Team, ThreadTeam, WaveTeam
from sparsewave.compiler.kernels.product_terms import coo_terms, spmm_terms, spmv_terms
from sparsewave.compiler.kernels.schedule import POSITION_MAPPINGS, SPMM_TEAMS, SPMV_TEAMS, Schedule


@lower.register
def _spmv(op: Spmv, schedule: Schedule) -> None:
    if _goes_by_position(schedule.mapping, op.y):
        spmv_terms(op).build(schedule.spmv_positions(), op.kernel_name)
        return
    grid = schedule.grid(op, schedule.block_size)
    with grid.teams(SPMV_TEAMS[schedule.mapping], op.y.size()) as team:
        [total] = _row_times(Csr.of(op), team.item, op.x, [()], team)
        with team.leader():
            op.y[team.item] = total


@lower.register
def _coo_spmv(op: CooSpmv, schedule: Schedule) -> None:
    coo_terms(op).build(schedule.thread_positions(schedule.block_size), op.kernel_name)


@lower.register
def _spmm(op: Spmm, schedule: Schedule) -> None:
    if _goes_by_position(schedule.spmm_mapping, op.c):
        spmm_terms(op).build(schedule.spmm_positions(), op.kernel_name)
        return
    kind = SPMM_TEAMS[schedule.spmm_mapping]
    tile_size = schedule.spmm_tile_size if kind is WaveTeam else 1
    _multiply(op, Csr.of(op), schedule.grid(op, schedule.spmm_block_size), kind, tile_size)


@lower.register
def _bsr_spmm(op: BsrSpmm, schedule: Schedule) -> None:
    matrix = Bsr(Csr.of(op), op.block_size)
    _multiply(op, matrix, schedule.grid(op, schedule.spmm_block_size), ThreadTeam, tile_size=1)


def _goes_by_position(mapping: str, output: Array) -> bool:
    """Where atomic adds would round the sums, the same kind of team keeps a whole row instead."""
    return mapping in POSITION_MAPPINGS and adds_atomically(output)


def _multiply(
    op: Spmm | BsrSpmm, matrix: RowFormat, grid: Grid, kind: type[Team], tile_size: int
) -> None:
    """A team computes `tile_size` neighbouring elements of one row of the output."""
    rows, width = op.c.shape()
    tiles = ceil_div(width, tile_size)
    with grid.teams(kind, rows * tiles) as team:
        row, tile = unravel(team.item, [rows, tiles])
        first = tile * tile_size
        others = [first + offset for offset in range(1, tile_size)]
        # A tile that sticks out reads the last column again, which keeps the loop free of branches.
        read = [(first,), *((minimum(column, width - 1),) for column in others)]
        first_total, *other_totals = _row_times(matrix, row, op.b, read, team)
        with team.leader():
            op.c[row, first] = first_total
            for column, total in zip(others, other_totals, strict=True):
                with when(column < width):
                    op.c[row, column] = total


def _row_times(
    matrix: RowFormat, row: Value, dense: Array, columns: Sequence[tuple[Value, ...]], team: Team
) -> list[Value]:
    """The row's dot product with each of `columns` of `dense`. A vector's only column is `()`."""
    zero = constant(0, types.accumulator(dense.element))

    @team.for_loop(matrix.positions(row), initial=[zero] * len(columns))
    def shares(position: Value, sums: list[Value]) -> list[Value]:
        entry = matrix.entry(row, position)
        return [
            fma(entry.value, dense.widened((entry.column, *column)), so_far)
            for column, so_far in zip(columns, sums, strict=True)
        ]

    return [team.reduce(share, SUM) for share in shares]
