"""A traversal of plain CSR along the merge path, in one launch, with no output to zero first.

A stretch's *head* is its state for the first row that it ends, and its *tail* that for the row
which it leaves open. A row is the tails of the stretches that it runs through, and the next one's
head. They are combined in workgroup memory, in a fixed order.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from sparsewave.compiler.codegen.evaluation import BoundComputation, Slot, State
from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.codegen.primitives.lane_groups import ScratchBuffer, arrives_last
from sparsewave.compiler.codegen.primitives.merge_path import PathTile, Point
from sparsewave.compiler.codegen.traversals.traversal import (
    CSR,
    SCALAR,
    WORKSPACE,
    MultiHeadTraversal,
    Storage,
)
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import cond, for_loop, when, while_loop
from sparsewave.compiler.ir.builder.values import Value, ceil_div, maximum, minimum, select


@dataclass(frozen=True, kw_only=True)
class MergePath(MultiHeadTraversal):
    """Each block takes about `tile_steps` entries and ends of rows, for one panel."""

    name = "merge-path"
    kinds = ("reduce", "softmax")

    def storage(self, op: Compute) -> Mapping[str, str]:
        return {**CSR, "tile_steps": SCALAR, **WORKSPACE}

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        yield from super().objections(op, wave_size)
        if self.block_size < 2 * wave_size:
            yield "needs two waves in a block, to search for both ends of a tile"

    def emit(self, op: Compute, grid: Grid) -> None:
        computation, storage = BoundComputation(op, self.tiling, is_tuned=True), Storage(op)
        offsets = storage["offsets"]
        spacing = op.named_storage["tile_steps"]
        panels = computation.panels
        end = Point(offsets.size() - 1, storage["columns"].size())
        with grid.groups(BlockGroup, ceil_div(end.step, spacing) * panels) as block:
            tile = PathTile(block.thread, self.tiling, offsets, end, spacing, panels)
            stretch = _Stretch(computation, tile, end.row.to(offsets.element) - 1)
            stretch.walk()
            block.thread.barrier()
            stretch.join()


class _OpenRow(NamedTuple):
    number: Value
    end: Value
    next_end: Value
    """Loaded a row ahead, so that ending a row waits for nothing."""
    state: State


class _Stretch:
    """One lane group's stretch of a tile."""

    def __init__(self, computation: BoundComputation, tile: PathTile, last_row: Value) -> None:
        self.computation, self.tile, self._last_row = computation, tile, last_row
        self.storage, self.reduction = Storage(computation.op), computation.reduction
        self._scope = computation.scope(tile.panel, tile.group, clamps=True).hoisted()
        groups, identity = tile.group.tiling.groups_per_block, self.reduction.identity()
        self.buffer = ScratchBuffer.in_workgroup(tile.group, 2 * groups, identity)
        """Every group's head, and then every group's tail."""
        self._begin, self._end = tile.stretch()

    def walk(self) -> None:
        """Puts the stretch's head and tail in the buffer, and stores the rows between them.

        The tail ends like any row, and what a last chunk adds after it is never used. So slots past
        the end need no mask, if any row, column and entry can be evaluated together.
        """
        begin, end, member = self._begin, self._end, self.tile.member
        computation, storage, reduction = self.computation, self.storage, self.reduction
        size, stop, zero = computation.tiling.chunk, end.position, end.row.like(0)
        is_masked = not computation.flow.is_speculatable(computation.flow.terms)
        if computation.shuffles:
            longest = self.tile.group.thread.wave.reduce(end.position - begin.position, maximum)
            stop = begin.position + longest

        def end_of(row: Value) -> Value:
            beyond = select(row == end.row, end.position, end.position + size)
            return cond(row < end.row, lambda: storage["offsets"][row + 1], beyond)

        def next_row(row: _OpenRow) -> _OpenRow:
            number = row.number
            following = _OpenRow(number + 1, row.next_end, end_of(number + 2), reduction.identity())
            is_between = (number > begin.row) & (number < end.row)
            with when(is_between):
                self.store(number, row.state)
            with when(~is_between):
                self.buffer.put(select(number == end.row, self._tail_of(member), member), row.state)
            return following

        def row_at(position: Value, row: _OpenRow) -> _OpenRow:
            position = minimum(position, end.position) if computation.shuffles else position
            return while_loop(lambda row: row.end <= position, initial=row)(next_row)

        def places(first: Value) -> list[tuple[Value, Value]]:
            return [(first.to_index() + slot, end.position - first > slot) for slot in range(size)]

        def columns_from(first: Value) -> list[Value]:
            load = storage["columns"].load
            return [cond(exists, partial(load, at), zero) for at, exists in places(first)]

        first_row = _OpenRow(
            begin.row, end_of(begin.row), end_of(begin.row + 1), reduction.identity()
        )

        @for_loop(begin.position, stop, size, initial=(first_row, columns_from(begin.position)))
        def walked(first: Value, at: tuple[_OpenRow, list[Value]]) -> tuple[_OpenRow, list[Value]]:
            (row, columns), here = at, places(first)
            slots = list(map(Slot, columns, (exists if is_masked else None for _, exists in here)))
            fetched = list(map(self._scope.fetch, slots, (storage.at(*place) for place in here)))
            upcoming = columns_from(first + size)
            for number, (slot, loads) in enumerate(zip(slots, fetched, strict=True)):
                row = row_at(first + number, row)
                in_row = slot._replace(row=minimum(row.number, self._last_row))
                row = row._replace(
                    state=reduction.fold(row.state, self._scope.at_chunk([in_row], [loads]))
                )
            return row, upcoming

        row_at(end.position, walked[0])

    def join(self) -> None:
        """Stores the rows that run through several stretches."""
        tile, buffer, begin, end = self.tile, self.buffer, self._begin, self._end
        ends_a_split_row = tile.splits(tile.begin) & (tile.begin.row < tile.end.row)
        ending = _Part(self, tile.begin.row, ends_a_split_row)
        continuing = _Part(self, tile.end.row, tile.splits(tile.end))

        def with_earlier_tails(row: Value, place: Value) -> State:
            @for_loop(tile.first_member_of(row), tile.member, initial=buffer.get(place))
            def state(member: Value, so_far: State) -> State:
                return self.reduction.combine(so_far, buffer.get(self._tail_of(member)))

            return state

        with when(begin.row < end.row):
            state = with_earlier_tails(begin.row, tile.member)
            is_part = ending.exists & (begin.row == tile.begin.row)
            with when(is_part):
                ending.hand_in(state)
            with when(~is_part):
                self.store(begin.row, state)
        with when(continuing.exists & (tile.member == tile.group.tiling.groups_per_block - 1)):
            continuing.hand_in(with_earlier_tails(end.row, self._tail_of(tile.member)))
        for part in (ending, continuing):
            part.finish()

    def store(self, row: Value, state: State) -> None:
        self.computation.store_row(self._scope.at_row(row), state)

    def _tail_of(self, member: Value) -> Value:
        return member + self.tile.group.tiling.groups_per_block


