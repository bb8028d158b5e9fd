"""A block's walk over its tiles of `bundle.formats.windows`, as one of its lanes sees it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from sparsewave.bundle.formats.windows import TILE, VECTOR
from sparsewave.bundle.matrix_units import SIDE, MatrixUnit
from sparsewave.compiler.codegen.evaluation import Fetched, Scope, Slot
from sparsewave.compiler.codegen.evaluation.dataflow import Leaf
from sparsewave.compiler.codegen.evaluation.panels import Fragment, Panel
from sparsewave.compiler.codegen.evaluation.products import DenseRow, Products
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup
from sparsewave.compiler.codegen.traversals.staging import StagedRows, place, runs_of, shared_out
from sparsewave.compiler.codegen.traversals.window_stretches import (
    Stretch,
    Stretches,
    WindowRow,
    past,
)
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import Carry, cond, for_loop
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.matrices import MatrixLane
from sparsewave.compiler.ir.builder.values import Value, constant, minimum, select


class TileSlot(NamedTuple):
    """A slot, with its dot products evaluated. In padding its scope may stand for any entry."""

    scope: Scope
    is_present: Value


class _Ahead(NamedTuple):
    """A tile's loads, which are under way, and the next one's columns."""

    columns: list[list[Value]]
    dense: list[list[Fetched]]
    masks: list[Value]
    values: list[list[Value]]
    upcoming: list[list[Value]]


_Walked = tuple[_Ahead, list[Value | None], Carry]


class TileWalk:
    """A lane has a share of the slots and the totals of one or two of the window's rows."""

    def __init__(
        self, stretches: Stretches, stretch: Stretch, thread: Thread, unit: MatrixUnit, depth: int
    ) -> None:
        computation, flow = stretches.computation, stretches.computation.flow
        self._storage, self._height, self.tiles = stretches.storage, stretches.height, stretch.tiles
        self._thread, self._unit = thread, unit
        self._lane = lane = MatrixLane(unit, thread.wave)
        self.group = LaneGroup(thread, computation.tiling, lane.part, unit.part_stride)
        self.products = products = Products(flow)
        self._may_speculate = flow.is_speculatable(flow.terms)
        scope = computation.scope(stretch.panel, self.group)
        first_row = thread.wave_in_block * SIDE
        self.rows = [stretches.row(stretch, scope, first_row + at) for at in lane.rows]

        staged = partial(StagedRows, scope=scope, thread=thread, lane=lane)
        self._keys = [staged(dot.of_column, depth) for dot in products.dots]
        self._queries = [self._own_rows(dot.of_row, depth) for dot in products.dots]
        # An operand may take twice a share's registers, so several are made for each tile anew.
        self._kept_operands = self._left_operands() if len(products.dots) == 1 else None
        width = computation.tiling.panel
        self.messages = {term: staged(each.row, width) for term, each in products.rows.items()}
        self._staged = [*self._keys, *self.messages.values()]

    def by_tiles(
        self,
        visit: Callable[[list[list[TileSlot]], Carry], Carry],
        initial: Carry,
        first: Value,
        only_finite: Value | None = None,
    ) -> Carry:
        """Folds `visit` over the tiles from `first` on, with the lane's slots row by row.

        Meanwhile `messages` holds the tile's dense rows, less what `only_finite` takes out.
        """
        end, positions = self.tiles.end, [row.first_position for row in self.rows]
        ahead = self._start(first, self._columns(first))

        @for_loop(first, end, initial=(ahead, positions, initial))
        def walked(tile: Value, carried: _Walked[Carry]) -> _Walked[Carry]:
            loads, positions, state = carried
            self._thread.barrier()
            for rows, columns, fetched in zip(
                self._staged, loads.columns, loads.dense, strict=True
            ):
                rows.store(columns, fetched, None if rows in self._keys else only_finite)
            self._thread.barrier()
            ahead = cond(tile + 1 < end, partial(self._start, tile + 1, loads.upcoming), loads)
            state = visit(list(self._slots(tile, loads, positions)), state)
            return ahead, list(map(past, positions, loads.masks)), state

        return walked[-1]

    def by_entries(
        self, row: WindowRow, visit: Callable[[Scope, Carry], Carry], initial: Carry
    ) -> Carry:
        """Folds `visit` over a row's entries in these tiles, with no help from any other lane."""
        storage, (first, end) = self._storage, self.tiles
        scope = row.scope.bind({}, {Leaf.FEATURE: row.scope.panels[Leaf.FEATURE]})

        @for_loop(first * TILE, end * TILE, initial=(row.first_position, initial))
        def walked(at: Value, carried: tuple[Value | None, Carry]) -> tuple[Value | None, Carry]:
            position, state = carried
            line, slot = at // TILE * self._height + row.in_window, at % TILE
            mask = storage["tile_masks"][line]
            bit = mask >> slot.to(mask.type) & 1

            def visited() -> Carry:
                padded = storage.get("slot_values")
                stored = self._stored(position, padded[line * TILE + slot] if padded else None)
                return visit(scope.at_slot(Slot(storage["tile_columns"][at]), stored), state)

            return past(position, bit), cond(bit != 0, visited, state)

        return walked[-1]

    def _own_rows(self, dense: DenseRow, depth: int) -> list[Fragment]:
        tiling = shared_out(self._unit, depth, self._thread.block_size)
        panels = {dense.axis: Panel(tiling, self._lane.part * VECTOR, constant(depth))}
        return [dense.evaluate(row.scope.bind({}, panels)) for row in self.rows]

    def _left_operands(self) -> list[list[Value]]:
        return [list(map(self._lane.left, runs_of(self._unit, rows))) for rows in self._queries]

    def _columns(self, tile: Value) -> list[list[Value]]:
        return [rows.columns(self._storage["tile_columns"], tile) for rows in self._staged]

    def _start(self, tile: Value, columns: list[list[Value]]) -> _Ahead:
        lines = [tile * self._height + row.in_window for row in self.rows]
        padded = self._storage.get("slot_values")
        return _Ahead(
            columns,
            list(map(StagedRows.fetch, self._staged, columns)),
            [self._storage["tile_masks"][line] for line in lines],
            [self._share(padded, line, VECTOR) if padded else [] for line in lines],
            self._columns(minimum(tile + 1, self.tiles.end - 1)),
        )

    def _share(self, array: Array, line: Value, width: int) -> list[Value]:
        """Loads the lane's share of that line of `TILE` elements, in vectors."""
        numbers = range(0, TILE // self._unit.parts, width)
        start = line * TILE + self._lane.part * VECTOR
        return [array.load(start + place(self._unit, number), width=width) for number in numbers]

    def _slots(
        self, tile: Value, loads: _Ahead, positions: Sequence[Value | None]
    ) -> Iterator[list[TileSlot]]:
        columns = _scalars(self._share(self._storage["tile_columns"], tile, VECTOR // 2))
        operands = self._kept_operands or self._left_operands()
        dots = list(map(StagedRows.dot_products, self._keys, operands))
        totals = [dot.contraction.total.handle for dot in self.products.dots]
        for at, (row, mask) in enumerate(zip(self.rows, loads.masks, strict=True)):
            values, slots = _scalars(loads.values[at]), []
            shift = (self._lane.part * VECTOR).to(mask.type)
            own, first = mask >> shift, past(positions[at], mask & (mask.like(1) << shift) - 1)
            for number, column in enumerate(columns):
                bit = 1 << place(self._unit, number)
                is_present, position = own & bit != 0, past(first, own & bit - 1)
                if position is not None:
                    # Padding borrows an entry, so that no load needs a branch.
                    position = select(is_present, position, 0)
                stored = self._stored(position, values[number] if values else None)
                slot = Slot(column, None if self._may_speculate else is_present)
                known = {total: [dot[at][number]] for total, dot in zip(totals, dots, strict=True)}
                slots.append(TileSlot(row.scope.at_slot(slot, stored).bind(known), is_present))
            yield slots

    def _stored(self, position: Value | None, padded_value: Value | None) -> Fetched:
        stored = Fetched(None, None) if position is None else self._storage.at(position)
        return stored if padded_value is None else stored._replace(value=padded_value)


def _scalars(vectors: Sequence[Value]) -> Fragment:
    return [scalar for vector in vectors for scalar in vector.elements()]
