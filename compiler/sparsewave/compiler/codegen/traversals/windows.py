"""The traversal of `bundle.formats.windows`, which runs on the matrix units.

For each tile, a wave takes its rows' dot products with the tile's columns as one matrix product.
Each lane then evaluates the rest of the terms for its own slots, whatever that is. What is left of
a term with features is a weight for each slot, and a second product sums the weighted dense rows.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from sparsewave.bundle.formats.windows import NARROW_PANEL, WIDTHS
from sparsewave.bundle.matrix_units import MATRIX_UNITS, SIDE
from sparsewave.compiler.codegen.evaluation import BoundComputation
from sparsewave.compiler.codegen.evaluation.dataflow import Dataflow
from sparsewave.compiler.codegen.evaluation.monoids import Sum
from sparsewave.compiler.codegen.evaluation.products import Products
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup
from sparsewave.compiler.codegen.traversals.traversal import (
    Traversal,
    powers_of_two,
)
from sparsewave.compiler.codegen.traversals.window_stretches import Stretches, window_storage
from sparsewave.compiler.codegen.traversals.window_sums import WindowSums
from sparsewave.compiler.codegen.traversals.window_tiles import TileSlot, TileWalk, shared_out
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import when
from sparsewave.compiler.ir.builder.launch import launch
from sparsewave.compiler.ir.builder.values import approximation
from sparsewave.compiler.ir.operations import find

_MOST_THREADS, _MOST_STRIPS = 512, 2
_NARROW_BATCH = 4
"""The parts of a split window whose totals a lane loads at once, under the narrow panel."""


@dataclass(frozen=True, kw_only=True)
class RowWindows(Traversal):
    """Each block takes a window, or a part of one, and each of its waves `strips` times 16 rows."""

    name = "row-windows"

    unit: str = ""
    panel: int = WIDTHS[0]
    depth: int = WIDTHS[0]
    packed: bool = False
    strips: int = 1

    def storage(self, op: Compute) -> Mapping[str, str]:
        return {**window_storage(op), **({"line_starts": "i32"} if self.packed else {})}

    def values_name(self, op: Compute) -> str:
        return "values" if op.kind == "map" else "slot_values"

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        yield from super().objections(op, wave_size)
        units = [name for name, unit in MATRIX_UNITS.items() if unit.wave_size == wave_size]
        if self.unit not in units:
            yield f"needs a 'unit' with waves of {wave_size}: {' or '.join(units)}"
        products = Products(Dataflow(op))
        is_narrow = self.panel == NARROW_PANEL and not products.dots
        if self.depth not in WIDTHS or not (is_narrow or self.panel in WIDTHS):
            yield f"needs a 'panel' and a 'depth' among {', '.join(map(str, WIDTHS))}"
        yield from powers_of_two(self, block_size=_MOST_THREADS, strips=_MOST_STRIPS)
        yield from products.objections()
        if op.kind == "map":
            if products.rows or any(map(op.has_features, op.outputs)):
                yield "takes no map with features"
        elif not products.rows or not any(map(op.has_features, op.outputs)):
            yield "takes no reduction without features"
        elif op.kind == "softmax" and op.term.yielded[0] in products.rows:
            yield "takes no score with features"
        elif op.kind == "reduce" and not Sum.matches(op):
            yield "takes no other monoid than the sum"
        elif any(str(type) != "f32" for type in op.total_types):
            yield "sums only in f32"
        elif any(types.bits(each.element) > 16 for each in op.outputs if op.has_features(each)):
            yield "rounds its weights, so it takes no result with features of more than 16 bits"

    def emit(self, op: Compute, grid: Grid) -> None:
        unit = MATRIX_UNITS[self.unit]
        if op.kind != "map":  # What the weights lose by this is far below their rounding.
            for exponential in find(op.handle, "math.exp"):
                exponential.attributes["fastmath"] = approximation()["fastmath"]
        has_one_panel = bool(Products(Dataflow(op)).dots) and self.panel == self.depth
        tiling = shared_out(unit, self.panel, self.block_size, deep=not has_one_panel)
        computation = BoundComputation(op, tiling, is_tuned=True)
        stretches = Stretches(computation, self.block_size // unit.wave_size * self.strips * SIDE)
        with (
            launch(stretches.count, grid.block_size, grid.wave_size, grid.name) as thread,
            when(thread.block < stretches.count),
            stretches.take(thread.block) as stretch,
        ):
            walk = TileWalk(stretches, stretch, thread, unit, self.depth)
            if op.kind == "map":
                walk.by_tiles(partial(_store_entries, computation), None, stretch.tiles.begin)
                return
            block = LaneGroup(thread, replace(tiling, lanes=self.block_size), thread.in_block)
            states = WindowSums(computation, walk).states()
            batch = _NARROW_BATCH if self.panel == NARROW_PANEL else 1
            stretches.store_rows(stretch, block, walk.rows, states, batch)


def _store_entries(computation: BoundComputation, rows: list[list[TileSlot]], _: None) -> None:
    for slot in (slot for slots in rows for slot in slots):
        with when(slot.is_present):
            computation.store_entry(slot.scope, is_own=True)
