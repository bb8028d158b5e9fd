"""The dense side of a segment's work: each lane's share of a panel of a dense row."""

import operator
from functools import partial, reduce

from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, for_loop, when
from sparsewave.compiler.ir.builder.values import (
    Operand,
    Value,
    constant,
    fma,
    select,
    vector_of,
)
from sparsewave.compiler.kernels.planned.output import ScaledOutput
from sparsewave.compiler.kernels.planned.segments import Chunk, Group, Row, Segment

Share = list[Value]
"""A lane's vectors of one dense row."""


class Dense:
    """An operand of rows x columns, or of rows x heads x columns. Make it outside the kernel."""

    def __init__(self, array: Array) -> None:
        _, *inner = array.shape()
        self.elements = array.flattened()
        self.width = inner[-1]
        self.stride = reduce(operator.mul, inner)


class Panel:
    """The columns from `start` on that a group covers, in one head."""

    def __init__(self, group: Group, dense: Dense, start: Value, head: Operand = 0) -> None:
        tiling, index = group.tiling, group.lane.type
        self._elements, self._vector = dense.elements, tiling.vector
        # Known to fit the plan's indices, so that a row's address takes one widening multiply.
        self._stride = dense.stride.to(index).to_index()
        column = start.to(index) + group.lane * tiling.vector
        self._first = column.to_index() + dense.width * head
        # Neighbouring lanes take neighbouring vectors, so that each access is contiguous.
        self._offsets = range(0, tiling.panel, tiling.lanes * tiling.vector)
        self._columns_left = dense.width.to(index) - column
        self._zero = vector_of([constant(0, dense.elements.element)] * tiling.vector)

    def zeros(self) -> Share:
        """Sums of nothing."""
        return widened([self._zero] * len(self._offsets))

    def load(self, row: Row) -> Share:
        """What does not exist is zeros, and is not read."""
        return [
            cond(exists, partial(self._elements.load, place, width=self._vector), self._zero)
            for place, exists in self._places(row)
        ]

    def gather(self, chunk: Chunk) -> list[Share]:
        return [self.load(row) for row in chunk.rows]

    def accumulate(
        self, chunk: Chunk, gathered: list[Share], weights: list[Value], sums: Share
    ) -> Share:
        """Like `add_weighted`, where an absent row's weight may be anything."""
        pairs = zip(chunk.rows, weights, strict=True)
        return add_weighted(gathered, [select(row.is_present, w, 0) for row, w in pairs], sums)

    def store(self, row: Row, share: Share, alpha: Value, beta: Value) -> None:
        output = ScaledOutput(self._elements, alpha, beta)
        for (place, exists), total in zip(self._places(row), share, strict=True):
            with when(exists):
                output.store(place, total, streaming=True)

    def _places(self, row: Row) -> list[tuple[Value, Value]]:
        """Where each of this lane's vectors of the row is, and whether there is one."""
        first = row.number.to_index() * self._stride + self._first
        return list(zip([first + at for at in self._offsets], self._exist(row), strict=True))

    def _exist(self, row: Row) -> list[Value]:
        return [row.is_present & (self._columns_left > at) for at in self._offsets]


class DotProducts:
    """A segment's row of `left`, times rows of `right`. Its first panel stays in registers."""

    def __init__(self, segment: Segment, left: Dense, right: Dense, head: Operand = 0) -> None:
        self._segment, self._left, self._right, self._head = segment, left, right, head
        self._resident = self._panel(left, constant(0)).load(segment.row)
        self._first = self._panel(right, constant(0))

    def gather(self, chunk: Chunk) -> list[Share]:
        return self._first.gather(chunk)

    def parts(self, chunk: Chunk, gathered: list[Share]) -> list[Value]:
        """For each entry, this lane's part of the product. The group's parts add up to it."""
        tiling, first = self._segment.tiling, [_dot(self._resident, row) for row in gathered]
        if not tiling.deep:
            return first

        @for_loop(tiling.panel, self._left.width, tiling.panel, initial=first)
        def totals(start: Value, so_far: list[Value]) -> list[Value]:
            left = self._panel(self._left, start).load(self._segment.row)
            right = self._panel(self._right, start)
            return add(so_far, [_dot(left, row) for row in right.gather(chunk)])

        return totals

    def _panel(self, dense: Dense, start: Value) -> Panel:
        return Panel(self._segment, dense, start, self._head)


def widened(share: Share) -> Share:
    """In the type in which it is summed. Converting waits for the loads, so it comes last."""
    return [vector.to(types.accumulator(types.element(vector.type))) for vector in share]


def add(left: list[Value], right: list[Value]) -> list[Value]:
    return list(map(operator.add, left, right))


def add_weighted(rows: list[Share], weights: list[Value], sums: Share) -> Share:
    for share, weight in zip(rows, weights, strict=True):
        sums = [fma(weight, *pair) for pair in zip(widened(share), sums, strict=True)]
    return sums


def _dot(left: Share, right: Share) -> Value:
    (a, b), *pairs = (
        pair
        for ours, theirs in zip(widened(left), widened(right), strict=True)
        for pair in zip(ours.elements(), theirs.elements(), strict=True)
    )
    return reduce(lambda total, pair: fma(pair[0], pair[1], total), pairs, a * b)
