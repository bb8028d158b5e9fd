"""Lane groups, whose lanes take neighbouring features, and the reductions across such groups."""

from collections.abc import Mapping
from functools import partial
from typing import Generic, NamedTuple

from sparsewave.bundle.formats.split_rows import PART_FIELDS
from sparsewave.bundle.formats.tiling import SHUFFLE_REACH, Tiling
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import (
    Carry,
    Combine,
    cond,
    flatten,
    for_loop,
    map_values,
    select_all,
    unflatten,
    when,
)
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.values import Value, constant, minimum


class LaneGroup(NamedTuple):
    """A group of `tiling.lanes` lanes, `stride` apart, as its member number `lane` sees it."""

    thread: Thread
    tiling: Tiling
    lane: Value
    stride: int = 1

    def reduce(self, values: Carry, combine: Combine[Carry]) -> Carry:
        """Combines the members' values, for all of them. The whole wave must reach it."""
        wave = self.thread.wave
        if self.stride == 1:
            return wave.reduce(values, combine, group=self.tiling.lanes)
        for step in range(self.tiling.lanes.bit_length() - 1):
            exchange = partial(wave.shuffle_xor, mask=self.stride << step)
            values = combine(values, map_values(exchange, values))
        return values

    def reduce_scatter(self, items: list[Carry], combine: Combine[Carry]) -> list[Carry]:
        """Combines each of `items` over the members, and deals the results to them in turn.

        A lane keeps half of its items and trades the other half, so n results take n - 1 shuffles
        until one is left, where `reduce` would take n at every distance.
        """
        for distance in (1 << step for step in range(self.tiling.lanes.bit_length() - 1)):
            kept = traded = items
            if len(items) > 1:
                kept, traded = self._halved(items, distance), self._halved(items, distance, 1)
            exchange = partial(self.thread.wave.shuffle_xor, mask=self.stride * distance)
            items = list(map(combine, kept, map_values(exchange, traded)))
        return items

    def dealt(self, items: list[Carry]) -> list[Carry]:
        """Deals `items`, which every member has, as `reduce_scatter` deals its results.

        Their number is a power of two. If there are more members than items, some get the same.
        """
        for step in range(min(self.tiling.lanes, len(items)).bit_length() - 1):
            items = self._halved(items, 1 << step)
        return items

    def _halved(self, items: list[Carry], distance: int, side: int = 0) -> list[Carry]:
        """Returns this lane's item of each pair, or on side 1 that of the lane `distance` away."""
        is_second = (self.lane & distance) != 0
        pairs = zip(items[1 - side :: 2], items[side::2], strict=True)
        return [select_all(is_second, *pair) for pair in pairs]


class ScratchBuffer(Generic[Carry]):
    """Numbered places in an array of integer words, each for one lane group's partial result."""

    def __init__(self, array: Array, group: LaneGroup, model: Carry) -> None:
        self._array, self._group, self._model = array, group, model

    @staticmethod
    def in_workgroup(group: LaneGroup, places: int, model: Carry) -> "ScratchBuffer[Carry]":
        scalars = flatten(model)
        word = types.integer(max(types.bits(scalar.type) for scalar in scalars))
        array = group.thread.workgroup_array(places * len(scalars) * group.tiling.lanes, word)
        return ScratchBuffer(array, group, model)

    def put(self, place: Value, state: Carry) -> None:
        for address, scalar in zip(self._addresses(place), flatten(state), strict=True):
            self._array[address] = scalar.bitcast(types.integer(types.bits(scalar.type)))

    def get(self, place: Value) -> Carry:
        pairs = zip(self._addresses(place), flatten(self._model), strict=True)
        return unflatten(
            self._model,
            [
                self._array[address].to(types.integer(types.bits(like.type))).bitcast(like.type)
                for address, like in pairs
            ],
        )

    def combined(
        self, first: Value, count: Value, combine: Combine[Carry], batch: int = 1
    ) -> Carry:
        """Combines `count` places in order, at least one. It loads a `batch` of them at once."""
        end = first + count

        @for_loop(first + 1, end, batch, initial=self.get(first))
        def state(place: Value, so_far: Carry) -> Carry:
            so_far = combine(so_far, self.get(place))
            for at in range(1, batch):
                further = combine(so_far, self.get(minimum(place + at, end - 1)))
                so_far = select_all(place + at < end, further, so_far)
            return so_far

        return state

    def _addresses(self, place: Value) -> list[Value]:
        words, lanes = len(flatten(self._model)), self._group.tiling.lanes
        start = place.to_index() * (words * lanes) + self._group.lane.to_index()
        return [start + word * lanes for word in range(words)]


