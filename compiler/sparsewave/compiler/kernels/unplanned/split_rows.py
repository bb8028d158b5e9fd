"""Rows that run through several tiles. Each hands in its piece, and the last to do so adds up."""

from collections.abc import Callable

from sparsewave.compiler.dialect.unplanned import MergedSpmm
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import for_loop, when
from sparsewave.compiler.ir.builder.values import Value, minimum
from sparsewave.compiler.kernels.planned.segment_panels import Share, add
from sparsewave.compiler.kernels.planned.segment_teams import Shelf
from sparsewave.compiler.kernels.planned.tickets import arrives_last
from sparsewave.compiler.kernels.unplanned.merge_path import Tile


class Piece:
    """What a tile has of one such row, if it `exists`. Each lane has tickets of its own."""

    def __init__(self, op: MergedSpmm, tile: Tile, row: Value, exists: Value, zeros: Share) -> None:
        self.exists = exists
        self._tickets, self._tile, self._row, self._zeros = op.tickets, tile, row, zeros
        self._partials = Shelf(op.partials, tile, zeros)
        self._came_last = tile.thread.workgroup_array(tile.tiling.lanes, types.integer(32))

    def hand_in(self, sums: Share) -> None:
        """For one group to call."""
        tile = self._tile
        first, last = tile.tiles_of(self._row)
        self._partials.put(self._place(tile.number, last), sums)
        slot = self._block(first) * tile.tiling.lanes + tile.lane.to_index()
        is_last = arrives_last(self._tickets, slot, last + 1 - first)
        self._came_last[tile.lane] = is_last.to(self._came_last.element, signed=False)

    def finish(self, scratch: Shelf, store: Callable[[Value, Share], None]) -> None:
        """Stores the row if this piece came last. The whole block must reach it, and shares it."""
        tile, groups = self._tile, self._tile.tiling.groups_per_block
        with when(self.exists):
            tile.thread.barrier()
            first, last = tile.tiles_of(self._row)
            came_last = self._came_last[tile.lane] != 0
            with when(came_last):

                @for_loop(first + tile.group, last + 1, groups, initial=self._zeros)
                def share(number: Value, so_far: Share) -> Share:
                    return add(so_far, self._partials.get(self._place(number, last)))

                scratch.put(tile.group.to_index(), share)
            tile.thread.barrier()
            with when(came_last & (tile.group == 0)):
                count = minimum(last + 1 - first, groups).to_index()
                store(self._row, scratch.merged(count.like(0), count, add))

    def _place(self, number: Value, last: Value) -> Value:
        """A tile has two: for the row that ends in it, and for the one that goes on."""
        return self._block(number) * 2 + (number < last).to(types.index(), signed=False)

    def _block(self, number: Value) -> Value:
        return (number * self._tile.panels + self._tile.panel).to_index()
