"""Brings the results of a row's segments together, always in the same order.

They meet by shuffles where they can, then in workgroup memory, and across blocks in the workspace.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from sparsewave.bundle.layouts.segments import (
    LARGEST_IN_BLOCK,
    LARGEST_IN_SLICE,
    OWN_TEAM,
    SHUFFLE_REACH,
    TEAM_MASK,
)
from sparsewave.compiler.dialect.segmented import Teamed
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, for_loop, when
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.values import Value, select, vector_of
from sparsewave.compiler.kernels.planned.segments import Group, Segment
from sparsewave.compiler.kernels.planned.tickets import arrives_last

State = list[Value]
"""A lane's result for some of a row's entries: scalars and vectors of one element type."""
Merge = Callable[[State, State], State]


class Shelf:
    """Numbered places in an array, each for the states of one group."""

    def __init__(self, array: Array, group: Group, model: State) -> None:
        self._array, self._group = array, group
        self._sizes = [len(part.elements()) for part in model]

    def put(self, place: Value, state: State) -> None:
        words = (word for part in state for word in part.elements())
        for address, word in zip(self._addresses(place), words, strict=True):
            self._array[address] = word

    def get(self, place: Value) -> State:
        words = (self._array[address] for address in self._addresses(place))
        return [vector_of([next(words) for _ in range(size)]) for size in self._sizes]

    def merged(self, first: Value, count: Value, merge: Merge) -> State:
        @for_loop(first + 1, first + count, initial=self.get(first))
        def state(place: Value, so_far: State) -> State:
            return merge(so_far, self.get(place))

        return state

    def _addresses(self, place: Value) -> list[Value]:
        words, lanes = sum(self._sizes), self._group.tiling.lanes
        start = place * (words * lanes) + self._group.lane.to_index()
        return [start + word * lanes for word in range(words)]


class Meeting(NamedTuple):
    """Teams within a block. Each is a power of two of neighbouring groups, aligned to that size."""

    thread: Thread
    group: Group
    lanes: Value
    """Of this lane's team."""
    most_in_wave: Value
    most_in_block: Value

    def leads(self) -> Value:
        """Whether this lane's group is the first of its team."""
        in_block = self.thread.in_block.to(self.lanes.type)
        return in_block & (self.lanes - 1) < self.group.tiling.lanes

    def merged(self, state: State, merge: Merge) -> State:
        """The team's state, for the group that `leads`. The whole block must reach it."""
        return self._across_waves(self._by_shuffles(state, merge), merge)

    def _by_shuffles(self, state: State, merge: Merge) -> State:
        def exchange(mine: State, distance: int) -> State:
            both = merge(mine, [self.thread.wave.shuffle_xor(part, distance) for part in mine])
            return [select(self.lanes > distance, *pair) for pair in zip(both, mine, strict=True)]

        distance = self.group.tiling.lanes
        while distance < SHUFFLE_REACH:
            state = cond(self.most_in_wave > distance, partial(exchange, state, distance), state)
            distance *= 2
        return state

    def _across_waves(self, state: State, merge: Merge) -> State:
        thread, lanes = self.thread, self.group.tiling.lanes
        words = sum(len(part.elements()) for part in state) * lanes
        places = thread.block_size // SHUFFLE_REACH
        shared = thread.workgroup_array(places * words, types.element(state[0].type))

        def exchange() -> State:
            shelf, place = Shelf(shared, self.group, state), thread.in_block // SHUFFLE_REACH
            with when(thread.in_block % SHUFFLE_REACH < lanes):
                shelf.put(place, state)
            thread.barrier()
            count = (self.lanes // SHUFFLE_REACH).to_index()
            return cond(
                self.leads() & (count > 1), lambda: shelf.merged(place, count, merge), state
            )

        return cond(self.most_in_block > SHUFFLE_REACH, exchange, state)


class Team:
    """The segments of one row. Make it ahead of the walk, which then hides its loads."""

    def __init__(self, op: Teamed, segment: Segment) -> None:
        self._op, self._segment = op, segment
        self._sizes = op.segment_teams[segment.number]

    @contextmanager
    def finish(self, state: State, merge: Merge) -> Iterator[State]:
        """Runs its body on one group for each row, with the row's state. All must reach it."""
        sizes = map(self._lanes, (OWN_TEAM, LARGEST_IN_SLICE, LARGEST_IN_BLOCK))
        meeting = Meeting(self._segment.thread, self._segment, *sizes)
        state = meeting.merged(state, merge)
        with when(meeting.leads()):
            is_piece = self._segment.block.to_index() * 2 < self._op.pieces.size()
            whole = (is_piece.like(1), state)
            is_done, state = cond(is_piece, partial(self._across_grid, state, merge), whole)
            with when(is_done):
                yield state

    def _lanes(self, field: int) -> Value:
        """How many lanes a team has."""
        lane = self._segment.lane
        level = self._sizes.to(lane.type) >> field & TEAM_MASK
        return lane.like(self._segment.tiling.lanes) << level

    def _across_grid(self, state: State, merge: Merge) -> tuple[Value, State]:
        """Whether this piece is the row's last to arrive, and if so the row's state."""
        segment, pieces = self._segment, self._op.pieces
        first, count = (pieces[segment.block * 2 + field].to_index() for field in (0, 1))
        earlier_panels = segment.panel.to_index() * (pieces.size() // 2)
        shelf = Shelf(self._op.partials, segment, state)
        shelf.put(earlier_panels + segment.block.to_index(), state)
        first += earlier_panels
        slot = first * segment.tiling.lanes + segment.lane.to_index()
        is_last = arrives_last(self._op.tickets, slot, count)
        return is_last, cond(is_last, lambda: shelf.merged(first, count, merge), state)
