"""SpMM with a team of groups for each row. It searches for nothing, but waits for the longest."""

from functools import partial
from typing import NamedTuple

from sparsewave.bundle.layouts.segments import ABSENT
from sparsewave.compiler.dialect.unplanned import RowwiseSpmm
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, when, while_loop
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.values import Value, ceil_div, constant, minimum
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces.teams import BlockTeam
from sparsewave.compiler.kernels.planned.segment_panels import (
    Dense,
    Panel,
    Share,
    add,
    add_weighted,
    widened,
)
from sparsewave.compiler.kernels.planned.segment_teams import Meeting
from sparsewave.compiler.kernels.planned.segments import Row, divide
from sparsewave.compiler.kernels.schedule import Schedule


class _Progress(NamedTuple):
    first: Value
    """The position of the group's next entry."""
    columns: list[Value]
    sums: Share


class _Member:
    """A group in its row's team, as one of its lanes sees it. Numbers have the offsets' type."""

    def __init__(self, op: RowwiseSpmm, thread: Thread, rows: Value, panels: Value) -> None:
        index, self.tiling = op.offsets.element, op.tiling
        number, self.panel = divide(thread.block.to(index), panels.to(index))
        in_block, level = thread.in_block.to(index), op.team_level.to(index)
        group, self.lane = in_block // op.lanes, in_block % op.lanes
        self.team_size = level.like(1) << level
        row = number * (level.like(op.tiling.groups_per_block) >> level) + (group >> level)
        self.row = Row(row, row < rows.to(index))
        begin, self.end = (op.offsets[minimum(at, rows.to(index))] for at in (row, row + 1))
        # The entries are dealt in turn, so that the team reads them as one stream.
        self.first = begin + (group & (self.team_size - 1))


@lower.register
def _rowwise_spmm(op: RowwiseSpmm, schedule: Schedule) -> None:
    operands, tiling = (Dense(op.b), Dense(op.c)), op.tiling
    rows, panels = op.offsets.size() - 1, ceil_div(op.c.size(1), tiling.panel)
    with schedule.grid(op, op.block_size).teams(BlockTeam, op.row_blocks * panels) as block:
        member = _Member(op, block.thread, rows, panels)
        b, c = (Panel(member, dense, member.panel * tiling.panel) for dense in operands)
        lanes = member.team_size * op.lanes
        meeting = Meeting(block.thread, member, lanes, lanes, lanes)
        sums = meeting.merged(_walk(op, member, b), add)
        with when(meeting.leads()):
            c.store(member.row, sums, op.alpha, op.beta)


def _walk(op: RowwiseSpmm, member: _Member, b: Panel) -> Share:
    """A chunk's columns are loaded a trip ahead, so that each trip waits for memory once."""
    stride = member.team_size

    def chunk(array: Array, first: Value, absent: int) -> list[Value]:
        places = (first + stride * slot for slot in range(op.chunk))
        nothing = constant(absent, array.element)
        return [cond(at < member.end, partial(array.load, at), nothing) for at in places]

    start = _Progress(member.first, chunk(op.columns, member.first, ABSENT), b.zeros())

    @while_loop(lambda progress: progress.first < member.end, initial=start)
    def walked(progress: _Progress) -> _Progress:
        first, columns, sums = progress
        gathered, values = [b.load(Row.of(each)) for each in columns], chunk(op.values, first, 0)
        first += stride * op.chunk
        upcoming = chunk(op.columns, first, ABSENT)
        return _Progress(first, upcoming, add_weighted(gathered, widened(values), sums))

    return walked.sums
