"""Row softmax and its gradient: teams sum each row up, and then a thread maps each entry."""

import math
from collections.abc import Callable

from sparsewave.compiler.dialect.learning import (
    Normalizing,
    SegmentedSoftmax,
    SegmentedSoftmaxGradient,
)
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import when
from sparsewave.compiler.ir.builder.values import Value, constant, exp, fma, select
from sparsewave.compiler.kernels.learning.entries import Entries, looked_up
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces import softmax
from sparsewave.compiler.kernels.pieces.teams import Grid
from sparsewave.compiler.kernels.planned.output import ScaledOutput
from sparsewave.compiler.kernels.planned.segment_panels import add, widened
from sparsewave.compiler.kernels.planned.segment_teams import Merge, State, Team
from sparsewave.compiler.kernels.planned.segments import Chunk, segments
from sparsewave.compiler.kernels.schedule import Schedule

_Loaded = list[list[Value]]
"""For each array, a chunk's elements."""


@lower.register
def lower_softmax(op: SegmentedSoftmax, schedule: Schedule) -> None:
    def include(chunk: Chunk, loaded: _Loaded, state: State) -> State:
        pairs = zip(chunk.rows, widened(loaded[0]), strict=True)
        scores = [select(row.is_present, score, -math.inf) for row, score in pairs]
        return softmax.include(state, scores, lambda _, no_sums: no_sums)

    def weight(number: Value, row: Value) -> Value:
        return exp(op.values.widened(number) - op.statistics[row, 0]) / op.statistics[row, 1]

    empty = softmax.empty([op.alpha])[:2]
    _sum_rows_up(op, schedule, [op.values], empty, include, softmax.merge)
    _map_entries(op, schedule, weight)


@lower.register
def lower_softmax_gradient(op: SegmentedSoftmaxGradient, schedule: Schedule) -> None:
    def include(_: Chunk, loaded: _Loaded, state: State) -> State:
        for weight, gradient in zip(*map(widened, loaded), strict=True):
            state = [fma(weight, gradient, state[0])]
        return state

    def gradient(number: Value, row: Value) -> Value:
        return op.values.widened(number) * (op.gradient.widened(number) - op.statistics[row, 0])

    _sum_rows_up(op, schedule, [op.values, op.gradient], [op.alpha.like(0)], include, add)
    _map_entries(op, schedule, gradient)


def _sum_rows_up(
    op: Normalizing,
    schedule: Schedule,
    arrays: list[Array],
    empty: State,
    include: Callable[[Chunk, _Loaded, State], State],
    merge: Merge,
) -> None:
    with segments(op, schedule, panels=constant(1)) as segment:
        team, entries = Team(op, segment), Entries(op, segment)

        def gather(chunk: Chunk) -> _Loaded:
            numbers = entries.numbers(chunk)
            return [looked_up(array, numbers) for array in arrays]

        with team.finish(segment.walk(gather, empty)(include), merge) as whole:
            with when(segment.row.is_present & (segment.lane == 0)):
                for column, statistic in enumerate(whole):
                    op.statistics[segment.row.number, column] = statistic


def _map_entries(op: Normalizing, schedule: Schedule, result: Callable[..., Value]) -> None:
    name = op.kernel_name and f"{op.kernel_name}_entries"
    with Grid(op.block_size, schedule.wave_size, name).threads(op.out.size()) as number:
        ScaledOutput(op.out, op.alpha, op.beta).store(number, result(number, op.entry_rows[number]))
