"""Analyses a triangle of a square matrix in canonical CSR. See `bundle.formats.levels`."""

from functools import partial
from typing import NamedTuple

from sparsewave.bundle.formats.levels import WIDTHS
from sparsewave.compiler.codegen.primitives.dependencies import Futures, in_order
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.integers import Integers
from sparsewave.compiler.codegen.primitives.numbers import UnwidenedNumbers
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import (
    cond,
    for_loop,
    map_values,
    select_all,
    when,
    while_loop,
)
from sparsewave.compiler.ir.builder.lanes import Wave
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.values import (
    Value,
    bit_length,
    ceil_div,
    constant,
    maximum,
    minimum,
    select,
)

DEPTH = 4
"""The entries that a lane has under way at once."""

_MOST_WAVES = 8192


class _Pattern(NamedTuple):
    offsets: Integers
    columns: Integers
    diagonals: Integers

    def has_diagonal(self, row: Value) -> Value:
        at = self.diagonals[row]
        return cond(at < self.offsets[row + 1], lambda: self.columns[at], row + 1) == row

    def side(self, row: Value, is_upper: Value) -> Range:
        """Returns a row's positions before its diagonal, or after it."""
        (begin, end), at = self.offsets.span(row), self.diagonals[row]
        after = select(self.has_diagonal(row), at + 1, at)
        return select_all(is_upper, Range(after, end), Range(begin, at))


def inwards(span: Range, number: Value, is_upper: Value) -> Value:
    """Returns that position of a span, counted towards the diagonal: far rows are ready first."""
    return select(is_upper, span.end - 1 - number, span.begin + number)


@routine
def find_diagonals(grid: Grid, offsets: Integers, columns: Integers, diagonals: Integers) -> None:
    """Finds where each row's diagonal entry is, or would be."""
    with grid.threads(diagonals.size()) as row:
        diagonals[row] = columns.first_at_least(row, offsets.span(row))


@routine
def check_triangle(
    grid: Grid,
    offsets: Integers,
    columns: Integers,
    diagonals: Integers,
    values: UnwidenedNumbers,
    upper: Value,
    first_rows: Array,
) -> None:
    """Finds the first row with no pivot, with a zero pivot, and with a nonzero on the other side.

    They go into the three elements of `first_rows`, which must start with all bits set.
    """
    pattern, false = _Pattern(offsets, columns, diagonals), constant(0, types.integer(1))
    with grid.threads(diagonals.size()) as row:
        has_pivot, others = pattern.has_diagonal(row), pattern.side(row, upper == 0)
        is_zero = cond(has_pivot, lambda: values[diagonals[row]].is_zero(), false)

        @while_loop(lambda left: (left[0] < others.end) & ~left[1], initial=(others.begin, false))
        def stray(left: tuple[Value, Value]) -> tuple[Value, Value]:
            return left[0] + 1, ~values[left[0]].is_zero()

        for number, is_faulty in enumerate((~has_pivot, is_zero, stray[1])):
            with when(is_faulty):
                first_rows.relaxed_update("minu", number, row.to(first_rows.element))


class _Progress(NamedTuple):
    read: Value
    """How many of its row's entries a lane has read."""
    level: Value
    head: Value
    """The first lane whose row is unfinished, or else the wave's size."""
    is_finished: Value


@routine
def find_levels(
    grid: Grid,
    offsets: Integers,
    columns: Integers,
    diagonals: Integers,
    upper: Value,
    counter: Array,
    keys: Array,
) -> None:
    """Gives each row its key. A lane takes a row, in the order of a plain substitution.

    A row may read another of its own wave. So no lane waits: all poll in rounds, in step.
    """
    pattern, results, rows = _Pattern(offsets, columns, diagonals), Futures(keys), keys.size()

    def work(thread: Thread, item: Value) -> None:
        wave, is_upper = thread.wave, upper != 0
        number = item * wave.size + wave.lane
        row = inwards(Range.up_to(rows), minimum(number, rows - 1), is_upper)
        entries, zero = pattern.side(row, is_upper), constant(0)

        def column(span: Range, number: Value) -> Value:
            return columns[inwards(span, number, is_upper)]

        def rest_of_head(now: _Progress) -> tuple[Value, Value]:
            """If the first unfinished row is long, all lanes read it together.

            That row reads no unfinished one of this wave, so they may wait.
            """
            span, read = map_values(partial(wave.broadcast, lane=now.head), (entries, now.read))

            def together() -> tuple[Value, Value]:
                @for_loop(read + wave.lane, span.length(), wave.size, initial=zero)
                def own(number: Value, level: Value) -> Value:
                    return maximum(level, _level_after(results.wait(column(span, number))))

                whole = span.length(), maximum(now.level, wave.reduce(own, maximum))
                return select_all(wave.lane == now.head, whole, (now.read, now.level))

            return cond(span.length() - read > wave.size, together, (now.read, now.level))

        start = _Progress(zero, zero, zero, number >= rows)

        @while_loop(lambda now: now.head < wave.size, initial=start)
        def _end(now: _Progress) -> _Progress:
            read, level = rest_of_head(now)

            def poll(number: Value) -> Value:
                is_wanted = ~now.is_finished & (number < entries.length())
                return cond(
                    is_wanted, lambda: results.poll(column(entries, number)), results.blank()
                )

            has_all = ~now.is_finished
            for key in [poll(read + ahead) for ahead in range(DEPTH)]:
                has_all &= ~results.is_blank(key)
                read = select(has_all, read + 1, read)
                level = select(has_all, maximum(level, _level_after(key)), level)
            finishes = ~now.is_finished & (read == entries.length())
            with when(finishes):
                key = level * WIDTHS + _width_for(entries.length(), wave)
                results.publish(row, key.to(keys.element))
            is_finished = now.is_finished | finishes
            lane = select(~is_finished, wave.lane, wave.size).to(types.integer(32))
            return _Progress(read, level, wave.reduce(lane, minimum).to_index(), is_finished)

    in_order(grid, results, counter, ceil_div(rows, grid.wave_size), constant(_MOST_WAVES), work)


def _level_after(key: Value) -> Value:
    return key.to_index() // WIDTHS + 1


def _width_for(entries: Value, wave: Wave) -> Value:
    """Returns log2 of the fewest lanes that have all of a row's entries under way at once."""
    lanes = minimum(maximum(ceil_div(entries, DEPTH), 1), wave.size)
    return bit_length((lanes - 1).to(types.integer(32))).to_index()


@routine
def count_tasks(grid: Grid, keys: Integers, counts: Integers) -> None:
    """Counts 1 for each of the sorted keys whose row is the first of a task."""
    with grid.threads(keys.size()) as at:
        key = keys[at]
        lane = (at - keys.first_at_least(key)) << key % WIDTHS
        counts.set_count(at, select(lane % grid.wave_size == 0, constant(1), 0))


@routine
def list_tasks(
    grid: Grid,
    offsets: Integers,
    columns: Integers,
    diagonals: Integers,
    upper: Value,
    keys: Integers,
    rows: Integers,
    tasks_before: Integers,
    begins: Integers,
    ends: Integers,
    tasks: Integers,
) -> None:
    """Writes the schedule, from the sorted keys and the prefix sum of `count_tasks`."""
    with grid.threads(rows.size()) as at:
        begins[at], ends[at] = _Pattern(offsets, columns, diagonals).side(rows[at], upper != 0)
        task, following = tasks_before.span(at)
        with when(task < following):
            tasks[task] = at * WIDTHS + keys[at] % WIDTHS
        with when(at == 0):
            tasks[tasks.size() - 1] = rows.size() * WIDTHS
