"""Builds the format of `bundle.formats.tiles`.

`starts` has the slot at which each row would start if all rows were laid end to end.
"""

from sparsewave.bundle.formats.tiles import HEADER_FIELDS, ROWS_SHIFT, TILES_IN_STRETCH
from sparsewave.bundle.formats.tiling import ABSENT, NEAR_LIMIT
from sparsewave.compiler.codegen.primitives.groups import Grid, WaveGroup
from sparsewave.compiler.codegen.primitives.integers import Bounds, Integers, count_of, first_where
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.codegen.routines.split_rows import rank_in_row
from sparsewave.compiler.ir.builder.control import cond, for_loop, when, while_loop
from sparsewave.compiler.ir.builder.values import (
    Value,
    ceil_div,
    constant,
    maximum,
    minimum,
    select,
)


@routine
def count_slots(grid: Grid, offsets: Integers, counts: Integers) -> None:
    with grid.threads(offsets.size() - 1) as row:
        counts.set_count(row, maximum(offsets.span(row).length(), 1))


@routine
def mark_tiles(
    grid: Grid, starts: Integers, slots: Value, capacity: Value, ends: Integers, counts: Integers
) -> None:
    """Counts 1 for each row that starts a tile, and gives the row at which that tile ends.

    Each tile starts where the last ended, so one thread follows them through a stretch of `slots`.
    """
    rows, stretch = ends.size(), capacity * TILES_IN_STRETCH
    with grid.helper("reach").threads(rows) as row:
        full, candidates = starts[row] + capacity, Range(row, minimum(row + capacity, rows))
        ends[row] = first_where(lambda at: starts[at + 1] > full, candidates)
        counts.set_count(row, 0)

    with grid.threads(ceil_div(slots, stretch)) as number:
        first, stop = (minimum(starts.first_at_least((number + n) * stretch), rows) for n in (0, 1))

        @while_loop(lambda row: row < stop, initial=first)
        def _row(row: Value) -> Value:
            ends[row] = end = minimum(ends[row], stop)
            counts[row + 1] = count_of(end > row)  # A longer row has parts instead.
            return maximum(end, row + 1)


@routine
def head_tiles(
    grid: Grid,
    offsets: Integers,
    columns: Integers,
    part_rows: Integers,
    split_rows: Integers,
    capacity: Value,
    ends: Integers,
    numbers: Integers,
    tiles: Integers,
    is_far: Integers,
) -> None:
    """Writes the headers, and sets `is_far` if a tile's columns span more than 16 bits."""
    with grid.groups(WaveGroup, tiles.size() // HEADER_FIELDS) as wave:
        tile, parts = wave.item, part_rows.size()

        def of_part() -> tuple[Value, Value, Range]:
            row, rank = part_rows[tile], rank_in_row(split_rows, tile)
            return row, constant(0), offsets.span(row).chunk(rank, capacity)

        row = maximum(numbers.last_at_most(tile - parts), 0)
        of_rows = row, ends[row] - row, Range(offsets[row], offsets[ends[row]])
        row, rows, entries = cond(tile < parts, of_part, of_rows)

        @wave.for_loop(entries, initial=Bounds.of_nothing())
        def own(at: Value, so_far: Bounds) -> Bounds:
            return so_far.including(columns[at])

        bounds = wave.reduce(own, Bounds.joined, Bounds.of_nothing())
        with wave.leader():
            for field, number in enumerate((row, rows, bounds.base(), constant(0))):
                tiles[tile * HEADER_FIELDS + field] = number
            with when(bounds.reach() >= NEAR_LIMIT):
                is_far[0] = 1


@routine
def fill_tiles(
    grid: Grid,
    offsets: Integers,
    columns: Integers,
    split_rows: Integers,
    starts: Integers,
    tiles: Integers,
    threads: Value,
    depth: Value,
    log_width: Value,
    marks: Integers,
    slot_columns: Integers,
    order: Integers,
) -> None:
    """A thread writes the slots that the same thread of the traversal will read."""
    with grid.threads(marks.size()) as number:
        tile, thread, capacity = number // threads, number % threads, threads * depth
        first_row, rows, base = (tiles[tile * HEADER_FIELDS + field] for field in range(3))
        skipped = cond(rows == 0, lambda: rank_in_row(split_rows, tile) * capacity, constant(0))
        first, stop = starts[first_row] + skipped + thread * depth, first_row + maximum(rows, 1)
        own_row = first_where(lambda row: starts[row + 1] > first, Range(first_row, stop))

        @for_loop(0, depth, initial=(own_row, (own_row - first_row) << ROWS_SHIFT))
        def last(slot: Value, so_far: tuple[Value, Value]) -> tuple[Value, Value]:
            row, mark = so_far
            entries, row_slots = (array.span(minimum(row, stop - 1)) for array in (offsets, starts))
            position = entries.begin + (first + slot - row_slots.begin)
            is_used, ends_row = position < entries.end, count_of(first + slot + 1 == row_slots.end)
            load = slot >> log_width
            in_load = slot - (load << log_width)
            place = tile * capacity + ((load * threads + thread) << log_width) + in_load
            order[place] = select(is_used, position, ABSENT)
            slot_columns[place] = cond(is_used, lambda: columns[position] - base, constant(ABSENT))
            return row + ends_row, mark | ends_row << slot

        marks[number] = select(rows > 0, last[1], 0)
