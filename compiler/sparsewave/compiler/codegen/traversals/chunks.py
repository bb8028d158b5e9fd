"""How one lane group maps a chunk of consecutive entries, and the traversal built on that."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from sparsewave.compiler.codegen.evaluation import BoundComputation, Fetched, Scope, Slot
from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup
from sparsewave.compiler.codegen.primitives.offsets import Offsets
from sparsewave.compiler.codegen.primitives.ranges import divide
from sparsewave.compiler.codegen.traversals.traversal import ANY, Storage, TiledTraversal
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder.control import both, cond
from sparsewave.compiler.ir.builder.values import Value, ceil_div, minimum


class ChunkLoads(NamedTuple):
    shared: list[Fetched]
    """For each slot, what the whole group loads."""
    own: list[Fetched]
    """For each slot that is dealt to this lane, what it loads alone."""


class ChunkMap:
    """Evaluates a map for a chunk of slots at consecutive positions.

    Where the results have no features, the lanes share only the contractions. The slots are then
    dealt out, so that each is finished by one lane and neighbouring lanes store neighbours.
    """

    def __init__(self, computation: BoundComputation, scope: Scope, group: LaneGroup) -> None:
        self._computation, self._scope, self._group = computation, scope, group
        self._storage, flow = Storage(computation.op), computation.flow
        self._contractions, self._alone = scope.spread_contractions(), scope.bind({}, panels={})
        totals = [contraction.total.handle for contraction in self._contractions]
        self._shared = flow.under(flow.terms if computation.has_features else totals)
        self._own = flow.under(flow.terms, stop=totals)

    def fetch(self, first: Value, slots: Sequence[Slot]) -> ChunkLoads:
        """Starts the loads of the slots from position `first` on."""
        storage, lanes, lane = self._storage, self._group.tiling.lanes, self._group.lane
        shared = [
            self._scope.fetch(slot, storage.at(first + at, slot.is_present), self._shared)
            for at, slot in enumerate(slots)
        ]
        own = [
            self._alone.fetch(
                slot, storage.at(first + lane + at * lanes, slot.is_present), self._own
            )
            for at, slot in enumerate([] if self._computation.has_features else self._dealt(slots))
        ]
        return ChunkLoads(shared, own)

    def store(self, slots: Sequence[Slot], loads: ChunkLoads) -> None:
        if self._computation.has_features:
            for scope in self._scope.at_chunk(slots, loads.shared):
                self._computation.store_entry(scope)
            return
        add_up = partial(self._group.reduce_scatter, combine=operator.add)
        sums = [
            (each, add_up(self._scope.partial_sums(each, slots, loads.shared)))
            for each in self._contractions
        ]
        for at, (slot, fetched) in enumerate(zip(self._dealt(slots), loads.own, strict=True)):
            scope = self._alone.at_slot(slot, fetched)
            for each, totals in sums:
                scope = scope.bind({each.total.handle: scope.with_initial(each, totals[at])})
            self._computation.store_entry(scope, is_own=True)

    def _dealt(self, slots: Sequence[Slot]) -> list[Slot]:
        """Deals the slots, which every lane has, to the group's lanes in turn."""
        tiling, dealt = self._group.tiling, self._group.dealt(list(slots))
        gets_one = self._group.lane < tiling.chunk if tiling.lanes > tiling.chunk else None
        return [slot._replace(is_present=both(slot.is_present, gets_one)) for slot in dealt]


@dataclass(frozen=True, kw_only=True)
class Chunks(TiledTraversal):
    """A lane group maps `chunk` consecutive entries of COO, or of CSR, whose rows it searches."""

    name = "chunks"
    kinds = ("map",)

    def storage(self, op: Compute) -> Mapping[str, str]:
        return {"rows" if "rows" in op.named_storage else "offsets": ANY, "columns": ANY}

    def emit(self, op: Compute, grid: Grid) -> None:
        tiling, storage = self.tiling, Storage(op)
        computation, count = BoundComputation(op, tiling, is_tuned=True), storage["columns"].size()
        offsets = Offsets(storage["offsets"]) if "rows" not in storage else None
        rows = offsets.rows() if offsets else count
        blocks = ceil_div(count, tiling.groups_per_block * tiling.chunk)

        def row_at(position: Value, previous: Value | None) -> Value:
            if offsets is None:
                return storage["rows"][position]
            if previous is None:
                return offsets.row_at(position, rows)
            has_left = position >= offsets.positions(previous).end
            return cond(has_left, lambda: offsets.row_at(position, rows), previous)

        with grid.groups(BlockGroup, blocks * computation.panels) as block:
            number, panel = divide(block.item, computation.panels)
            group = LaneGroup(block.thread, tiling, block.member % tiling.lanes)
            first = (number * tiling.groups_per_block + block.member // tiling.lanes) * tiling.chunk
            slots: list[Slot] = []
            for at in range(tiling.chunk):
                position = minimum(first + at, count - 1)
                row = row_at(position, slots[-1].row if slots else None)
                slots.append(Slot(storage["columns"][position], first + at < count, row))
            chunk = ChunkMap(computation, computation.scope(panel, group).hoisted(), group)
            chunk.store(slots, chunk.fetch(first, slots))
