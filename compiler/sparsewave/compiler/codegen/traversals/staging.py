"""Copies what a tile's columns have in the dense operands into workgroup memory.

A thread copies some features of a *quad*, which is four neighbouring columns. The copy goes through
registers in two steps, so that the loads can start a tile ahead.
"""

from collections.abc import Sequence
from dataclasses import replace

from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.bundle.formats.windows import NARROW_PANEL, TILE, VECTOR
from sparsewave.compiler.codegen.evaluation import Fetched, Scope, Slot
from sparsewave.compiler.codegen.evaluation.dataflow import Leaf, Source
from sparsewave.compiler.codegen.evaluation.panels import Fragment, Panel
from sparsewave.compiler.codegen.evaluation.products import Products
from sparsewave.compiler.codegen.traversals.staged_rows import (
    QUAD,
    Keys,
    Messages,
    NarrowMessages,
    WideMessages,
    scalars_of,
    share_vectors,
)
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import when
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.matrices import MatrixLane
from sparsewave.compiler.ir.builder.values import Value, constant

_QUADS = TILE // QUAD
_NOTHING = Fetched(None, None)


class Staging:
    """A thread's part in the copy, and its lane's view of what the block has copied."""

    def __init__(
        self, products: Products, scope: Scope, thread: Thread, lane: MatrixLane, depth: int
    ) -> None:
        self._thread, self._lane, flow = thread, lane, scope.flow
        features = scope.panels.get(Leaf.FEATURE)
        width = features.tiling.panel if features else depth
        narrowest = min(width, depth) if products.dots else width
        lanes = min(thread.block_size // _QUADS, narrowest // 2)
        busy, dense = lanes * _QUADS, [dot.of_column for dot in products.dots]
        dense += [each.row for each in products.rows.values()]
        self._has_work = thread.in_block < busy if thread.block_size > busy else None
        if all(scope.operand_of(row.load).has_adjacent_features for row in dense):
            self._quad, member = thread.in_block // lanes % _QUADS, thread.in_block % lanes
        else:  # What is adjacent is the columns, so neighbouring threads take neighbouring quads.
            self._quad, member = thread.in_block % _QUADS, thread.in_block // _QUADS % lanes

        # Past a row's end, a clamped load meets zeros or is never stored. An infinity there would
        # give a NaN, which only a reduction repairs.
        of_dots, of_sums = (_panel(lanes, member, each, bool(features)) for each in (depth, width))
        self.keys = [Keys(dot.of_column, of_dots, thread, lane) for dot in products.dots]
        messages = NarrowMessages if width == NARROW_PANEL else WideMessages
        self.messages: dict[ir.Value, Messages] = {
            term: messages(each.row, of_sums, thread, lane) for term, each in products.rows.items()
        }
        panels: dict[Source, Panel] = {dot.of_column.axis: of_dots for dot in products.dots}
        if features and features.tiling.deep:
            first = of_sums.first + features.first - lane.part * features.tiling.vector
            panels[Leaf.FEATURE] = replace(of_sums, first=first, extent=features.extent)
        elif features:  # A row that is both a key and a message is then loaded once.
            panels[Leaf.FEATURE] = of_dots
        self._scope, self._rows = scope.bind({}, panels), [*self.keys, *self.messages.values()]
        self._of_rows = flow.under(root for each in self._rows for root in each.row.roots)
        self._scalars = {
            load: thread.workgroup_array(TILE, load.type) for load in products.column_scalars()
        }

    def columns(self, tile_columns: Array, tile: Value) -> list[Value]:
        """Loads the columns of the thread's quad, and then the one whose scalars it copies."""
        quad = tile_columns.load(tile * TILE + self._quad * QUAD, width=QUAD).elements()
        own = tile * TILE + self._thread.in_block % TILE
        return [*quad, tile_columns[own]] if self._scalars else quad

    def fetch(self, columns: Sequence[Value]) -> list[Fetched]:
        needed = [self._of_rows] * QUAD + [list(self._scalars)]
        pairs = zip(columns, needed, strict=False)
        return [self._scope.fetch(Slot(column), _NOTHING, loads) for column, loads in pairs]

    def store(
        self, columns: Sequence[Value], fetched: Sequence[Fetched], only_finite: Value | None
    ) -> None:
        """Ends the copy. Where `only_finite` holds, the messages' infinities and NaNs become 0."""
        scopes = list(map(self._scope.at_slot, map(Slot, columns), fetched))
        quads = {each: list(map(each.row.evaluate, scopes[:QUAD])) for each in self._rows}
        with when(self._has_work):
            for staged, rows in quads.items():
                staged.store(self._quad, rows)
            for staged in self.messages.values():
                with when(only_finite):
                    staged.keep_finite(self._quad)
        for load, memory in self._scalars.items():
            [scalar] = scopes[QUAD][load]
            with when(self._thread.in_block < TILE):
                memory[self._thread.in_block] = scalar

    def scalars(self) -> dict[Source, Fragment]:
        """Returns what each load of one element for a column gives in the lane's slots of a row."""
        unit, first = self._lane.unit, self._lane.part * VECTOR
        return {
            load: scalars_of(share_vectors(memory, unit, first, 0, TILE))
            for load, memory in self._scalars.items()
        }


def _panel(lanes: int, member: Value, width: int, clamps: bool) -> Panel:
    """Returns the features that one of a quad's `lanes` threads copies."""
    vector = min(width // lanes, VECTOR)
    tiling = Tiling(lanes, vector, width // (lanes * vector), chunk=1, block_size=lanes)
    return Panel(tiling, member * vector, constant(width), clamps)
