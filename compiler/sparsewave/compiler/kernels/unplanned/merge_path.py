"""The merge path: a matrix as one sequence, of each row's entries and then that row's end.

Equal stretches of it are equal work, whatever the rows' lengths (Merrill and Garland, 2016). A
group of lanes takes a *stretch*, and the stretches of one block make a *tile*.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from sparsewave.compiler.dialect.unplanned import MergedSpmm
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import repeat_while
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.values import Value, ceil_div, minimum, select
from sparsewave.compiler.kernels.pieces.teams import BlockTeam, Grid
from sparsewave.compiler.kernels.planned.segments import divide


class Point(NamedTuple):
    """How many rows have ended, and how many entries have gone by."""

    row: Value
    position: Value


class Path:
    """Make it outside the kernel. Its numbers have the offsets' type, which must hold them."""

    def __init__(self, op: MergedSpmm) -> None:
        self._offsets: Array = op.offsets
        self._rows, self._stretch = op.offsets.size() - 1, op.stretch
        self._length = self._rows + op.columns.size()
        self.tiles = ceil_div(self._length, op.stretch * op.tiling.groups_per_block)

    def ends_of(self, stretch: Value) -> list[Point]:
        """Two bisections side by side, so that they wait for memory together."""
        size, length, rows = (n.to(stretch.type) for n in (self._stretch, self._length, self._rows))
        steps = [minimum(number * size, length) for number in (stretch, stretch + 1)]

        @repeat_while(lambda left: left[1] > 1, initial=([rows.like(0)] * 2, rows + 1))
        def found(left: tuple[list[Value], Value]) -> tuple[list[Value], Value]:
            lowest, count = left
            half = count >> 1
            return [
                select(self._start_of(row + half) <= step, row + half, row)
                for row, step in zip(lowest, steps, strict=True)
            ], count - half

        return [Point(row, step - row) for row, step in zip(found[0], steps, strict=True)]

    def first_stretch_of(self, row: Value) -> Value:
        return self._start_of(row) // self._stretch.to(row.type)

    def last_stretch_of(self, row: Value) -> Value:
        return (self._start_of(row + 1) - 1) // self._stretch.to(row.type)

    def _start_of(self, row: Value) -> Value:
        return self._offsets[row] + row


class Member:
    """A tile in one panel, as a lane of one of its groups sees it."""

    def __init__(self, op: MergedSpmm, thread: Thread, panels: Value) -> None:
        self.thread = thread
        self.tiling = tiling = op.tiling
        index = op.offsets.element
        self.panels = panels.to(index)
        # A tile's panels run together, and so share its columns and values in the cache.
        self.tile, self.panel = divide(thread.block.to(index), self.panels)
        self.group, self.lane = (
            number.to(index)
            for number in (thread.in_block // tiling.lanes, thread.in_block % tiling.lanes)
        )


@contextmanager
def members(op: MergedSpmm, path: Path, grid: Grid) -> Iterator[Member]:
    """Launches a kernel with a block for each panel of each tile."""
    panels = ceil_div(op.c.size(1), op.tiling.panel)
    with grid.teams(BlockTeam, path.tiles * panels) as team:
        yield Member(op, team.thread, panels)
