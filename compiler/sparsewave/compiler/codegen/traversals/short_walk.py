"""A wave's walk over the tiles of a short window, as one of its lanes sees it.

A lane group takes a chunk of columns at a time, and shares out their dot products with all of the
window's rows. It then *deals* the slots, so that one lane finishes each dot product and evaluates
the score or the result that is made of it.
"""

import itertools
import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from sparsewave.bundle.formats.tiling import WIDEST_ACCESS
from sparsewave.bundle.formats.windows import TILE
from sparsewave.compiler.codegen.evaluation import Fetched, Scope, Slot, State
from sparsewave.compiler.codegen.evaluation.dataflow import Leaf
from sparsewave.compiler.codegen.evaluation.monoids import Softmax, exponentials
from sparsewave.compiler.codegen.evaluation.panels import Fragment
from sparsewave.compiler.codegen.evaluation.scope import Loads
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup
from sparsewave.compiler.codegen.traversals.window_stretches import (
    Stretch,
    Stretches,
    WindowRow,
    past,
)
from sparsewave.compiler.dialect.compute import Contract
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import Carry, cond, for_loop
from sparsewave.compiler.ir.builder.values import (
    Value,
    bit_count,
    bit_length,
    constant,
    maximum,
    minimum,
)

_PREFETCHED = 32
"""So many listed columns ahead of its loads, a wave prefetches the matrix's own arrays."""


class _Line(NamedTuple):
    """One row's slots in a chunk, with what has been loaded for them."""

    slots: list[Slot]
    fetched: list[Fetched]


class _Indices(NamedTuple):
    """What a lane must know of a chunk before it can start the chunk's other loads."""

    columns: list[Value]
    masks: list[Value]


class _Chunk(NamedTuple):
    """A chunk whose loads are under way, and the next one's indices."""

    indices: _Indices
    stored: list[list[Fetched]]
    dense: list[Loads]
    upcoming: _Indices
    positions: list[Value | None]
    """Where CSR has each row's entries for the next chunk."""


class _Softmax(NamedTuple):
    peak: Value
    """The largest score in the row of the lane's dealt slots."""
    total: Value
    """The sum of those slots' weights."""
    sums: list[list[Fragment]]
    """The lane's features of each row's weighted messages."""


_Walked = tuple[list[Loads], _Chunk, Carry]
_Visit = Callable[[list[_Line], list[Scope], Carry], Carry]


