"""The union of two patterns, and the removal of zeros. A thread takes an entry, not a row."""

from sparsewave.compiler.codegen.primitives.csr import SortedRows
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.integers import Integers
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import when


@routine
def count_extras(
    grid: Grid,
    left_offsets: Integers,
    left_columns: Integers,
    right_offsets: Integers,
    right_columns: Integers,
    extras: Integers,
) -> None:
    """Counts 1 for each entry of the right pattern that the left one lacks."""
    left, right = SortedRows(left_offsets, left_columns), SortedRows(right_offsets, right_columns)
    with grid.threads(right_columns.size()) as at:
        _, is_shared = left.find(*right.coordinates(at))
        extras.set_count(at, (~is_shared).to(types.index(), signed=False))


@routine
def unite(
    grid: Grid,
    left_offsets: Integers,
    left_columns: Integers,
    right_offsets: Integers,
    right_columns: Integers,
    extras: Integers,
    offsets: Integers,
    columns: Integers,
    from_left: Integers,
    from_right: Integers,
) -> None:
    """Writes the union, with each entry's position in either pattern, or -1.

    Before an entry come some of the left pattern's, and some extras, whose counts are scanned.
    """
    left, right = SortedRows(left_offsets, left_columns), SortedRows(right_offsets, right_columns)
    with grid.threads(offsets.size() + left_columns.size() + right_columns.size()) as item:
        with when(item < offsets.size()):
            offsets[item] = left_offsets[item] + extras[right_offsets[item]]
        at = item - offsets.size()
        with when((at >= 0) & (at < left_columns.size())):
            other, is_shared = right.find(*left.coordinates(at))
            place = at + extras[other]
            columns[place], from_left[place], from_right[place] = left_columns[at], at, -1
            with when(is_shared):
                from_right[place] = other
        at -= left_columns.size()
        with when(at >= 0), when(extras.span(at).length() > 0):
            place = left.find(*right.coordinates(at))[0] + extras[at]
            columns[place], from_left[place], from_right[place] = right_columns[at], -1, at


@routine
def count_nonzeros(grid: Grid, values: Array, counts: Integers) -> None:
    with grid.threads(values.size()) as at:
        counts.set_count(at, (values.widened(at) != 0).to(types.index(), signed=False))


@routine
def keep_counted(
    grid: Grid, offsets: Integers, starts: Integers, kept_offsets: Integers, kept: Integers
) -> None:
    """Lists the positions of the entries that were counted, and where each row's start."""
    with grid.threads(offsets.size() + starts.size() - 1) as item:
        with when(item < offsets.size()):
            kept_offsets[item] = starts[offsets[item]]
        at = item - offsets.size()
        with when(at >= 0), when(starts.span(at).length() > 0):
            kept[starts[at]] = at
