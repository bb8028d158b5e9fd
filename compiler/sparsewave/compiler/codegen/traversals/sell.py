"""The traversal of `bundle.formats.sell`: a wave takes a slice."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from sparsewave.bundle.formats import sell
from sparsewave.bundle.formats.tiling import ABSENT
from sparsewave.compiler.codegen.evaluation import BoundComputation, Fetched, State
from sparsewave.compiler.codegen.evaluation.dataflow import Leaf
from sparsewave.compiler.codegen.primitives.groups import Grid, WaveGroup
from sparsewave.compiler.codegen.traversals.scalar import ScalarTraversal, finish_part, slot_at
from sparsewave.compiler.codegen.traversals.traversal import (
    INDEX,
    SPLIT_ROWS,
    Storage,
    powers_of_two,
)
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import Combine, cond, for_loop, map_values, when
from sparsewave.compiler.ir.builder.lanes import Wave
from sparsewave.compiler.ir.builder.values import Value, constant, select


class _Header(NamedTuple):
    first_step: Value
    pattern: Value
    first_row: Value
    first_column: Value
    steps: Value
    log_lanes: Value
    is_far: Value

    @staticmethod
    def load(storage: Storage, number: Value) -> "_Header":
        fields = storage["slices"].load(number * sell.HEADER_FIELDS, width=sell.HEADER_FIELDS)
        first_step, pattern, first_row, first_column = fields.elements()
        shape = storage["shapes"][number].to(types.integer(32))
        return _Header(
            first_step.to_index(),
            pattern.to_index(),
            first_row,
            first_column,
            steps=shape & sell.STEPS_MASK,
            log_lanes=shape >> sell.LANES_SHIFT & sell.LANES_MASK,
            is_far=(shape & sell.FAR_BIT) != 0,
        )


@dataclass(frozen=True, kw_only=True)
class Sell(ScalarTraversal):
    """Each lane walks its column of a slice's slots, and loads `batch` of them at a time."""

    name = "sell"

    batch: int = 8
    shares_patterns: bool = False
    """Whether patterns are read again by other slices, and so are worth keeping in the cache."""

    def storage(self, op: Compute) -> Mapping[str, str]:
        patterns = {"near_patterns": "i16", "far_patterns": INDEX}
        return {"slices": INDEX, "shapes": "i16", **patterns, **SPLIT_ROWS}

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        yield from super().objections(op, wave_size)
        yield from powers_of_two(self, batch=32)

    def emit(self, op: Compute, grid: Grid) -> None:
        computation, storage = BoundComputation(op, is_tuned=True), Storage(op)
        reduction, parts = computation.reduction, storage["counters"].size()
        with grid.groups(WaveGroup, storage["shapes"].size()) as group:
            wave, header = group.thread.wave, _Header.load(storage, group.item)
            walk = partial(self._walk, computation, wave, header)
            walked = header.first_row.like(ABSENT), reduction.identity()
            walked = cond(header.is_far, lambda: walk(storage["far_patterns"]), walked)
            row, state = cond(~header.is_far, lambda: walk(storage["near_patterns"]), walked)
            state = _reduce_by_row(wave, state, reduction.combine, header.log_lanes)
            with when(group.item < parts):
                finish_part(computation, group.thread, group.item, header.first_row, state)
            with when((group.item >= parts) & (row != ABSENT)):
                computation.store_row(computation.scope().at_row(row), state)

    def _walk(
        self, computation: BoundComputation, wave: Wave, header: _Header, patterns: Array
    ) -> tuple[Value, State]:
        """Returns the row that this lane writes, if any, and its part of a row's state."""
        values, scope = Storage(computation.op).get("slot_values"), computation.scope()
        load_pattern = partial(patterns.load, streaming=not self.shares_patterns)

        def place(step: Value) -> Value:
            return step * wave.size + wave.lane

        def load_slot(step: Value, ahead: int) -> tuple[Value, Value | None]:
            """Returns the column and the value `ahead` of `step`, or padding past the end."""
            in_pattern = place(header.pattern + 1 + step.to_index()) + ahead * wave.size
            in_values = place(header.first_step + step.to_index()) + ahead * wave.size
            return cond(
                header.steps - step > ahead if ahead else None,
                lambda: (
                    load_pattern(in_pattern),
                    values.load(in_values, streaming=True) if values else None,
                ),
                (
                    constant(ABSENT, patterns.element),
                    constant(0, values.element) if values else None,
                ),
            )

        def written_row() -> Value:
            absolute = header.first_row + relative.to(header.first_row.type, signed=False)
            return select(relative != ABSENT, absolute, ABSENT)

        relative = load_pattern(place(header.pattern))
        if BoundComputation.reads(computation.op, Leaf.ROW):  # Only a row's first lane has it.
            leader = wave.lane.to(header.log_lanes.type) >> header.log_lanes << header.log_lanes
            row = wave.broadcast(written_row(), leader)
            scope = scope.at_row(row, row != ABSENT)
        scope = scope.hoisted()

        @for_loop(0, header.steps, self.batch, initial=computation.reduction.identity())
        def state(step: Value, so_far: State) -> State:
            # All of a batch's loads are issued before anything waits for one.
            stored = [load_slot(step, ahead) for ahead in range(self.batch)]
            slots = [slot_at(header.first_column, *each, None) for each in stored]
            fetched = list(map(scope.fetch, slots, (Fetched(value, None) for _, value in stored)))
            return computation.reduction.fold(so_far, scope.at_chunk(slots, fetched))

        return written_row(), state


def _reduce_by_row(
    wave: Wave, state: State, combine: Combine[State], log_lanes: Value, level: int = 0
) -> State:
    """Combines each row's lanes by a butterfly, which stops at the slice's lanes for a row."""
    if 1 << level == wave.size:
        return state

    def widen() -> State:
        theirs = map_values(partial(wave.exchange, group=1 << level), state)
        return _reduce_by_row(wave, combine(state, theirs), combine, log_lanes, level + 1)

    return cond(log_lanes > level, widen, state)
