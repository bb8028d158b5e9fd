"""Arrays of positions and counts, and binary searches."""

from collections.abc import Callable
from typing import NamedTuple

from sparsewave.bundle.formats.tiling import ABSENT
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array, Place
from sparsewave.compiler.ir.builder.control import cond, when, while_loop
from sparsewave.compiler.ir.builder.values import Operand, Value, constant, maximum, minimum, select


def first_where(holds: Callable[[Value], Value], span: Range) -> Value:
    """Returns the first number of `span` from which on `holds` is true, or else the span's end."""

    @while_loop(lambda left: left.begin < left.end, initial=span)
    def candidates(left: Range) -> Range:
        middle = (left.begin + left.end) >> 1
        is_true = holds(middle)
        return Range(select(is_true, left.begin, middle + 1), select(is_true, middle, left.end))

    return candidates.begin


def doublings(start: Value, goal: Value, most: Value) -> Value:
    """Returns how often `start` must double to reach `goal`, or `most` if that is less."""
    return first_where(lambda times: start << times >= goal, Range.up_to(most))


def count_of(holds: Value) -> Value:
    """Returns 1 or 0, as an `index`."""
    return holds.to(types.index(), signed=False)


class Bounds(NamedTuple):
    """The least and the greatest of some indices, among which `ABSENT` does not count."""

    least: Value
    greatest: Value

    @staticmethod
    def of_nothing() -> "Bounds":
        return Bounds(constant(2**63 - 1), constant(ABSENT))

    def including(self, index: Value) -> "Bounds":
        return self.joined(Bounds(select(index == ABSENT, self.least, index), index))

    def joined(self, other: "Bounds") -> "Bounds":
        return Bounds(minimum(self.least, other.least), maximum(self.greatest, other.greatest))

    def base(self) -> Value:
        return select(self.greatest != ABSENT, self.least, 0)

    def reach(self) -> Value:
        return self.greatest - self.base()

    def rebased(self, index: Value) -> Value:
        return select(index == ABSENT, index, index - self.least)


class Integers(Array):
    """An array of signed integers of any width, whose elements are loaded as `index`."""

    def __getitem__(self, place: Place) -> Value:
        return self.load(place).to(types.index())

    def span(self, at: Value) -> Range:
        """Returns the range from one element to the next, as that of a row in CSR's offsets."""
        return Range(self[at], self[at + 1])

    def first_at_least(self, bound: Value, within: Range | None = None) -> Value:
        """Returns the lower bound: the first position whose element is not below `bound`.

        It searches the sorted range `within`, or else the whole array, whose end stands for none.
        """
        return first_where(lambda at: self[at] >= bound, within or Range.up_to(self.size()))

    def last_at_most(self, bound: Value) -> Value:
        """Returns the item that owns the position `bound`, if these are the items' starts."""
        return self.first_at_least(bound + 1) - 1

    def or_identity(self, at: Value) -> Value:
        """Returns the element of a mapping for which an empty array stands for the identity."""
        return cond(self.size() > 0, lambda: self[at], at)

    def set_count(self, item: Value, count: Operand) -> None:
        """Stores an item's count after a leading 0, so that a prefix sum gives the starts."""
        self[item + 1] = count
        with when(item == 0):
            self[0] = 0
