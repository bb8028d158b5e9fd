"""Index arithmetic: cutting ranges up, and numbering the points of a box."""

import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import cond, while_loop
from sparsewave.compiler.ir.builder.lanes import Wave
from sparsewave.compiler.ir.builder.values import Operand, Value, ceil_div, maximum, minimum


class Range(NamedTuple):
    """The half-open interval from `begin` to `end`."""

    begin: Value
    end: Value

    @staticmethod
    def up_to(end: Value) -> "Range":
        return Range(end.like(0), end)

    def length(self) -> Value:
        return maximum(self.end - self.begin, 0)

    def holds(self, at: Value) -> Value:
        return (at >= self.begin) & (at < self.end)

    def chunk_count(self, size: Operand) -> Value:
        return ceil_div(self.length(), size)

    def chunk(self, number: Value, size: Operand) -> "Range":
        """Returns that chunk of `size`. The last may be shorter, and those past it are empty."""
        # Each minimum comes before the arithmetic that could otherwise overflow.
        skipped = minimum(minimum(number, self.chunk_count(size)) * size, self.length())
        begin = self.begin + skipped
        return Range(begin, begin + minimum(self.length() - skipped, size))

    def share(self, worker: Value, workers: Value) -> "Range":
        """Returns one of `workers` even parts. The first parts take the remainder, one each."""
        each, spare = self.length() // workers, self.length() % workers

        def start_of(part: Value) -> Value:
            return self.begin + part * each + minimum(part, spare)

        return Range(start_of(worker), start_of(worker + 1))


def divide(count: Value, divisor: Value) -> tuple[Value, Value]:
    """Returns the quotient and the remainder, and skips the slow division if the quotient is 0."""
    times = cond(count >= divisor, lambda: count // divisor, count.like(0))
    return times, count - times * divisor


def unravel(number: Value, extents: Sequence[Value]) -> list[Value]:
    """Returns the coordinates of a row-major number. Only the first can exceed its extent."""
    inner = []
    for extent in reversed(extents[1:]):
        inner.append(number % extent)
        number //= extent
    return [number, *reversed(inner)]


def last_at_most(key: Callable[[Value], Value], bound: Value, count: Value, wave: Wave) -> Value:
    """Returns the last of `count` numbers whose rising `key` is at most `bound`, as that of 0 is.

    Every lane of the wave probes a number, so it takes few rounds.
    """

    @while_loop(lambda left: left[1] > 1, initial=(count.like(0), count))
    def found(left: tuple[Value, Value]) -> tuple[Value, Value]:
        lowest, count = left
        stride = ceil_div(count, wave.size)
        ahead = wave.lane.to(count.type) * stride
        is_reached = (ahead < count) & (key(lowest + minimum(ahead, count - 1)) <= bound)
        passed = wave.reduce(is_reached.to(types.integer(32), signed=False), operator.add)
        skipped = (passed.to(count.type) - 1) * stride
        return lowest + skipped, minimum(stride, count - skipped)

    return found[0]
