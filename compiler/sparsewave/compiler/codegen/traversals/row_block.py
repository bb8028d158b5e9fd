"""What one block does under the `adaptive` traversal, which defines the words."""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple

from sparsewave.compiler.codegen.evaluation import BoundComputation, Scope, State
from sparsewave.compiler.codegen.primitives.lane_groups import (
    LaneGroup,
    ScratchBuffer,
    Span,
    arrives_last,
)
from sparsewave.compiler.codegen.primitives.offsets import Offsets
from sparsewave.compiler.codegen.primitives.ranges import Range, last_at_most
from sparsewave.compiler.codegen.traversals.row_walk import walk_row
from sparsewave.compiler.codegen.traversals.traversal import Storage
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import (
    cond,
    flatten,
    for_loop,
    loop,
    map_values,
    when,
    while_loop,
)
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.values import (
    Value,
    ceil_div,
    constant,
    maximum,
    minimum,
    select,
)

WINDOWS = 1024
"""There are at most so many, over all panels. Each one's block has to search for its rows."""

WAVE_SHARE = 48
"""A wave takes a row of up to so many entries for each of its lane groups."""
_LONGEST = 2**29
"""Lengths are compared in 32 bits, and this stands for any greater one."""


class Windows(NamedTuple):
    size: Value
    """The positions in each. A row that is longer is split, if there are any windows."""
    blocks: Value
    workspace: Array
    """Each window's partial result, and then the arrival counters."""


