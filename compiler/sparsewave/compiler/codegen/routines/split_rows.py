"""Cuts the rows that are longer than a unit of work into parts: `bundle.formats.split_rows`."""

from sparsewave.bundle.formats.split_rows import PART_FIELDS
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.integers import Integers
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder.values import Value, select


@routine
def count_parts(grid: Grid, offsets: Integers, capacity: Value, counts: Integers) -> None:
    with grid.threads(offsets.size() - 1) as row:
        parts = offsets.span(row).chunk_count(capacity)
        counts.set_count(row, select(parts > 1, parts, 0))


@routine
def list_parts(grid: Grid, starts: Integers, part_rows: Integers, split_rows: Integers) -> None:
    with grid.threads(part_rows.size()) as part:
        part_rows[part] = row = starts.last_at_most(part)
        siblings = starts.span(row)
        store_part(split_rows, part, siblings.begin, siblings.length())


def store_part(split_rows: Integers, part: Value, first: Value, count: Value) -> None:
    split_rows[part * PART_FIELDS], split_rows[part * PART_FIELDS + 1] = first, count


def rank_in_row(split_rows: Integers, part: Value) -> Value:
    """Returns how many parts of the same row come before this one."""
    return part - split_rows[part * PART_FIELDS]
