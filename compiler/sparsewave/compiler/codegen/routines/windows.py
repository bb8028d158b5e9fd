"""Builds the format of `bundle.formats.windows`.

An entry *leads* if no earlier row of its window has its column, so the leaders list each of a
window's columns once. `leaders` has, for each position, how many entries before it lead.
"""

from sparsewave.bundle.formats.tiling import ABSENT
from sparsewave.bundle.formats.windows import TILE
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.integers import Integers, count_of
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.codegen.traversals.window_values import pair_at, pairs_of
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, for_loop, when, while_loop
from sparsewave.compiler.ir.builder.values import (
    Value,
    bit_count,
    constant,
    maximum,
    minimum,
    select,
)

_LARGE_PRIME = 2_654_435_761


@routine
def sample_leaders(
    grid: Grid, offsets: Integers, columns: Integers, height: Value, counts: Integers
) -> None:
    """Counts the leaders among distinct entries that are scattered, as no stride's would be."""
    with grid.threads(counts.size() - 1) as sample:
        position = sample * _LARGE_PRIME % columns.size()
        counts.set_count(sample, count_of(_leads(offsets, columns, height, position)))


@routine
def count_leaders(
    grid: Grid, offsets: Integers, columns: Integers, height: Value, leaders: Integers
) -> None:
    with grid.threads(columns.size()) as position:
        leaders.set_count(position, count_of(_leads(offsets, columns, height, position)))


@routine
def list_leaders(
    grid: Grid,
    offsets: Integers,
    columns: Integers,
    height: Value,
    leaders: Integers,
    width: Value,
    keys: Integers,
) -> None:
    """Gives each leader a key that sorts by window, and then by column."""
    with grid.threads(columns.size()) as position, when(leaders.span(position).length() > 0):
        window = offsets.last_at_most(position) // height
        keys[leaders[position]] = window * width + columns[position]


@routine
def count_window_tiles(
    grid: Grid, offsets: Integers, height: Value, leaders: Integers, tile_starts: Integers
) -> None:
    with grid.threads(tile_starts.size() - 1) as window:
        tiles = _keys_of(window, offsets, height, leaders).chunk_count(TILE)
        tile_starts.set_count(window, maximum(tiles, 1))


@routine
def list_tile_columns(
    grid: Grid,
    offsets: Integers,
    height: Value,
    leaders: Integers,
    width: Value,
    keys: Integers,
    tile_starts: Integers,
    tile_columns: Integers,
) -> None:
    with grid.threads(tile_columns.size()) as at:
        window = tile_starts.last_at_most(at // TILE)
        own = _keys_of(window, offsets, height, leaders)
        key = minimum(own.begin + at - tile_starts[window] * TILE, own.end - 1)
        tile_columns[at] = cond(own.length() > 0, lambda: keys[key] - window * width, constant(0))


@routine
def mask_tiles(
    grid: Grid,
    offsets: Integers,
    columns: Integers,
    height: Value,
    tile_starts: Integers,
    tile_columns: Integers,
    tile_masks: Integers,
    firsts: Integers,
    pair_counts: Integers,
) -> None:
    """Gives each line its mask, its first CSR position and, if that is asked for, its pairs."""
    with grid.threads(tile_masks.size()) as line:
        tile, rows = line // height, offsets.size() - 1
        row = tile_starts.last_at_most(tile) * height + line % height
        entries = Range(offsets[minimum(row, rows)], offsets[minimum(row + 1, rows)])
        firsts[line] = first = columns.first_at_least(tile_columns[tile * TILE], entries)

        @for_loop(0, constant(TILE), initial=(first, constant(0)))
        def matched(slot: Value, so_far: tuple[Value, Value]) -> tuple[Value, Value]:
            position, mask = so_far
            is_entry = _column_at(columns, entries, position) == tile_columns[tile * TILE + slot]
            return position + count_of(is_entry), mask | count_of(is_entry) << slot

        tile_masks[line] = mask = matched[1].to(tile_masks.element)
        with when(pair_counts.size() > 0):
            pair_counts.set_count(line, bit_count(pairs_of(mask)))


@routine
def order_slots(
    grid: Grid, tile_masks: Array, firsts: Integers, line_starts: Integers, order: Integers
) -> None:
    """Gives the CSR position behind each of `slot_values`, which `line_starts` may pack."""
    with grid.threads(tile_masks.size() * TILE) as at:
        line, mask = at // TILE, tile_masks[at // TILE]
        slot = (at % TILE).to(mask.type)
        earlier = bit_count(mask & (mask.like(1) << slot) - 1).to_index()
        position = select(mask >> slot & 1 != 0, firsts[line] + earlier, ABSENT)
        with when(line_starts.size() == 0):
            order[at] = position
        even = slot - slot % 2
        with when((line_starts.size() > 0) & (mask >> even & 3 != 0)):
            order[pair_at(line_starts.load(line), mask, even).to_index() * 2 + at % 2] = position


def _column_at(columns: Integers, entries: Range, position: Value) -> Value:
    return cond(position < entries.end, lambda: columns[position], constant(ABSENT))


def _leads(offsets: Integers, columns: Integers, height: Value, position: Value) -> Value:
    """Searches the nearest rows first, since they are the likeliest to have the column."""
    row, column = offsets.last_at_most(position), columns[position]
    first = row - row % height

    def lacks_column(other: Value) -> Value:
        entries = offsets.span(other)
        return _column_at(columns, entries, columns.first_at_least(column, entries)) != column

    @while_loop(
        lambda at: cond(at >= first, lambda: lacks_column(at), at >= first), initial=row - 1
    )
    def nearest(other: Value) -> Value:
        return other - 1

    return nearest < first


def _keys_of(window: Value, offsets: Integers, height: Value, leaders: Integers) -> Range:
    rows = (minimum((window + step) * height, offsets.size() - 1) for step in (0, 1))
    return Range(*(leaders[offsets[row]] for row in rows))
