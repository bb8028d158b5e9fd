"""The traversal of `bundle.formats.windows` that needs no matrix unit, and so rounds nothing.

A lane holds its features of all of a window's rows. It loads a listed column's dense rows once, and
takes them into each row that has an entry there. Padding is skipped, so it multiplies nothing.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from sparsewave.bundle.formats.tiling import WIDEST_ACCESS
from sparsewave.bundle.formats.windows import TILE
from sparsewave.compiler.codegen.evaluation import BoundComputation, Fetched, Scope, Slot, State
from sparsewave.compiler.codegen.primitives.groups import Grid, WaveGroup
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup
from sparsewave.compiler.codegen.traversals.traversal import Storage, TiledTraversal, powers_of_two
from sparsewave.compiler.codegen.traversals.window_stretches import (
    Stretch,
    Stretches,
    WindowRow,
    past,
    window_storage,
)
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, for_loop, when
from sparsewave.compiler.ir.builder.values import Value, constant, minimum

_MOST_ROWS = 16

_Walked = tuple[list[Value], list[Value | None], list[State]]


@dataclass(frozen=True, kw_only=True)
class ShortWindows(TiledTraversal):
    """Each wave takes a window, or a part of one. Its lane groups take chunks of a tile in turn."""

    name = "short-windows"

    height: int = 1

    def storage(self, op: Compute) -> Mapping[str, str]:
        return window_storage(op)

    def values_name(self, op: Compute) -> str:
        return "values" if op.kind == "map" else "slot_values"

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        yield from super().objections(op, wave_size)
        yield from powers_of_two(self, height=_MOST_ROWS)
        if wave_size * self.chunk > TILE * self.lanes:
            yield f"needs the chunks of a wave's lane groups to fit a tile of {TILE}"

    def emit(self, op: Compute, grid: Grid) -> None:
        computation = BoundComputation(op, self.tiling, is_tuned=True)
        stretches = Stretches(computation, self.height)
        with grid.groups(WaveGroup, stretches.count) as wave, stretches.take(wave.item) as stretch:
            group = LaneGroup(wave.thread, self.tiling, wave.member % self.lanes)
            groups = replace(self.tiling, lanes=grid.wave_size // self.lanes)
            peers = LaneGroup(wave.thread, groups, wave.member // self.lanes, stride=self.lanes)
            lane = computation.scope(stretch.panel, group)
            rows = [stretches.row(stretch, lane, constant(at)) for at in range(self.height)]
            states = _walk(stretches, stretch, lane, peers, rows)
            if op.kind != "map":
                combine = computation.reduction.combine
                states = [peers.reduce(state, combine) for state in states]
                with when(peers.lane == 0):
                    stretches.store_rows(stretch, group, rows, states)


def _walk(
    stretches: Stretches, stretch: Stretch, lane: Scope, peers: LaneGroup, rows: list[WindowRow]
) -> list[State]:
    """Returns each row's state for this lane's group, whose number in its wave is `peers.lane`."""
    computation, storage, chunk = stretches.computation, stretches.storage, peers.tiling.chunk
    step, own = peers.tiling.lanes * chunk, peers.lane * chunk
    begin, end = (tile * TILE for tile in stretch.tiles)
    nothing = [] if computation.op.kind == "map" else computation.reduction.identity()

    def columns_from(first: Value) -> list[Value]:
        return _adjacent(storage["tile_columns"], first + own, chunk)

    initial = columns_from(begin), [row.first_position for row in rows], [nothing] * len(rows)

    @for_loop(begin, end, step, initial=initial)
    def walked(first: Value, carried: _Walked) -> _Walked:
        columns, positions, states = carried
        line, in_tile = first // TILE * len(rows), first % TILE
        masks = _adjacent(storage["tile_masks"], line, len(rows))
        masks = [mask >> in_tile.to(mask.type) << TILE - step >> TILE - step for mask in masks]
        shared = [lane.fetch(Slot(column), Fetched(None, None)) for column in columns]
        upcoming, folded = columns_from(minimum(first + step, end - step)), []
        for at, (row, mask) in enumerate(zip(rows, masks, strict=True)):
            bits = [mask.like(1 << number) << own.to(mask.type) for number in range(chunk)]
            slots = [Slot(each, mask & bit != 0) for each, bit in zip(columns, bits, strict=True)]
            places = [past(positions[at], mask & bit - 1) for bit in bits]
            stored = _stored(storage, slots, places, (line + at) * TILE + in_tile + own)
            fetched = [a._replace(loads=b.loads) for a, b in zip(stored, shared, strict=True)]
            folded.append(_taken_in(computation, row.scope.at_chunk(slots, fetched), states[at]))
        return upcoming, list(map(past, positions, masks)), folded

    return walked[-1]


def _stored(
    storage: Storage, slots: list[Slot], positions: list[Value | None], first_slot: Value
) -> list[Fetched]:
    stored = [
        Fetched(None, None) if position is None else storage.at(position, slot.is_present)
        for position, slot in zip(positions, slots, strict=True)
    ]
    if "slot_values" not in storage:
        return stored
    values = _adjacent(storage["slot_values"], first_slot, len(slots))
    return [each._replace(value=value) for each, value in zip(stored, values, strict=True)]


def _taken_in(computation: BoundComputation, slots: list[Scope], state: State) -> State:
    """Branches around padding, where a shared dense row is not the zeros that a scope expects."""
    for slot in slots:
        if computation.op.kind == "map":
            computation.store_entry(slot)
            continue
        slot.contract()
        state = cond(slot.guard, partial(computation.reduction.fold, state, [slot.bind({})]), state)
    return state


def _adjacent(array: Array, start: Value, count: int) -> list[Value]:
    width = min(count, WIDEST_ACCESS * 8 // types.bits(array.element))
    vectors = [array.load(start + at, width=width) for at in range(0, count, width)]
    return [element for vector in vectors for element in vector.elements()]