class RowBlock:
    """One block in one panel, as one of its threads sees it. All of them must reach each method."""

    def __init__(self, computation: BoundComputation, thread: Thread, panel: Value) -> None:
        self._computation, self._thread, self._panel = computation, thread, panel.to_index()
        self._offsets = Offsets(Storage(computation.op)["offsets"])
        self._is_map = computation.op.kind == "map"
        self._word, self._lanes = types.integer(32), computation.tiling.lanes
        in_block = thread.in_block.to(self._word)
        self._group = LaneGroup(thread, computation.tiling, in_block % self._lanes)
        self._member = in_block // self._lanes
        self._scope = computation.scope(panel, self._group)
        self._groups_in_wave = thread.wave_size // self._lanes

    def entries_of(self, rows: Range) -> Value:
        return self._length(self._offsets.positions(rows.begin, rows.end - rows.begin))

    def take_short_rows(self, rows: Range, log_span: Value, most: Value) -> Value:
        """Gives each span one of the first rows, to take if it has at `most` so many entries.

        Returns that row's length.
        """
        row, span = rows.begin + (self._member >> log_span).to_index(), log_span.like(1) << log_span
        begin, end = (self._offsets.array[minimum(at, rows.end)] for at in (row, row + 1))
        if types.bits(begin.type) < 32:
            begin, end = (each.to(self._word, signed=False) for each in (begin, end))
        length = minimum((end - begin).to_index(), _LONGEST).to(self._word)
        rank = self._member & span - 1
        is_taken = (row < rows.end) & (length <= most)
        scope = self._scope.at_row(row, is_taken).hoisted()
        left = select(is_taken, length, 0) - rank
        state = walk_row(self._computation, scope, begin + rank.to(begin.type), left, span)
        if not self._is_map:
            lanes, combine = span * self._lanes, self._computation.reduction.combine
            self._store(scope, Span(self._group, lanes, lanes, lanes).reduce(state, combine), rank)
        return length

    def take_long_rows(
        self, rows: Range, seen: Value, most: Value, windows: Windows | None
    ) -> None:
        """Takes the rows of more than `most` entries, given the longest this thread has `seen`."""
        thread = self._thread
        with when(self.entries_of(rows) > most):
            longest = self._block_maximum(seen)
            for_wave = maximum(most, self._groups_in_wave * WAVE_SHARE)
            with when(longest > most), loop(rows.begin, rows.end, thread.block_size) as first:
                number = (thread.wave.lane * thread.waves_per_block + thread.wave_in_block).to(
                    self._word
                )
                length = self._length(self._positions(first + number.to_index(), rows.end))
                self._for_each(first, number, (length > most) & (length <= for_wave), self._by_wave)
            with when(longest > for_wave), loop(rows.begin, rows.end, thread.wave_size) as first:
                positions = self._positions(first + thread.wave.lane, rows.end)
                is_taken = self._length(positions) > for_wave
                if windows:
                    is_taken &= (positions.length() <= windows.size) | (windows.blocks == 0)
                self._for_each(first, thread.wave.lane.to(self._word), is_taken, self._by_block)

    def take_window(self, number: Value, windows: Windows, rows: Value) -> None:
        """Takes a part of the row in which the window starts, if that row is split.

        A row's first such window also takes what the row has before it.
        """
        start, stored = number * windows.size, self._offsets.positions(constant(0), rows)
        with when(stored.holds(start)):
            row = last_at_most(
                lambda row: self._offsets.array[row].to_index(), start, rows, self._thread.wave
            )
            whole = self._offsets.positions(row)
            with when(whole.length() > windows.size):
                begin = select(start - whole.begin < windows.size, whole.begin, start)
                scope = self._scope.at_row(row).hoisted()
                state = self._walk_together(
                    scope, Range(begin, minimum(whole.end, start + windows.size))
                )
                if not self._is_map:
                    with when(self._member == 0):
                        self._hand_in(scope, row, state, number, windows)

    def _hand_in(
        self, scope: Scope, row: Value, state: State, number: Value, windows: Windows
    ) -> None:
        """Stores this window's state for a row. The last of the row's windows stores the row."""
        reduction, panels = self._computation.reduction, self._computation.panels
        partials = ScratchBuffer(windows.workspace, self._group, state)
        parts = Range(
            *(ceil_div(position, windows.size) for position in self._offsets.positions(row))
        )
        partials.put(number * panels + self._panel, state)
        counter = (parts.begin * panels + self._panel + WINDOWS * len(flatten(state))) * self._lanes
        with when(
            arrives_last(windows.workspace, counter + self._group.lane.to_index(), parts.length())
        ):

            @for_loop(parts.begin, parts.end, initial=reduction.identity())
            def whole(window: Value, so_far: State) -> State:
                return reduction.combine(so_far, partials.get(window * panels + self._panel))

            self._computation.store_row(scope, whole)

    def _by_wave(self, row: Value) -> None:
        scope, rank = self._scope.at_row(row).hoisted(), self._member % self._groups_in_wave
        self._store(
            scope, self._walk(scope, self._offsets.positions(row), rank, self._groups_in_wave), rank
        )

    def _by_block(self, row: Value) -> None:
        scope = self._scope.at_row(row).hoisted()
        self._store(scope, self._walk_together(scope, self._offsets.positions(row)), self._member)

    def _walk_together(self, row: Scope, positions: Range) -> State:
        """Returns the state of those entries to the block's first lane group."""
        thread, groups = self._thread, self._computation.tiling.groups_per_block
        state = self._walk(row, positions, self._member, groups)
        if self._is_map:
            return state
        waves = ScratchBuffer.in_workgroup(self._group, thread.waves_per_block, state)
        with when(self._member % self._groups_in_wave == 0):
            waves.put(thread.wave_in_block, state)
        thread.barrier()
        count, combine = constant(thread.waves_per_block), self._computation.reduction.combine
        state = cond(self._member == 0, lambda: waves.combined(constant(0), count, combine), state)
        thread.barrier()
        return state

    def _walk(self, row: Scope, positions: Range, rank: Value, groups: int) -> State:
        """Deals the entries to so many lane groups, and returns the state of this wave's."""
        first, left = positions.begin + rank.to_index(), positions.length().to(self._word) - rank
        state = walk_row(self._computation, row, first, left, rank.like(groups))
        distance = self._lanes
        while distance < self._thread.wave_size and not self._is_map:
            other = map_values(partial(self._thread.wave.shuffle_xor, mask=distance), state)
            state, distance = self._computation.reduction.combine(state, other), distance * 2
        return state

    def _store(self, row: Scope, state: State, rank: Value) -> None:
        if not self._is_map:
            with when(rank == 0):
                self._computation.store_row(row, state)

    def _for_each(
        self, first: Value, number: Value, is_wanted: Value, visit: Callable[[Value], None]
    ) -> None:
        """Has the whole wave `visit`, in order, the row `first + number` of each wanting lane."""
        nothing = self._thread.block_size

        def after(taken: Value) -> Value:
            return self._thread.wave.reduce(
                select(is_wanted & (number > taken), number, nothing), minimum
            )

        @while_loop(lambda taken: taken < nothing, initial=after(number.like(-1)))
        def _(taken: Value) -> Value:
            visit(first + taken.to_index())
            return after(taken)

    def _positions(self, row: Value, end: Value) -> Range:
        """Returns a row's positions. A row from `end` on has none."""
        return Range(*(self._offsets.array[minimum(at, end)].to_index() for at in (row, row + 1)))

    def _length(self, positions: Range) -> Value:
        return minimum(positions.length(), _LONGEST).to(self._word)

    def _block_maximum(self, own: Value) -> Value:
        thread = self._thread
        waves = thread.workgroup_array(thread.waves_per_block, own.type)
        of_wave = thread.wave.reduce(own, maximum)
        with when(thread.wave.lane == 0):
            waves[thread.wave_in_block] = of_wave
        thread.barrier()
        return reduce(maximum, (waves[at] for at in range(thread.waves_per_block)))
