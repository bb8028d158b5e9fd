"""Finds a segment's entries in arrays that keep the caller's order."""

from functools import partial

from sparsewave.bundle.layouts.segments import ABSENT
from sparsewave.compiler.dialect.learning import OverEntries
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond
from sparsewave.compiler.ir.builder.values import Value, constant
from sparsewave.compiler.kernels.planned.segments import Chunk, Segment, is_present


class Entries:
    def __init__(self, op: OverEntries, segment: Segment) -> None:
        self._numbers = op.entries
        self._start = op.segment_positions[segment.number]

    def numbers(self, chunk: Chunk) -> list[Value]:
        """`ABSENT` for a slot that holds no entry."""
        first, absent = self._start + chunk.first, self._start.like(ABSENT)
        return [
            cond(row.is_present, partial(self._numbers.load, first + slot), absent)
            for slot, row in enumerate(chunk.rows)
        ]


def looked_up(array: Array, numbers: list[Value]) -> list[Value]:
    """Zero for an absent entry."""
    zero = constant(0, array.element)
    return [cond(is_present(number), partial(array.load, number), zero) for number in numbers]
