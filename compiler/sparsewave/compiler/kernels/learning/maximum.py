"""SpMM under the maximum, and its gradient."""

import math
from typing import NamedTuple

from sparsewave.bundle.layouts.segments import ABSENT
from sparsewave.compiler.dialect.learning import MaximumGradient, SegmentedMaximum
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import when
from sparsewave.compiler.ir.builder.values import Value, ceil_div, constant, select, vector_of
from sparsewave.compiler.kernels.learning.entries import Entries, looked_up
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces.ranges import unravel
from sparsewave.compiler.kernels.planned.segment_panels import Dense, Panel, Share, widened
from sparsewave.compiler.kernels.planned.segment_teams import State, Team
from sparsewave.compiler.kernels.planned.segments import Chunk, Row, is_present, segments
from sparsewave.compiler.kernels.schedule import Schedule


class _Candidate(NamedTuple):
    product: Value
    number: Value

    def or_better(self, other: "_Candidate") -> "_Candidate":
        is_nan, other_is_nan = (one.product != one.product for one in (self, other))
        is_tie = (other.product == self.product) | (is_nan & other_is_nan)
        is_larger = (other.product > self.product) | (other_is_nan & ~is_nan)
        beats = is_larger | (is_tie & (other.number < self.number))
        wins = is_present(other.number) & (beats | ~is_present(self.number))
        return _Candidate(*(select(wins, *pair) for pair in zip(other, self, strict=True)))


_Gathered = tuple[list[Value], list[Value], list[Share]]
"""A chunk's entry numbers, values and dense rows."""


class _IndexPanel(Panel):
    def store_exactly(self, row: Row, share: Share) -> None:
        for (place, exists), numbers in zip(self._places(row), share, strict=True):
            with when(exists):
                self._elements.store(place, numbers.to(self._elements.element))


@lower.register
def lower_maximum(op: SegmentedMaximum, schedule: Schedule) -> None:
    b, c, winners = map(Dense, (op.b, op.c, op.winners))
    tiling, word = op.tiling, types.integer(types.bits(op.alpha.type))

    # A team's state is of one type, so a number travels as the float of the same bits.
    def packed(best: list[_Candidate]) -> State:
        return [part.bitcast(op.alpha.type) for candidate in best for part in candidate]

    def unpacked(state: State) -> list[_Candidate]:
        return list(map(_Candidate, state[::2], (bits.bitcast(word) for bits in state[1::2])))

    def merge(left: State, right: State) -> State:
        return packed(list(map(_Candidate.or_better, unpacked(left), unpacked(right))))

    def share(scalars: list[Value]) -> Share:
        starts = range(0, len(scalars), tiling.vector)
        return [vector_of(scalars[at : at + tiling.vector]) for at in starts]

    with segments(op, schedule, ceil_div(c.width, tiling.panel)) as segment:
        team, entries = Team(op, segment), Entries(op, segment)
        start = segment.panel * tiling.panel
        source = Panel(segment, b, start)
        nobody = _Candidate(op.alpha.like(-math.inf), constant(ABSENT, word))

        def gather(chunk: Chunk) -> _Gathered:
            rows, numbers = source.gather(chunk), entries.numbers(chunk)
            return numbers, looked_up(op.values, numbers), rows

        @segment.walk(gather, [nobody] * (tiling.vector * tiling.vectors))
        def best(_: Chunk, gathered: _Gathered, so_far: list[_Candidate]) -> list[_Candidate]:
            numbers, values, rows = gathered
            for number, value, row in zip(numbers, widened(values), rows, strict=True):
                products = (value * one for vector in widened(row) for one in vector.elements())
                rivals = (_Candidate(product, number.to(word)) for product in products)
                so_far = list(map(_Candidate.or_better, so_far, rivals))
            return so_far

        with team.finish(packed(best), merge) as whole:
            won = unpacked(whole)
            maxima = [select(is_present(number), product, 0) for product, number in won]
            Panel(segment, c, start).store(segment.row, share(maxima), op.alpha, op.beta)
            numbers = share([number for _, number in won])
            _IndexPanel(segment, winners, start).store_exactly(segment.row, numbers)


@lower.register
def lower_maximum_gradient(op: MaximumGradient, schedule: Schedule) -> None:
    """A thread to an element of the result, so the entries that lost cost nothing."""
    with schedule.grid(op, schedule.block_size).threads(op.gradient.element_count()) as element:
        row, column = unravel(element, op.gradient.shape())
        winner = op.winners[row, column].signless()
        with when(is_present(winner)):
            gradient, source = op.gradient.widened((row, column)), op.entry_columns[winner]
            op.values_gradient.atomic_add(winner, gradient * op.b.widened((source, column)))
            op.b_gradient.atomic_add((source, column), gradient * op.values.widened(winner))
