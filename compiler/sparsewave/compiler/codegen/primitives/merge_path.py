"""The merge path: a matrix as one sequence of *steps*, each row's entries and then that row's end.

Equal lengths of it are equal work, whatever the rows' lengths (Merrill and Garland, 2016). A block
takes a *tile* of it, and each of its groups of lanes an equal *stretch* of the tile.

Tiles are cut every `tile_steps`, but a row's first cut moves back to its start. So no tile is twice
that long, and only rows that are longer than a tile are split.
"""

from typing import NamedTuple

from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup
from sparsewave.compiler.codegen.primitives.ranges import divide, last_at_most
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import when, while_loop
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.values import Value, ceil_div, maximum, minimum, select


class Point(NamedTuple):
    """A point on the merge path: how many rows have ended, and how many entries have gone by."""

    row: Value
    position: Value

    @property
    def step(self) -> Value:
        return self.row + self.position


class PathTile:
    """A tile in one panel, as a lane of one of its groups sees it.

    Its numbers have the offsets' type, which must hold them.
    """

    def __init__(
        self,
        thread: Thread,
        tiling: Tiling,
        offsets: Array,
        end: Point,
        spacing: Value,
        panels: Value,
    ) -> None:
        """Finds the block's tile of a path that stops at `end` and is cut every `spacing` steps."""
        self._offsets, index, lanes = offsets, offsets.element, tiling.lanes
        self.panels, self._spacing = panels.to(index), spacing.to(index)
        # A tile's panels run together, and so share its columns and values in the cache.
        self.number, self.panel = divide(thread.block.to(index), self.panels)
        self.group = LaneGroup(thread, tiling, (thread.in_block % lanes).to(index))
        self.member = (thread.in_block // lanes).to(index)
        """The lane group's number in the block."""
        self.begin, self.end = self._own_ends(end.row.to(index), end.step.to(index))
        self._stretch = ceil_div(self.end.step - self.begin.step, tiling.groups_per_block)

    def stretch(self) -> list[Point]:
        """Returns both ends of this group's stretch. The two bisections wait together."""
        first, last = self.begin, self.end
        steps = [minimum(first.step + (self.member + n) * self._stretch, last.step) for n in (0, 1)]

        @while_loop(lambda left: left[1] > 1, initial=([first.row] * 2, last.row + 1 - first.row))
        def found(left: tuple[list[Value], Value]) -> tuple[list[Value], Value]:
            lowest, count = left
            half = count >> 1
            return [
                select(self._start_of(row + half) <= step, row + half, row)
                for row, step in zip(lowest, steps, strict=True)
            ], count - half

        return [Point(row, step - row) for row, step in zip(found[0], steps, strict=True)]

    def splits(self, point: Point) -> Value:
        """Returns whether some of a row's entries come before that point, and its end after."""
        return self._offsets[point.row] < point.position

    def first_member_of(self, row: Value) -> Value:
        return maximum(self._start_of(row) - self.begin.step, 0) // self._stretch

    def tiles_of(self, row: Value) -> tuple[Value, Value]:
        """Returns the first and the last tile of a row that is split."""
        first = ceil_div(self._start_of(row), self._spacing)
        return first, (self._start_of(row + 1) - 1) // self._spacing

    def _own_ends(self, rows: Value, length: Value) -> list[Point]:
        """Returns the tile's ends. The first two waves find one each, for the whole block."""
        thread, wave = self.group.thread, self.group.thread.wave_in_block
        found_rows, positions = (thread.workgroup_array(2, rows.type) for _ in range(2))
        with when(wave < 2):
            cut = minimum((self.number + wave.to(rows.type)) * self._spacing, length)
            row = last_at_most(self._start_of, cut, rows + 1, thread.wave)
            with when(thread.wave.lane == 0):
                is_first_cut = cut - self._start_of(row) < self._spacing
                found_rows[wave] = row
                positions[wave] = select(is_first_cut, self._offsets[row], cut - row)
        thread.barrier()
        return [Point(found_rows[end], positions[end]) for end in (0, 1)]

    def _start_of(self, row: Value) -> Value:
        return self._offsets[row] + row
