"""The traversal of `bundle.formats.tiles`: a block takes a tile.

Each thread folds its own slots, and starts afresh after each end of a row. What it is left with
belongs to a row that ends in a later thread, and a segmented scan of the block carries it there.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from sparsewave.bundle.formats import tiles
from sparsewave.compiler.codegen.evaluation import BoundComputation, Fetched, State
from sparsewave.compiler.codegen.evaluation.monoids import Reduction
from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup, ScratchBuffer
from sparsewave.compiler.codegen.traversals.scalar import (
    ScalarTraversal,
    finish_part,
    single_lane,
    slot_at,
)
from sparsewave.compiler.codegen.traversals.traversal import (
    INDEX,
    SPLIT_ROWS,
    Storage,
    powers_of_two,
)
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import loop, map_values, select_all, when
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.values import Value, constant


@dataclass(frozen=True, kw_only=True)
class Tiles(ScalarTraversal):
    """Each thread takes `depth` consecutive slots, whatever rows they belong to."""

    name = "tiles"

    depth: int = 8

    def storage(self, op: Compute) -> Mapping[str, str]:
        columns = op.named_storage.get("slot_columns")
        is_compact = columns is not None and str(columns.type).endswith("xi16>")
        own = {"tiles": INDEX, "marks": "i32", "slot_columns": "i16" if is_compact else INDEX}
        return {**own, **SPLIT_ROWS}

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        yield from super().objections(op, wave_size)
        yield from powers_of_two(self, depth=tiles.MAX_DEPTH)

    def emit(self, op: Compute, grid: Grid) -> None:
        computation, storage = BoundComputation(op, is_tuned=True), Storage(op)
        reduction, parts = computation.reduction, storage["counters"].size()
        with grid.groups(BlockGroup, storage["tiles"].size() // tiles.HEADER_FIELDS) as block:
            thread, tile, scope = block.thread, block.item, computation.scope().hoisted()
            header = storage["tiles"].load(tile * tiles.HEADER_FIELDS, width=tiles.HEADER_FIELDS)
            first_row, row_count, first_column, _ = header.elements()
            marks = storage["marks"].load(thread.id, streaming=True)
            columns = self._own_slots(storage["slot_columns"], thread)
            stored = storage.get("slot_values")
            values: Sequence[Value | None] = (
                self._own_slots(stored, thread) if stored else [None] * self.depth
            )
            ends_row = [(marks & 1 << slot) != 0 for slot in range(self.depth)]
            ended = (ends.to(marks.type, signed=False) for ends in ends_row[:-1])
            rows = list(itertools.accumulate(ended, initial=marks >> tiles.ROWS_SHIFT))
            absolute = (first_row + row.to(first_row.type) for row in rows)
            slots = list(map(partial(slot_at, first_column), columns, values, absolute))
            fetched = list(map(scope.fetch, slots, (Fetched(value, None) for value in values)))

            identity = left_over = reduction.identity()
            states = []
            for slot, ends in zip(scope.at_chunk(slots, fetched), ends_row, strict=True):
                states.append(reduction.fold(left_over, [slot]))
                left_over = select_all(ends, identity, states[-1])
            lane = single_lane(computation, thread)
            own = _Run(left_over, marks & (1 << self.depth) - 1)
            carried, whole_tile = _scan_block(lane, reduction, own)

            # The rows pass through workgroup memory, so that neighbouring threads store neighbours.
            whole_rows = ScratchBuffer.in_workgroup(lane, self.block_size * self.depth, identity)
            for row, state, ends in zip(rows, states, ends_row, strict=True):
                with when(ends):
                    whole_rows.put(row, reduction.combine(state, carried))
                carried = select_all(ends, identity, carried)
            thread.barrier()
            with loop(thread.in_block.to(row_count.type), row_count, self.block_size) as row:
                computation.store_row(scope.at_row(first_row + row), whole_rows.get(row))
            with when((tile < parts) & (thread.wave_in_block == 0)):
                finish_part(computation, thread, tile, first_row, whole_tile)

    def _own_slots(self, array: Array, thread: Thread) -> list[Value]:
        width = tiles.load_width(self.depth)
        first = thread.block * (self.block_size * self.depth) + thread.in_block * width
        places = (first + slot * self.block_size for slot in range(0, self.depth, width))
        loads = [array.load(place, width=width, streaming=True) for place in places]
        return [element for loaded in loads for element in loaded.elements()]


class _Run(NamedTuple):
    """Consecutive slots: the state of those after the last end of a row, and whether one ends."""

    state: State
    breaks: Value


def _scan_block(lane: LaneGroup, reduction: Reduction, own: _Run) -> tuple[State, State]:
    """Returns what the earlier threads carry to this one, and what the whole block is left with."""
    thread, wave = lane.thread, lane.thread.wave
    empty = _Run(reduction.identity(), own.breaks.like(0))

    def joined(first: _Run, later: _Run) -> _Run:
        through = reduction.combine(first.state, later.state)
        return _Run(
            select_all(later.breaks != 0, later.state, through), first.breaks | later.breaks
        )

    earlier_lanes, whole_wave = empty, own
    for level in range(wave.size.bit_length() - 1):  # A butterfly, whose moves AMD's DPP can do.
        other = map_values(partial(wave.exchange, group=1 << level), whole_wave)
        is_later = (wave.lane & 1 << level) != 0
        earlier_lanes = select_all(is_later, joined(other, earlier_lanes), earlier_lanes)
        whole_wave = select_all(is_later, joined(other, whole_wave), joined(whole_wave, other))

    waves = ScratchBuffer.in_workgroup(lane, thread.waves_per_block, own)
    with when(wave.lane == 0):
        waves.put(thread.wave_in_block, whole_wave)
    thread.barrier()
    earlier_waves = whole_block = empty
    for number in range(thread.waves_per_block):
        earlier_waves = select_all(thread.wave_in_block == number, whole_block, earlier_waves)
        whole_block = joined(whole_block, waves.get(constant(number)))
    return joined(earlier_waves, earlier_lanes).state, whole_block.state
