"""Brings the results of a row's segments together, always in the same order.

They meet by shuffles where they can, then in workgroup memory, and across blocks in the workspace.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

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
from sparsewave.compiler.ir.builder.control import choose, fold, when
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
        @fold(first + 1, first + count, initial=self.get(first))
        def state(place: Value, so_far: State) -> State:
            return merge(so_far, self.get(place))

        return state

    def _addresses(self, place: Value) -> list[Value]:
        words, lanes = sum(self._sizes), self._group.tiling.lanes
        start = place * (words * lanes) + self._group.lane.to_index()
        return [start + word * lanes for word in range(words)]


class Team:
    """The segments of one row. Make it ahead of the walk, which then hides its loads."""

    def __init__(self, op: Teamed, segment: Segment) -> None:
        self._op, self._segment = op, segment
        self._sizes = op.segment_teams[segment.number]

    @contextmanager
    def finish(self, state: State, merge: Merge) -> Iterator[State]:
        """Runs its body on one group for each row, with the row's state. All must reach it."""
        state = self._across_block(self._by_shuffles(state, merge), merge)
        with when(self._leads()):
            is_piece = self._segment.block.to_index() * 2 < self._op.pieces.size()
            whole = (is_piece.like(1), state)
            is_done, state = choose(is_piece, partial(self._across_grid, state, merge), whole)
            with when(is_done):
                yield state

    def _lanes(self, field: int = OWN_TEAM) -> Value:
        """How many lanes a team has."""
        lane = self._segment.lane
        level = self._sizes.to(lane.type) >> field & TEAM_MASK
        return lane.like(self._segment.tiling.lanes) << level

    def _leads(self) -> Value:
        """Whether this lane's group is the first of its team."""
        return self._segment.in_block & (self._lanes() - 1) < self._segment.tiling.lanes

    def _by_shuffles(self, state: State, merge: Merge) -> State:
        def exchange(mine: State, distance: int) -> State:
            wave = self._segment.thread.wave
            both = merge(mine, [wave.shuffle_xor(part, distance) for part in mine])
            return [
                select(self._lanes() > distance, *pair) for pair in zip(both, mine, strict=True)
            ]

        distance = self._segment.tiling.lanes
        while distance < SHUFFLE_REACH:
            is_needed = self._lanes(LARGEST_IN_SLICE) > distance
            state = choose(is_needed, partial(exchange, state, distance), state)
            distance *= 2
        return state

    def _across_block(self, state: State, merge: Merge) -> State:
        segment, thread = self._segment, self._segment.thread
        words = sum(len(part.elements()) for part in state) * segment.tiling.lanes
        places = thread.block_size // SHUFFLE_REACH
        shared = thread.workgroup_array(places * words, types.element(state[0].type))

        def exchange() -> State:
            shelf, place = Shelf(shared, segment, state), thread.in_block // SHUFFLE_REACH
            with when(thread.in_block % SHUFFLE_REACH < segment.tiling.lanes):
                shelf.put(place, state)
            thread.barrier()
            count = (self._lanes() // SHUFFLE_REACH).to_index()
            return choose(
                self._leads() & (count > 1), lambda: shelf.merged(place, count, merge), state
            )

        return choose(self._lanes(LARGEST_IN_BLOCK) > SHUFFLE_REACH, exchange, state)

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
        return is_last, choose(is_last, lambda: shelf.merged(first, count, merge), state)
