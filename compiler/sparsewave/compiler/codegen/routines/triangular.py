"""Triangular solves and ILU(0), each in one pass over a level schedule.

Levels overlap: a wave loads its task's entries early, and then waits only for the results that it
reads. Each sum has a fixed order, so the bits do not depend on the order in which waves run.
"""

from functools import partial
from typing import NamedTuple

from sparsewave.bundle.formats.levels import WIDTHS
from sparsewave.compiler.codegen.primitives.dependencies import NumberFutures, in_order
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.integers import Integers
from sparsewave.compiler.codegen.primitives.numbers import Complex, UnwidenedNumbers
from sparsewave.compiler.codegen.primitives.ranges import Range, divide
from sparsewave.compiler.codegen.routines.levels import DEPTH, inwards
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import (
    cond,
    for_loop,
    loop,
    map_values,
    select_all,
    when,
)
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.values import Value, constant, maximum, minimum, select


class _Share(NamedTuple):
    """What one lane has of a task. A lane beyond the task's rows has no entries."""

    has_row: Value
    row: Value
    entries: Range
    width: Value
    lanes: Value
    member: Value

    @staticmethod
    def of(
        lane: Value, task: Value, tasks: Integers, rows: Integers, begins: Integers, ends: Integers
    ) -> "_Share":
        own, following = tasks.span(task)
        width, end = own % WIDTHS, following // WIDTHS
        wanted, lanes = own // WIDTHS + (lane >> width), constant(1) << width
        at, has_row = minimum(wanted, end - 1), wanted < end
        entries = Range(begins[at], select(has_row, ends[at], begins[at]))
        return _Share(has_row, rows[at], entries, width, lanes, lane & (lanes - 1))


@routine
def substitute(
    grid: Grid,
    tasks: Integers,
    rows: Integers,
    begins: Integers,
    ends: Integers,
    waves: Value,
    counter: Array,
    columns: Integers,
    values: UnwidenedNumbers,
    upper: Value,
    unit: Value,
    sides: Value,
    b: UnwidenedNumbers,
    x: UnwidenedNumbers,
) -> None:
    """x[i] = (b[i] - the sum over j of A[i, j] * x[j]) / A[i, i], with j on one side of i.

    `b` and `x` are row-major, with a column for each of the right-hand `sides`.
    """
    results = NumberFutures(x)

    def work(thread: Thread, item: Value) -> None:
        wave, is_upper, zero = thread.wave, upper != 0, x.zero()
        task, side = cond(sides > 1, lambda: divide(item, sides), (item, constant(0)))
        share = _Share.of(wave.lane, task, tasks, rows, begins, ends)
        entries, place = share.entries, share.row * sides + side
        diagonal = select(is_upper, entries.begin - 1, entries.end)
        pivot = cond(
            share.has_row & (unit == 0),
            lambda: values[diagonal],
            zero._replace(real=zero.real.like(1)),
        )
        given = b[place]

        def entry(number: Value) -> tuple[Value, Complex]:
            at = inwards(entries, number, is_upper)
            return columns[at] * sides + side, values[at]

        @for_loop(share.member, entries.length(), DEPTH * share.lanes, initial=zero)
        def own(first: Value, so_far: Complex) -> Complex:
            numbers = [first + ahead * share.lanes for ahead in range(DEPTH)]
            exist = [number < entries.length() for number in numbers]
            loaded = [
                cond(exists, partial(entry, number), (place, zero))
                for exists, number in zip(exist, numbers, strict=True)
            ]
            solved = results.wait_all([at for at, _ in loaded], exist)
            for (_, value), known in zip(loaded, solved, strict=True):
                so_far += value * known
            return so_far

        @for_loop(0, share.width, initial=own)
        def total(step: Value, so_far: Complex) -> Complex:
            partner = wave.lane ^ (constant(1) << step)
            return so_far + map_values(partial(wave.broadcast, lane=partner), so_far)

        with when(share.has_row & (share.member == 0)):
            results.publish(place, (given - total) / pivot)

    in_order(grid, results.parts, counter, (tasks.size() - 1) * sides, waves, work)


@routine
def factor_incompletely(
    grid: Grid,
    tasks: Integers,
    rows: Integers,
    begins: Integers,
    ends: Integers,
    waves: Value,
    counter: Array,
    offsets: Integers,
    columns: Integers,
    diagonals: Integers,
    values: UnwidenedNumbers,
    factors: UnwidenedNumbers,
) -> None:
    """ILU(0): for each k < i in row i, L[i, k] = A[i, k] / U[k, k] and A[i, :] -= L[i, k] U[k, :].

    Only stored entries change. The schedule is the lower triangle's, every row has a diagonal
    entry, and `values` is overwritten. `factors` gets L without its unit diagonal, and U.
    """
    results = NumberFutures(factors)

    def eliminate(share: _Share, at: Value, row_end: Value) -> None:
        inner = columns[at]
        diagonal = diagonals[inner]
        multiplier = values[at] / results.wait(diagonal)
        with when(share.member == 0):
            results.publish(at, multiplier)
        # The lanes walk the shorter of the two rows, and search the other.
        spans = Range(at + 1, row_end), Range(diagonal + 1, offsets[inner + 1])
        walks_own = spans[0].length() <= spans[1].length()
        walked, searched = select_all(walks_own, spans, spans[::-1])
        with loop(walked.begin + share.member, walked.end, share.lanes) as one:
            column = columns[one]
            other = columns.first_at_least(column, searched)
            with when(cond(other < searched.end, lambda: columns[other], column + 1) == column):
                own, above = select_all(walks_own, (one, other), (other, one))
                values[own] -= multiplier * results.wait(above)

    def work(thread: Thread, task: Value) -> None:
        share = _Share.of(thread.wave.lane, task, tasks, rows, begins, ends)
        entries, row_end = share.entries, offsets[share.row + 1]
        with loop(0, thread.wave.reduce(entries.length(), maximum)) as step:
            with when(step < entries.length()):
                eliminate(share, entries.begin + step, row_end)
            thread.barrier()
        with when(share.has_row), loop(entries.end + share.member, row_end, share.lanes) as at:
            results.publish(at, values[at])

    in_order(grid, results.parts, counter, tasks.size() - 1, waves, work)