class ShortWalk:
    """`peers` are the same lane of each of the wave's groups, which take chunks in turn."""

    def __init__(
        self, stretches: Stretches, stretch: Stretch, lane: Scope, peers: LaneGroup
    ) -> None:
        assert lane.group is not None
        self._computation, self._storage = stretches.computation, stretches.storage
        self._height, self._tiles = stretches.height, stretch.tiles
        self._lane, self._group, self._chunk = lane, lane.group, peers.tiling.chunk
        self._step, self._own = peers.tiling.lanes * self._chunk, peers.lane * self._chunk
        self._rows = [stretches.row(stretch, lane, constant(at)) for at in range(self._height)]
        self._numbers = [[self._own + at for at in range(self._chunk)]] * self._height
        """For each row, where in the wave's step this lane's slots are."""
        self._dots = self._dealt_dots()
        if self._dots:  # The row of the slots that are dealt to this lane comes last.
            first, row = self._group.lane // self._height, self._group.lane % self._height
            self._rows.append(stretches.row(stretch, lane.bind({}, panels={}), row))
            steps = range(0, self._chunk, self._group.tiling.lanes // self._height)
            self._numbers.append([self._own + first + at for at in steps])

    def store_entries(self) -> None:
        def store(lines: list[_Line], dealt: list[Scope], _: None) -> None:
            for slot in dealt or itertools.chain(*self._scopes(lines)):
                self._computation.store_entry(slot, is_own=bool(dealt))

        self._by_chunks(store, None)

    def states(self) -> list[State]:
        """Returns each row's state, for the chunks of this lane's group."""
        reduction = self._computation.reduction
        if not (self._dots and isinstance(reduction, Softmax)):
            return self._by_chunks(self._folded, [reduction.identity()] * self._height)
        [lowest], [zero], *zeros = reduction.identity()
        step, nothing = partial(self._softmax_step, reduction), [zeros] * self._height
        peak, total, sums = self._by_chunks(step, _Softmax(lowest, zero, nothing))
        total = self._of_dealt_row().reduce(total, operator.add)
        peaks, totals = (self._gathered(each, self._height) for each in (peak, total))
        return [[[p], [t], *own] for p, t, own in zip(peaks, totals, sums, strict=True)]

    def _dealt_dots(self) -> list[Contract]:
        """Returns the dot products whose slots can be dealt: all of them, or else none.

        They must feed only a scalar score or result, and each lane's slots must lie in one row.
        """
        computation, lanes = self._computation, self._group.tiling.lanes
        flow, is_scalar = computation.flow, not computation.has_features
        score, *messages = flow.terms
        if computation.op.kind == "softmax":
            is_scalar = Leaf.FEATURE not in flow.sources(score) and not flow.contractions(messages)
        fits = (
            computation.op.kind != "reduce" and self._height <= lanes <= self._height * self._chunk
        )
        return self._rows[0].scope.spread_contractions() if is_scalar and fits else []

    def _by_chunks(self, visit: _Visit[Carry], initial: Carry) -> Carry:
        """Folds `visit` over the chunks' lines and dealt slots.

        A chunk's loads start in the trip before, each as soon as its registers are free.
        """
        begin, limit = (tile * TILE for tile in self._tiles)
        listed = bit_length(reduce(operator.or_, self._masks(limit - TILE)))
        end, step, flow = limit - TILE + listed.to_index(), self._step, self._computation.flow
        totals = [dot.total.handle for dot in self._dots]

        def dense(columns: list[Value], results: list[ir.Value]) -> list[Loads]:
            nothing = Fetched(None, None)
            return [self._lane.fetch(Slot(each), nothing, results).loads or {} for each in columns]

        def start(first: Value, indices: _Indices, positions: list[Value | None]) -> _Chunk:
            shift = (first % TILE).to(indices.masks[0].type)
            given = indices.masks if self._dots else self._masks(first)
            unused = TILE - step  # Shifting there and back keeps only the bits of this step.
            masks = [mask >> shift << unused >> unused for mask in given]
            stored = list(
                map(partial(self._stored, first), self._rows, self._numbers, masks, positions)
            )
            others = dense(indices.columns, flow.under(flow.terms, stop=totals))
            upcoming = self._indices(minimum(first + step, limit - step))
            self._prefetch(first, positions[-1], _PREFETCHED)
            after = list(map(past, positions, masks))
            return _Chunk(indices._replace(masks=masks), stored, others, upcoming, after)

        for distance in range(0, _PREFETCHED, step):
            self._prefetch(begin, self._rows[-1].first_position, distance)
        of_dots, head = partial(dense, results=flow.under(totals)), self._indices(begin)
        started = of_dots(head.columns), start(begin, head, [r.first_position for r in self._rows])

        @for_loop(begin, end, step, initial=(*started, initial))
        def walked(first: Value, carried: _Walked[Carry]) -> _Walked[Carry]:
            keys, chunk, state = carried
            goes_on = first + step < end
            lines = self._lines(chunk, [a | b for a, b in zip(keys, chunk.dense, strict=True)])
            dealt = self._dealt(lines) if self._dots else []
            if self._dots:
                keys = cond(goes_on, partial(of_dots, chunk.upcoming.columns), keys)
            state = visit(lines, dealt, state)
            next_chunk = partial(start, first + step, chunk.upcoming, chunk.positions)
            return keys, cond(goes_on, next_chunk, chunk), state

        return walked[-1]

    def _prefetch(self, first: Value, position: Value | None, distance: int) -> None:
        """No other wave reads these arrays, so without this each step would wait for memory."""
        storage, wave, step = self._storage, self._group.thread.wave, self._step
        storage["tile_columns"].prefetch(first + self._own + (distance + step))
        if "slot_values" in storage:
            own = first * self._height + wave.lane * (step * self._height) // wave.size
            storage["slot_values"].prefetch(own + distance * self._height)
        elif "values" in storage and position is not None and self._dots:
            storage["values"].prefetch(position.to_index() + self._own + distance)

    def _masks(self, first: Value) -> list[Value]:
        return _adjacent(self._storage["tile_masks"], first // TILE * self._height, self._height)

    def _indices(self, first: Value) -> _Indices:
        columns, masks = self._storage["tile_columns"], self._masks(first)
        listed = _adjacent(columns, first + self._own, self._chunk)
        if self._dots:
            line = first // TILE * self._height + self._rows[-1].in_window
            masks.append(self._storage["tile_masks"][line])
        return _Indices(listed, masks)

    def _stored(
        self,
        first: Value,
        row: WindowRow,
        numbers: list[Value],
        mask: Value,
        position: Value | None,
    ) -> list[Fetched]:
        """Loads the values and the numbers of a row's entries."""
        storage, stored = self._storage, [Fetched(None, None)] * len(numbers)
        if position is not None:
            stored = [
                storage.at(position + bit_count(mask & bit - 1).to(position.type), mask & bit != 0)
                for bit in _bits(numbers, mask)
            ]
        if "slot_values" not in storage:
            return stored
        start = (first // TILE * self._height + row.in_window) * TILE + first % TILE
        if len(numbers) == self._chunk:
            values = _adjacent(storage["slot_values"], start + numbers[0], self._chunk)
        else:
            values = [storage["slot_values"][start + number] for number in numbers]
        return [each._replace(value=value) for each, value in zip(stored, values, strict=True)]

    def _lines(self, chunk: _Chunk, dense: list[Loads]) -> list[_Line]:
        lines, columns = [], chunk.indices.columns
        for at, (numbers, mask) in enumerate(zip(self._numbers, chunk.indices.masks, strict=True)):
            stored = chunk.stored[at]
            if at < self._height:
                stored = [
                    each._replace(loads=loads) for each, loads in zip(stored, dense, strict=True)
                ]
            else:
                columns = self._group.dealt([each for each in columns for _ in range(self._height)])
            slots = [
                Slot(c, mask & bit != 0)
                for c, bit in zip(columns, _bits(numbers, mask), strict=True)
            ]
            lines.append(_Line(slots, stored))
        return lines

    def _scopes(self, lines: list[_Line]) -> Iterator[list[Scope]]:
        return (row.scope.at_chunk(*line) for row, line in zip(self._rows, lines, strict=True))

    def _dealt(self, lines: list[_Line]) -> list[Scope]:
        """Returns this lane's own slots, with their dot products evaluated."""
        scopes = list(map(self._rows[-1].scope.at_slot, *lines[-1]))
        for dot in self._dots:
            pairs = zip(self._rows[:-1], lines[:-1], strict=True)
            by_rows = [row.scope.partial_sums(dot, *line) for row, line in pairs]
            parts = [part for column in zip(*by_rows, strict=True) for part in column]
            totals = zip(scopes, self._group.reduce_scatter(parts, operator.add), strict=True)
            scopes = [s.bind({dot.total.handle: s.with_initial(dot, total)}) for s, total in totals]
        return scopes

    def _folded(self, lines: list[_Line], _: list[Scope], before: list[State]) -> list[State]:
        """Branches around padding, where a shared dense row lacks the zeros that scopes expect."""
        fold, states = self._computation.reduction.fold, []
        for slots, state in zip(self._scopes(lines), before, strict=True):
            for slot in slots:
                slot.contract()
                state = cond(slot.guard, partial(fold, state, [slot.bind({})]), state)
            states.append(state)
        return states

    def _softmax_step(
        self, softmax: Softmax, lines: list[_Line], dealt: list[Scope], before: _Softmax
    ) -> _Softmax:
        scores = [softmax.score(slot)[0] for slot in dealt]
        peak = self._of_dealt_row().reduce(reduce(maximum, scores, before.peak), maximum)
        decay, *own = exponentials([before.peak, *scores], [peak])
        # The shuffles all come first, so that the branches below can become predicates.
        weights = [w for each in own for w in self._gathered(each, self._group.tiling.lanes)]
        after = []
        for at, factor in enumerate(self._gathered(decay, self._height)):
            sums = [[part * factor for part in each] for each in before.sums[at]]
            slots = map(self._rows[at].scope.at_slot, *lines[at])
            for slot, weight in zip(slots, weights[at :: self._height], strict=True):
                sums = cond(slot.guard, partial(softmax.weighted, sums, slot, [weight]), sums)
            after.append(sums)
        return _Softmax(peak, reduce(operator.add, own, before.total * decay), after)

    def _of_dealt_row(self) -> LaneGroup:
        """Returns the group's lanes that are dealt slots of the same row as this one."""
        group, height = self._group, self._height
        tiling = replace(group.tiling, lanes=group.tiling.lanes // height)
        return LaneGroup(group.thread, tiling, group.lane // height, stride=height)

    def _gathered(self, value: Value, count: int) -> list[Value]:
        """Returns the values of the group's first lanes."""
        wave = self._group.thread.wave
        return [wave.broadcast(value, wave.lane - self._group.lane + at) for at in range(count)]


def _bits(numbers: list[Value], mask: Value) -> list[Value]:
    return [mask.like(1) << number.to(mask.type) for number in numbers]


def _adjacent(array: Array, start: Value, count: int) -> list[Value]:
    width = min(count, WIDEST_ACCESS * 8 // types.bits(array.element))
    vectors = [array.load(start + at, width=width) for at in range(0, count, width)]
    return [element for vector in vectors for element in vector.elements()]
