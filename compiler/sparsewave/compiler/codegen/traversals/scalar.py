"""The code that the SELL and tiles traversals share. Both reduce scalars, a lane to a slot."""

from collections.abc import Iterator
from dataclasses import dataclass

from sparsewave.bundle.formats.split_rows import PART_FIELDS
from sparsewave.bundle.formats.tiling import ABSENT
from sparsewave.compiler.codegen.evaluation import BoundComputation, Slot, State
from sparsewave.compiler.codegen.evaluation.dataflow import Leaf
from sparsewave.compiler.codegen.primitives.lane_groups import (
    LaneGroup,
    ScratchBuffer,
    arrives_last,
)
from sparsewave.compiler.codegen.traversals.traversal import Storage, Traversal
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import cond, for_loop, when
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.values import Value, constant


@dataclass(frozen=True, kw_only=True)
class ScalarTraversal(Traversal):
    kinds = ("reduce", "softmax")

    def values_name(self, op: Compute) -> str:
        return "slot_values"

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        yield from super().objections(op, wave_size)
        if not op.total_types:
            yield "needs at least one term"
        if op.heads or any(map(op.has_features, op.outputs)):
            yield "takes no heads and no features"
        if BoundComputation.reads(op, Leaf.ENTRY):
            yield "does not know an entry's number"


def slot_at(first_column: Value, distance: Value, value: Value | None, row: Value | None) -> Slot:
    """Returns the slot whose column is `distance` past the first of its slice or tile."""
    # The distance alone would tell. But then ptxas puts off loading the value until after the
    # loads that the column leads to, and a thread waits for memory twice.
    is_present = distance != ABSENT if value is None else (distance != ABSENT) | (value != 0)
    return Slot(first_column + distance.to(first_column.type, signed=False), is_present, row)


def single_lane(computation: BoundComputation, thread: Thread) -> LaneGroup:
    return LaneGroup(thread, computation.tiling, constant(0))


def finish_part(
    computation: BoundComputation, thread: Thread, part: Value, row: Value, state: State
) -> None:
    """Stores the first lane's `state` as a partial result. The last to arrive stores the row."""
    storage, wave, reduction = Storage(computation.op), thread.wave, computation.reduction
    first, count = storage["split_rows"].load(part * PART_FIELDS, width=PART_FIELDS).elements()
    partials = ScratchBuffer(storage["partials"], single_lane(computation, thread), state)
    flag, is_leader = types.integer(32), wave.lane == 0

    def hand_in() -> Value:
        partials.put(part, state)
        return arrives_last(storage["counters"], first, count).to(flag, signed=False)

    with when(wave.broadcast(cond(is_leader, hand_in, constant(0, flag)), 0) != 0):
        begin = first.to_index()

        @for_loop(
            begin + wave.lane, begin + count.to_index(), wave.size, initial=reduction.identity()
        )
        def own_part(other: Value, so_far: State) -> State:
            return reduction.combine(so_far, partials.get(other))

        whole = wave.reduce(own_part, reduction.combine)
        with when(is_leader):
            computation.store_row(computation.scope().at_row(row), whole)
