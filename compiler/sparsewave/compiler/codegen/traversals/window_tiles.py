"""A block's walk over its tiles of `bundle.formats.windows`, as one of its lanes sees it."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.bundle.formats.windows import NARROW_PANEL, TILE, VECTOR
from sparsewave.bundle.matrix_units import SIDE, MatrixUnit
from sparsewave.compiler.codegen.evaluation import Fetched, Scope, Slot
from sparsewave.compiler.codegen.evaluation.dataflow import Leaf
from sparsewave.compiler.codegen.evaluation.panels import Fragment, Panel
from sparsewave.compiler.codegen.evaluation.products import DenseRow, Products
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup
from sparsewave.compiler.codegen.traversals.staged_rows import (
    Keys,
    place,
    runs_of,
    scalars_of,
    share_vectors,
)
from sparsewave.compiler.codegen.traversals.staging import Staging
from sparsewave.compiler.codegen.traversals.window_stretches import (
    Stretch,
    Stretches,
    WindowRow,
    past,
)
from sparsewave.compiler.codegen.traversals.window_values import SlotValues
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import Carry, cond, for_loop
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.matrices import MatrixLane, Strips
from sparsewave.compiler.ir.builder.values import Value, constant, minimum, select

_PREFETCHED = 2
"""So many tiles ahead of its loads, a block prefetches the matrix's own arrays."""


class TileSlot(NamedTuple):
    """A slot, with its dot products evaluated. In padding its scope may stand for any entry."""

    scope: Scope
    is_present: Value


class _Indices(NamedTuple):
    """What a thread must know of a tile before it can start the tile's other loads."""

    columns: list[Value]
    masks: list[Value]
    value_starts: list[Value | None]


class _Ahead(NamedTuple):
    """A tile's loads, which are under way, and the next one's indices."""

    indices: _Indices
    dense: list[Fetched]
    values: list[list[Value]]
    upcoming: _Indices


_Walked = tuple[_Ahead, list[Value | None], Carry]