class _Part:
    """What a tile has of a row that runs through several tiles, if that `exists`.

    Each lane has arrival counters of its own.
    """

    def __init__(self, stretch: _Stretch, row: Value, exists: Value) -> None:
        self.exists, self._stretch, self._row = exists, stretch, row
        group, identity = stretch.tile.group, stretch.reduction.identity()
        self._partials = ScratchBuffer(stretch.storage["partials"], group, identity)
        self._came_last = group.thread.workgroup_array(group.tiling.lanes, types.integer(32))

    def hand_in(self, state: State) -> None:
        """Stores the tile's state for the row. One lane group calls it."""
        tile = self._stretch.tile
        (first, last), lane = tile.tiles_of(self._row), tile.group.lane
        self._partials.put(self._place(tile.number, last), state)
        counter = self._block(first) * tile.group.tiling.lanes + lane.to_index()
        is_last = arrives_last(self._stretch.storage["counters"], counter, last + 1 - first)
        self._came_last[lane] = is_last.to(self._came_last.element, signed=False)

    def finish(self) -> None:
        """Stores the row if this part came last. The whole block must reach it, and shares it."""
        tile, buffer, reduction = self._stretch.tile, self._stretch.buffer, self._stretch.reduction
        thread, groups = tile.group.thread, tile.group.tiling.groups_per_block
        with when(self.exists):
            thread.barrier()
            first, last = tile.tiles_of(self._row)
            came_last = self._came_last[tile.group.lane] != 0
            with when(came_last):

                @for_loop(first + tile.member, last + 1, groups, initial=reduction.identity())
                def own_part(number: Value, so_far: State) -> State:
                    return reduction.combine(so_far, self._partials.get(self._place(number, last)))

                buffer.put(tile.member, own_part)
            thread.barrier()
            with when(came_last & (tile.member == 0)):
                count = minimum(last + 1 - first, groups).to_index()
                self._stretch.store(
                    self._row, buffer.combined(count.like(0), count, reduction.combine)
                )

    def _place(self, number: Value, last: Value) -> Value:
        """A tile has two places: for the row that ends in it, and for the one that goes on."""
        return self._block(number) * 2 + (number < last).to(types.index(), signed=False)

    def _block(self, number: Value) -> Value:
        return (number * self._stretch.tile.panels + self._stretch.tile.panel).to_index()
