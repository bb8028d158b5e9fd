"""Sorts entries into CSR by counting: a histogram of the rows, then a sort within each row.

The order in which the histogram's atomics land changes from run to run. The sort, by column and
then by the entry's number, undoes that.
"""

from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.integers import Integers, count_of
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder.control import cond, for_loop, when
from sparsewave.compiler.ir.builder.values import Value, constant, select

_NUMBER_BITS = 32
"""A key has an entry's column above its number."""


@routine
def count_by_row(
    grid: Grid,
    rows: Integers,
    columns: Integers,
    column_count: Value,
    counts: Integers,
    arrivals: Integers,
) -> None:
    """Counts each row's entries into zeros, after a leading 0, and numbers them as they arrive.

    An entry that is out of range is not counted, so that the total shows it. It arrives at -1.
    """
    with grid.threads(rows.size()) as at:
        row, one = rows[at], constant(1, counts.element)
        has_row = Range.up_to(counts.size() - 1).holds(row)
        is_valid = has_row & Range.up_to(column_count).holds(columns[at])
        arrivals[at] = cond(is_valid, lambda: counts.relaxed_update("addi", row + 1, one), -one)


@routine
def sort_within_rows(
    grid: Grid,
    rows: Integers,
    columns: Integers,
    offsets: Integers,
    arrivals: Integers,
    longest: Value,
    keys: Integers,
    sorted_columns: Integers,
    order: Integers,
) -> None:
    """An entry finds its place by counting those of its row that go before it.

    That takes the square of a row's length, so rows of more than `longest` are left unsorted.
    """
    with grid.helper("keys").threads(rows.size()) as at, when(arrivals[at] >= 0):
        keys[offsets[rows[at]] + arrivals[at]] = columns[at] << _NUMBER_BITS | at
    with grid.threads(keys.size()) as at, when(at < offsets[offsets.size() - 1]):
        number = (key := keys[at]) & (1 << _NUMBER_BITS) - 1
        begin, end = offsets.span(rows[number])
        is_short = end - begin <= longest

        @for_loop(begin, select(is_short, end, begin), initial=select(is_short, begin, at))
        def place(other: Value, so_far: Value) -> Value:
            return so_far + count_of(keys[other] < key)

        sorted_columns[place], order[place] = key >> _NUMBER_BITS, number
