"""Takes in a caller's indices, and converts between the ways to say which row an entry is in."""

import operator
from collections.abc import Callable
from typing import NamedTuple

from sparsewave.bundle.formats.survey import FIELDS
from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.codegen.primitives.integers import Integers, count_of
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import cond, for_loop, when
from sparsewave.compiler.ir.builder.values import Value, constant, maximum, minimum, select

_ODD_MULTIPLIERS = 0x61C8864680B583EB, 0x2545F4914F6CDD1D, 0x5851F42D4C957F2D


class _Findings(NamedTuple):
    """The `FIELDS` of `bundle.formats.survey`."""

    faults: Value
    descents: Value
    empty_rows: Value
    longest_row: Value

    def __or__(self, other: "_Findings") -> "_Findings":
        sums = (ours + theirs for ours, theirs in zip(self[:-1], other[:-1], strict=True))
        return _Findings._make([*sums, maximum(self.longest_row, other.longest_row)])


@routine
def survey_rows(grid: Grid, offsets: Integers, columns: Integers, findings: Integers) -> None:
    """Each block surveys a share of the rows and entries."""
    _survey(grid, offsets, columns, findings, lambda *_: constant(0), lambda *_: None)


@routine
def take_csr(
    grid: Grid,
    given_offsets: Integers,
    given_columns: Integers,
    column_count: Value,
    offsets: Integers,
    columns: Integers,
    findings: Integers,
) -> None:
    """Copies a caller's arrays as it surveys them. A column that is out of range is a fault.

    An empty `offsets` or `columns` stands for an array that needs no copy.
    """

    def take_column(at: Value, column: Value) -> Value:
        with when(columns.size() > 0):
            columns[at] = column
        return count_of(~Range.up_to(column_count).holds(column))

    def take_offset(row: Value, offset: Value) -> None:
        with when(offsets.size() > 0):
            offsets[row] = offset

    _survey(grid, given_offsets, given_columns, findings, take_column, take_offset)


def _survey(
    grid: Grid,
    offsets: Integers,
    columns: Integers,
    findings: Integers,
    on_column: Callable[[Value, Value], Value],
    on_offset: Callable[[Value, Value], None],
) -> None:
    """Shows each element and its place to a visitor once. `on_column` returns its faults."""
    blocks, rows, nnz = findings.size() // FIELDS, offsets.size() - 1, columns.size()

    def descent(at: Value) -> Value:
        has_neighbours = (at > 0) & (at < nnz)
        return cond(has_neighbours, lambda: count_of(columns[at] <= columns[at - 1]), constant(0))

    with grid.groups(BlockGroup, blocks) as block:
        first, stride, zero = block.thread.id, blocks * block.size, constant(0)
        is_misplaced = (offsets[0] != 0) | (offsets[rows] != nnz)
        with when(first == 0):
            on_offset(rows, offsets[rows])

        @for_loop(first, nnz, stride, initial=_Findings(count_of(is_misplaced), zero, zero, zero))
        def of_entries(at: Value, so_far: _Findings) -> _Findings:
            falls = descent(at)
            return so_far | _Findings(on_column(at, columns[at]), falls, zero, zero)

        @for_loop(first, rows, stride, initial=of_entries)
        def own(row: Value, so_far: _Findings) -> _Findings:
            begin, end = offsets.span(row)
            # A row's first entry follows nothing, so its descent is taken back.
            excused = select(begin < end, -descent(begin), 0)
            faults, is_empty = count_of(end < begin), count_of(end == begin)
            on_offset(row, begin)
            return so_far | _Findings(faults, excused, is_empty, end - begin)

        total = block.reduce(own, _Findings.__or__, _Findings(zero, zero, zero, zero))
        with block.leader():
            for field, finding in enumerate(total):
                findings[block.item * FIELDS + field] = finding


@routine
def find_asymmetry(grid: Grid, offsets: Integers, columns: Integers, found: Integers) -> None:
    """Sets `found[0]` to 1 if a square CSR pattern with sorted rows differs from its transpose.

    Entries may be duplicated, so the nth copy of (i, j) must be matched by an nth copy of (j, i).
    """
    with grid.threads(columns.size()) as at:
        row, column = offsets.last_at_most(at), columns[at]
        copy = at - columns.first_at_least(column, offsets.span(row))
        mirror = columns.first_at_least(row, offsets.span(column)) + copy
        is_outside = mirror >= offsets[column + 1]
        with when(is_outside | (columns[minimum(mirror, columns.size() - 1)] != row)):
            found[0] = 1


@routine
def digest(grid: Grid, indices: Integers, sums: Integers) -> None:
    """Each block sums a hash of every index of its share, together with that index's position.

    The hash is one-to-one, so a change of one index always changes a sum.
    """
    blocks, word = sums.size(), types.integer(64)
    with grid.groups(BlockGroup, blocks) as block:
        zero = constant(0, word)

        @for_loop(block.thread.id, indices.size(), blocks * block.size, initial=zero)
        def own(at: Value, so_far: Value) -> Value:
            bits = indices[at].to(word) + at.to(word) * _ODD_MULTIPLIERS[0]
            for multiplier in _ODD_MULTIPLIERS[1:]:
                bits = (bits ^ bits >> 32) * multiplier
            return so_far + (bits ^ bits >> 32)

        total = block.reduce(own, operator.add, zero)
        with block.leader():
            sums[block.item] = total


@routine
def list_rows(grid: Grid, offsets: Integers, rows: Integers) -> None:
    """Gives the row of each entry."""
    with grid.threads(rows.size()) as at:
        rows[at] = offsets.last_at_most(at)


@routine
def find_offsets(grid: Grid, rows: Integers, offsets: Integers) -> None:
    """Gives the position at which each row starts, if the entries are sorted by row."""
    with grid.threads(offsets.size()) as row:
        offsets[row] = rows.first_at_least(row)


@routine
def invert(grid: Grid, permutation: Integers, inverse: Integers) -> None:
    with grid.threads(permutation.size()) as at:
        inverse[permutation[at]] = at
