"""A parallel prefix sum that needs no memory but the array's own."""

from collections.abc import Callable
from dataclasses import replace

from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, for_loop, when
from sparsewave.compiler.ir.builder.values import Value, ceil_div, constant

_TILE = 256
"""Elements to a block: whole waves of either size, whatever the operation's own block size."""


def prefix_sum(counts: Array, grid: Grid) -> None:
    """Adds to each count all those before it, in three launches.

    Each block scans a tile. One block then scans the tiles' last elements, which makes those
    final, and every other element adds the last one of the tile before.
    """
    grid = replace(grid, block_size=_TILE)
    size = counts.size()

    def last_of(tile: Value) -> Value:
        return tile * _TILE + (_TILE - 1)

    with grid.helper("scan_tiles").groups(BlockGroup, ceil_div(size, _TILE)) as group:
        scan_in_block(group, counts, Range.up_to(size).chunk(group.item, _TILE), lambda at: at)

    with grid.helper("scan_totals").groups(BlockGroup, constant(1)) as group:
        scan_in_block(group, counts, Range.up_to(size // _TILE), last_of)

    with grid.helper("scan_carries").threads(size) as at:
        tile = at // _TILE
        with when((tile > 0) & (at != last_of(tile))):
            counts[at] = counts[at].to_index() + counts[last_of(tile - 1)].to_index()


def scan_in_block(
    group: BlockGroup, counts: Array, span: Range, place: Callable[[Value], Value]
) -> None:
    """Scans the counts at `place(i)`, for each i of `span`, a blockful at a time."""

    @for_loop(span.begin, span.end, group.size, initial=constant(0))
    def _carry(first: Value, carry: Value) -> Value:
        at = first + group.member
        count = cond(at < span.end, lambda: counts[place(at)].to_index(), constant(0))
        so_far, total = group.prefix_sum(count)
        with when(at < span.end):
            counts[place(at)] = carry + so_far
        return carry + total
