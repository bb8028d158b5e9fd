"""Sorts entries that are given by row and column into CSR."""

from typing import NamedTuple

from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.indices import Survey
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.execution.setup import Setup

_COUNT_BY_ROW = Routine(
    "count_by_row", "rows columns: K[:]", "column_count: index", "counts arrivals: I[:]"
)
_SORT_WITHIN_ROWS = Routine(
    "sort_within_rows",
    "rows columns: K[:]",
    "offsets arrivals sorted_columns order: i32[:]",
    "longest: index",
    "keys: i64[:]",
)

MOST_COMPARISONS = 2**32
"""Counting sorts in a few launches, but compares all pairs of a row. So many take a millisecond."""
_LONGEST_ROW = 2**14
"""One thread makes all of an entry's comparisons."""
_SHORTEST_LIMIT = 256
"""With so many entries that rows may not even be this long, launches no longer count."""


class SortedEntries(NamedTuple):
    """CSR whose rows are in the order of their columns, and then in the order given."""

    offsets: DeviceArray
    columns: DeviceArray
    order: DeviceArray
    """For each position, the place at which its entry was given."""
    survey: Survey


def sort_entries(
    setup: Setup,
    rows: DeviceArray,
    columns: DeviceArray,
    shape: tuple[int, int],
    index: str,
    are_by_column: bool = False,
) -> SortedEntries | None:
    """Waits for the entries in arrays of the type `index`. Returns None if one is out of range."""
    if rows.dtype != columns.dtype:
        rows, columns = (setup.converted(each, "i64") for each in (rows, columns))
    (nnz,), given = rows.shape, {"rows": rows, "columns": columns}
    offsets, arrivals = setup.zeros(shape[0] + 1, index), setup.empty(nnz, index)
    setup.run(_COUNT_BY_ROW, **given, column_count=shape[1], counts=offsets, arrivals=arrivals)
    setup.scan(offsets)
    longest = min(MOST_COMPARISONS // max(nnz, 1), _LONGEST_ROW)
    if index == "i32" and longest >= _SHORTEST_LIMIT:
        listed, order = setup.empty(nnz, index), setup.empty(nnz, index)
        known = {"offsets": offsets, "arrivals": arrivals, "longest": longest, **given}
        setup.run(
            _SORT_WITHIN_ROWS, **known, keys=setup.empty(nnz), sorted_columns=listed, order=order
        )
        if (survey := Survey.of(setup, offsets, listed)).longest_row <= longest:
            return None if survey.faults else SortedEntries(offsets, listed, order, survey)
    if setup.read(offsets, -1) != [nnz]:
        return None
    del arrivals
    rows, columns = (setup.converted(each, index) for each in (rows, columns))
    order = _radix_order(setup, rows, columns, shape, index, are_by_column)
    listed = setup.gather(columns, order)
    return SortedEntries(offsets, listed, order, Survey.of(setup, offsets, listed))


def _radix_order(
    setup: Setup,
    rows: DeviceArray,
    columns: DeviceArray,
    shape: tuple[int, int],
    index: str,
    are_by_column: bool,
) -> DeviceArray:
    """Sorts by column and then, stably, by row, so that no key needs the bits of both."""
    if are_by_column:
        return setup.sort(rows, shape[0], index)[1]
    _, by_column = setup.sort(columns, shape[1], index)
    _, by_row = setup.sort(setup.gather(rows, by_column), shape[0], index)
    return setup.gather(by_column, by_row)
