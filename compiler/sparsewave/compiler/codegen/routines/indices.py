"""Takes in a caller's indices, and converts between the ways to say which row an entry is in."""

from typing import NamedTuple

from sparsewave.bundle.formats.survey import FIELDS
from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.codegen.primitives.integers import Integers, count_of
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder.control import cond, for_loop, when
from sparsewave.compiler.ir.builder.values import Value, constant, maximum, select


@routine
def take_indices(
    grid: Grid, given: Integers, limit: Value, indices: Integers, faults: Integers
) -> None:
    """Copies indices. One that is out of range becomes 0, so that later kernels are safe."""
    with grid.threads(given.size()) as at:
        is_valid = Range.up_to(limit).holds(index := given[at])
        indices[at] = select(is_valid, index, 0)
        with when(~is_valid):
            faults[0] = 1


class _Findings(NamedTuple):
    """The `FIELDS` of `bundle.formats.survey`."""

    faults: Value
    disorder: Value
    empty_rows: Value
    longest_row: Value

    def __or__(self, other: "_Findings") -> "_Findings":
        sums = (ours + theirs for ours, theirs in zip(self[:-1], other[:-1], strict=True))
        return _Findings._make([*sums, maximum(self.longest_row, other.longest_row)])


@routine
def survey_rows(grid: Grid, offsets: Integers, columns: Integers, findings: Integers) -> None:
    """Each block surveys a share of the rows and entries. The offsets must be within `columns`."""
    blocks, rows, nnz = findings.size() // FIELDS, offsets.size() - 1, columns.size()

    def descent(at: Value) -> Value:
        has_neighbours = (at > 0) & (at < nnz)
        return cond(has_neighbours, lambda: count_of(columns[at] <= columns[at - 1]), constant(0))

    with grid.groups(BlockGroup, blocks) as block:
        first, stride, zero = block.thread.id, blocks * block.size, constant(0)
        is_misplaced = (offsets[0] != 0) | (offsets[rows] != nnz)

        @for_loop(first, nnz, stride, initial=zero)
        def descents(at: Value, so_far: Value) -> Value:
            return so_far + descent(at)

        @for_loop(
            first, rows, stride, initial=_Findings(count_of(is_misplaced), descents, zero, zero)
        )
        def own(row: Value, so_far: _Findings) -> _Findings:
            begin, end = offsets.span(row)
            # A row's first entry follows nothing, so its descent is taken back.
            excused = select(begin < end, -descent(begin), 0)
            faults, is_empty = count_of(end < begin), count_of(end == begin)
            return so_far | _Findings(faults, excused, is_empty, end - begin)

        total = block.reduce(own, _Findings.__or__, _Findings(zero, zero, zero, zero))
        with block.leader():
            for field, finding in enumerate(total):
                findings[block.item * FIELDS + field] = finding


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