def shared_out(unit: MatrixUnit, width: int, block_size: int, deep: bool = True) -> Tiling:
    """Returns the tiling in which a line's lanes cover `width` elements."""
    vector = min(VECTOR, width // unit.parts)
    return Tiling(unit.parts, vector, width // (unit.parts * vector), 1, block_size, deep)


class TileWalk:
    """A lane has a share of the slots and the totals of one or two rows of each of its strips."""

    def __init__(
        self, stretches: Stretches, stretch: Stretch, thread: Thread, unit: MatrixUnit, depth: int
    ) -> None:
        strips = stretches.height // (thread.waves_per_block * SIDE)
        computation, flow = stretches.computation, stretches.computation.flow
        self._storage, self._height, self.tiles = stretches.storage, stretches.height, stretch.tiles
        self._thread, self._unit = thread, unit
        # With several strips a compute unit holds few waves, too few to hide the memory's latency.
        self._prefetches = strips > 1 and "line_starts" in self._storage
        self._loads_early = computation.tiling.panel == NARROW_PANEL
        """Whether a lane has the registers to load the next tile while it holds this one."""
        self._lane = lane = MatrixLane(unit, thread.wave, strips)
        self.group = LaneGroup(thread, computation.tiling, lane.part, unit.part_stride)
        self.products = products = Products(flow)
        self._may_speculate = flow.is_speculatable(flow.terms)
        self._values = SlotValues(self._storage, lane) if "slot_values" in self._storage else None

        scope = computation.scope(stretch.panel, self.group)
        first_row = thread.wave_in_block * (strips * SIDE)
        self.rows = [stretches.row(stretch, scope, first_row + at) for at in lane.rows]
        self.staging = Staging(products, scope, thread, lane, depth)
        self._queries = [self._own_rows(dot.of_row, depth) for dot in products.dots]
        # Where an operand takes twice a share's registers, several are made for each tile anew.
        is_kept = len(products.dots) == 1 or not unit.holds_whole_rows
        self._kept_operands = self._left_operands() if is_kept else None

    def by_tiles(
        self,
        visit: Callable[[list[list[TileSlot]], Carry], Carry],
        initial: Carry,
        first: Value,
        only_finite: Value | None = None,
    ) -> Carry:
        """Folds `visit` over the tiles from `first` on, with the lane's slots row by row.

        Meanwhile `staging` holds the tile's dense rows, less what `only_finite` takes out.
        """
        first, end = (each.to(types.integer(32)) for each in (first, self.tiles.end))
        positions = [row.first_position for row in self.rows]

        def start(tile: Value, indices: _Indices) -> _Ahead:
            upcoming = self._indices(minimum(tile + 1, end - 1))
            dense = self.staging.fetch(indices.columns)
            self._prefetch(tile, indices, _PREFETCHED)
            return _Ahead(indices, dense, self._value_shares(tile, indices), upcoming)

        def after(tile: Value, loads: _Ahead) -> _Ahead:
            return cond(tile + 1 < end, partial(start, tile + 1, loads.upcoming), loads)

        head = self._indices(first)
        for distance in range(1, _PREFETCHED):
            self._prefetch(first, head, distance)

        @for_loop(first, end, initial=(start(first, head), positions, initial))
        def walked(tile: Value, carried: _Walked[Carry]) -> _Walked[Carry]:
            loads, positions, state = carried
            early, masks = after(tile, loads) if self._loads_early else None, loads.indices.masks
            self._thread.barrier()
            self.staging.store(loads.indices.columns, loads.dense, only_finite)
            self._thread.barrier()
            values = list(map(self._unpacked, loads.values, masks))
            ahead = early or after(tile, loads)
            state = visit(list(self._slots(tile.to_index(), masks, values, positions)), state)
            return ahead, list(map(past, positions, masks)), state

        return walked[-1]

    def by_entries(
        self, row: WindowRow, visit: Callable[[Scope, Carry], Carry], initial: Carry
    ) -> Carry:
        """Folds `visit` over a row's entries in these tiles, with no help from any other lane."""
        storage, (first, end) = self._storage, self.tiles
        # Without their axes among the panels, a lane takes whole dot products by itself.
        scope = row.scope.bind({}, {Leaf.FEATURE: row.scope.panels[Leaf.FEATURE]})

        @for_loop(first * TILE, end * TILE, initial=(row.first_position, initial))
        def walked(at: Value, carried: tuple[Value | None, Carry]) -> tuple[Value | None, Carry]:
            position, state = carried
            line, slot = at // TILE * self._height + row.in_window, at % TILE
            mask = storage["tile_masks"][line]
            bit = mask >> slot.to(mask.type) & 1

            def visited() -> Carry:
                value = self._values.entry(line, mask, slot) if self._values else None
                stored = self._stored(position, value)
                return visit(scope.at_slot(Slot(storage["tile_columns"][at]), stored), state)

            return past(position, bit), cond(bit != 0, visited, state)

        return walked[-1]

    def _own_rows(self, dense: DenseRow, depth: int) -> list[Fragment]:
        tiling = shared_out(self._unit, depth, self._thread.block_size)
        panels = {dense.axis: Panel(tiling, self._lane.part * VECTOR, constant(depth))}
        return [dense.evaluate(row.scope.bind({}, panels)) for row in self.rows]

    def _left_operands(self) -> list[list[Strips]]:
        return [list(map(self._lane.left, runs_of(self._unit, rows))) for rows in self._queries]

    def _lines(self, tile: Value) -> list[Value]:
        return [tile.to_index() * self._height + row.in_window for row in self.rows]

    def _indices(self, tile: Value) -> _Indices:
        lines, values = self._lines(tile), self._values
        return _Indices(
            self.staging.columns(self._storage["tile_columns"], tile.to_index()),
            [self._storage["tile_masks"][line] for line in lines],
            [values.start(line) if values else None for line in lines],
        )

    def _prefetch(self, tile: Value, indices: _Indices, distance: int) -> None:
        """Prefetches the values `distance` tiles on, and the indices of the tile after that."""
        if not (self._prefetches and self._values):
            return
        thread, height, later = self._thread, self._height, distance + 1
        column = tile.to_index() * TILE + thread.in_block % TILE
        self._storage["tile_columns"].prefetch(column + later * TILE)
        line = tile.to_index() * height + thread.in_block * height // thread.block_size
        for name in ("tile_masks", "line_starts"):
            self._storage[name].prefetch(line + later * height)
        for start in self.group.dealt([each for each in indices.value_starts if each is not None]):
            self._values.prefetch(start, distance * height)

    def _value_shares(self, tile: Value, indices: _Indices) -> list[list[Value]]:
        lines = zip(self._lines(tile), indices.masks, indices.value_starts, strict=True)
        return [self._values.share(*line) if self._values else [] for line in lines]

    def _unpacked(self, share: list[Value], mask: Value) -> Fragment:
        return self._values.unpacked(share, mask) if self._values else []

    def _slots(
        self,
        tile: Value,
        masks: list[Value],
        values: list[Fragment],
        positions: Sequence[Value | None],
    ) -> Iterator[list[TileSlot]]:
        first_slot = tile * TILE + self._lane.part * VECTOR
        listed = share_vectors(self._storage["tile_columns"], self._unit, first_slot, 0, TILE)
        operands = self._kept_operands or self._left_operands()
        dots = list(map(Keys.dot_products, self.staging.keys, operands))
        columns, scalars = scalars_of(listed), self.staging.scalars()
        totals = [dot.contraction.total.handle for dot in self.products.dots]
        for at, (row, mask) in enumerate(zip(self.rows, masks, strict=True)):
            slots = []
            shares = scalars | {total: dot[at] for total, dot in zip(totals, dots, strict=True)}
            shift = (self._lane.part * VECTOR).to(mask.type)
            own, first = mask >> shift, past(positions[at], mask & (mask.like(1) << shift) - 1)
            for number, column in enumerate(columns):
                bit = 1 << place(self._unit, number)
                is_present, position = own & bit != 0, past(first, own & bit - 1)
                if position is not None:
                    # Padding borrows an entry, so that no load needs a branch.
                    position = select(is_present, position, 0)
                stored = self._stored(position, values[at][number] if self._values else None)
                slot = Slot(column, None if self._may_speculate else is_present)
                known = {value: [share[number]] for value, share in shares.items()}
                slots.append(TileSlot(row.scope.at_slot(slot, stored).bind(known), is_present))
            yield slots

    def _stored(self, position: Value | None, slot_value: Value | None) -> Fetched:
        stored = Fetched(None, None) if position is None else self._storage.at(position)
        return stored if slot_value is None else stored._replace(value=slot_value)