class Span(NamedTuple):
    """The lane groups of a block that share one row: an aligned power of two of neighbours."""

    group: LaneGroup
    lanes: Value
    most_in_wave: Value
    """The lanes of the wave's largest span."""
    most_in_block: Value

    def leads(self) -> Value:
        """Returns whether this lane's group is the first of its span."""
        in_block = self.group.thread.in_block.to(self.lanes.type)
        return in_block & (self.lanes - 1) < self.group.tiling.lanes

    def reduce(self, state: Carry, combine: Combine[Carry]) -> Carry:
        """Returns the span's result to the group that leads. The whole block must reach it."""
        return self._across_waves(self.by_shuffles(state, combine), combine)

    def by_shuffles(self, state: Carry, combine: Combine[Carry]) -> Carry:
        """Does all of `reduce` for a span within shuffles' reach. The whole wave must reach it."""

        def exchange(mine: Carry, distance: int) -> Carry:
            theirs = map_values(partial(self.group.thread.wave.shuffle_xor, mask=distance), mine)
            return select_all(self.lanes > distance, combine(mine, theirs), mine)

        distance = self.group.tiling.lanes
        while distance < SHUFFLE_REACH:
            state = cond(self.most_in_wave > distance, partial(exchange, state, distance), state)
            distance *= 2
        return state

    def _across_waves(self, state: Carry, combine: Combine[Carry]) -> Carry:
        thread = self.group.thread
        buffer = ScratchBuffer.in_workgroup(self.group, thread.block_size // SHUFFLE_REACH, state)

        def exchange() -> Carry:
            place = thread.in_block // SHUFFLE_REACH
            with when(thread.in_block % SHUFFLE_REACH < self.group.tiling.lanes):
                buffer.put(place, state)
            thread.barrier()
            count = (self.lanes // SHUFFLE_REACH).to_index()
            must_combine = self.leads() & (count > 1)
            return cond(must_combine, lambda: buffer.combined(place, count, combine), state)

        return cond(self.most_in_block > SHUFFLE_REACH, exchange, state)


def arrives_last(counters: Array, place: Value, arrivals: Value) -> Value:
    """Counts an arrival at `counters[place]`, and returns whether it was the last of `arrivals`.

    The last thread sees all that the others stored beforehand, and leaves the counter at zero for
    the next launch. Nobody waits, so the order in which blocks run does not matter.
    """
    earlier = counters.atomic_add(place, constant(1, counters.element))
    is_last = (earlier + 1) == arrivals.to(counters.element)
    with when(is_last):
        counters.reset_counter(place)
    return is_last


def combined_by_last(
    storage: Mapping[str, Array],
    group: LaneGroup,
    part: Value,
    panel: Value,
    state: Carry,
    combine: Combine[Carry],
    batch: int = 1,
) -> tuple[Value, Carry]:
    """Returns whether this part is its row's last to arrive, and if so the row's state.

    `storage` has the arrays of `bundle.formats.split_rows`, with a counter for each lane.
    """
    parts = storage["split_rows"]
    first, count = (parts[part * PART_FIELDS + at].to_index() for at in range(PART_FIELDS))
    earlier_panels = panel.to_index() * (parts.size() // PART_FIELDS)
    partials = ScratchBuffer(storage["partials"], group, state)
    partials.put(earlier_panels + part.to_index(), state)
    first += earlier_panels
    counter = first * group.tiling.lanes + group.lane.to_index()
    is_last = arrives_last(storage["counters"], counter, count)
    return is_last, cond(is_last, lambda: partials.combined(first, count, combine, batch), state)
