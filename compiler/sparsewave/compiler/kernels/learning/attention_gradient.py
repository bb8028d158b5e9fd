"""Attention's backward pass, which stores nothing for an entry.

An entry (i, j) has the weight p, and the *pull* t = gradient[i] . value[j]. With m the weighted
mean of row i's pulls, which is gradient[i] . output[i], its score's gradient is g = p * (t - m):

    query_gradient[i] = scale * sum over j of g * key[j]
    key_gradient[j]   = scale * sum over i of g * query[i]
    value_gradient[j] =         sum over i of p * gradient[i]

The first is a softmax-weighted mean like attention itself. It leaves each row's log-sum-exp and m
in `statistics`, from which the other two get p and g while they walk the transpose.
"""

import math
import operator
from functools import partial

from sparsewave.bundle.layouts.learning import STATISTICS
from sparsewave.compiler.dialect.learning import SegmentedKeyValueGradient, SegmentedQueryGradient
from sparsewave.compiler.ir.builder.control import cond, when
from sparsewave.compiler.ir.builder.values import (
    Value,
    ceil_div,
    constant,
    emit,
    exp,
    maximum,
    select,
    vector_of,
)
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces import softmax
from sparsewave.compiler.kernels.planned.segment_panels import (
    Dense,
    DotProducts,
    Panel,
    Share,
    add,
)
from sparsewave.compiler.kernels.planned.segment_teams import State, Team
from sparsewave.compiler.kernels.planned.segments import Chunk, Row, Segment, segments
from sparsewave.compiler.kernels.schedule import Schedule

_Rows = list[list[Share]]
"""A chunk's dense rows in the first panel and, if there may be others, in the block's own."""


class _Products:
    """Whole dot products with rows of `right`, and those rows in the block's own panel."""

    def __init__(self, segment: Segment, left: Dense, right: Dense) -> None:
        self._segment, self._products = segment, DotProducts(segment, left, right)
        self._own = Panel(segment, right, segment.panel * segment.tiling.panel)

    def gather(self, chunk: Chunk) -> _Rows:
        first = self._products.gather(chunk)
        return [first, self._own.gather(chunk)] if self._segment.tiling.deep else [first]

    def dots(self, chunk: Chunk, rows: _Rows) -> list[Value]:
        wave, lanes = self._segment.thread.wave, self._segment.tiling.lanes
        parts = self._products.parts(chunk, rows[0])
        return [wave.reduce(part, operator.add, group=lanes) for part in parts]

    def accumulate(self, chunk: Chunk, rows: _Rows, weights: list[Value], sums: Share) -> Share:
        return self._own.accumulate(chunk, rows[-1], weights, sums)


@lower.register
def lower_query_gradient(op: SegmentedQueryGradient, schedule: Schedule) -> None:
    query, key, value, gradient = map(Dense, (op.query, op.key, op.value, op.gradient))
    output, query_gradient = Dense(op.output), Dense(op.query_gradient)
    with segments(op, schedule, maximum(ceil_div(query.width, op.tiling.panel), 1)) as segment:
        team, row = Team(op, segment), segment.row
        scores, pulls = _Products(segment, query, key), _Products(segment, gradient, value)
        result = Panel(segment, query_gradient, segment.panel * op.tiling.panel)
        means, itself = _Products(segment, gradient, output), Chunk(constant(0), constant(0), [row])
        (mean,) = means.dots(itself, means.gather(itself))

        def gather(chunk: Chunk) -> list[_Rows]:
            return [scores.gather(chunk), pulls.gather(chunk)]

        @segment.walk(gather, softmax.empty(result.zeros()))
        def state(chunk: Chunk, gathered: list[_Rows], so_far: State) -> State:
            keys, values = gathered
            pairs = zip(chunk.rows, scores.dots(chunk, keys), strict=True)
            scaled = [select(at.is_present, dot * op.scale, -math.inf) for at, dot in pairs]
            excesses = [pull - mean for pull in pulls.dots(chunk, values)]

            def accumulate(weights: list[Value], sums: Share) -> Share:
                return scores.accumulate(chunk, keys, [*map(operator.mul, weights, excesses)], sums)

            return softmax.include(so_far, scaled, accumulate)

        with team.finish(state, softmax.merge) as whole:
            result.store(row, softmax.mean(whole), op.alpha * op.scale, op.beta)
            with when(row.is_present & ((segment.lane | segment.panel) == 0)):
                peak, total, *_ = whole
                op.statistics[row.number, 0] = peak + emit("math.log", [total], total.type)
                op.statistics[row.number, 1] = mean


@lower.register
def lower_key_value_gradient(op: SegmentedKeyValueGradient, schedule: Schedule) -> None:
    query, key, value, gradient = map(Dense, (op.query, op.key, op.value, op.gradient))
    results, statistics = (Dense(op.key_gradient), Dense(op.value_gradient)), Dense(op.statistics)
    panels = ceil_div(maximum(key.width, value.width), op.tiling.panel)
    with segments(op, schedule, panels) as segment:
        team, start = Team(op, segment), segment.panel * op.tiling.panel
        scores, pulls = _Products(segment, key, query), _Products(segment, value, gradient)
        key_gradient, value_gradient = (Panel(segment, dense, start) for dense in results)

        def statistics_of(row: Row) -> Value:
            place = row.number.to_index() * STATISTICS
            load = partial(statistics.elements.load, place, width=STATISTICS)
            return cond(row.is_present, load, vector_of([op.scale.like(0)] * STATISTICS))

        def gather(chunk: Chunk) -> tuple[_Rows, _Rows, list[Value]]:
            return scores.gather(chunk), pulls.gather(chunk), [*map(statistics_of, chunk.rows)]

        @segment.walk(gather, [key_gradient.zeros(), value_gradient.zeros()])
        def sums(
            chunk: Chunk, gathered: tuple[_Rows, _Rows, list[Value]], so_far: list[Share]
        ) -> list[Share]:
            queries, gradients, summaries = gathered
            dots = zip(scores.dots(chunk, queries), pulls.dots(chunk, gradients), strict=True)
            weights, slopes = [], []
            for (dot, pull), summary in zip(dots, summaries, strict=True):
                log_total, mean = summary.elements()
                weights.append(exp(dot * op.scale - log_total, approximate=True))
                slopes.append(weights[-1] * (pull - mean))
            return [
                scores.accumulate(chunk, queries, slopes, so_far[0]),
                pulls.accumulate(chunk, gradients, weights, so_far[1]),
            ]

        with team.finish([*sums[0], *sums[1]], add) as totals:
            half = len(totals) // 2
            key_gradient.store(segment.row, totals[:half], op.alpha * op.scale, op.beta)
            value_gradient.store(segment.row, totals[half:], op.alpha, op.beta)
