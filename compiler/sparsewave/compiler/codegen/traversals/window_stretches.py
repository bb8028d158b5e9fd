"""How the traversals of `bundle.formats.windows` share out the tiles, and find a window's rows."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

from sparsewave.bundle.formats.split_rows import PART_FIELDS
from sparsewave.bundle.formats.windows import TILE
from sparsewave.compiler.codegen.evaluation import BoundComputation, Scope, State
from sparsewave.compiler.codegen.evaluation.dataflow import Leaf
from sparsewave.compiler.codegen.primitives.integers import Integers
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup, combined_by_last
from sparsewave.compiler.codegen.primitives.ranges import Range, divide
from sparsewave.compiler.codegen.traversals.traversal import CSR, INDEX, SCALAR, WORKSPACE, Storage
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder.control import cond, when
from sparsewave.compiler.ir.builder.values import Value, bit_count, constant, minimum, select


def window_storage(op: Compute) -> Mapping[str, str]:
    own = dict.fromkeys(("tile_starts", "tile_columns", "part_rows", "split_rows"), INDEX)
    workspace = {} if op.kind == "map" else WORKSPACE
    return {**CSR, **own, "tile_masks": "i32", "capacity": SCALAR, **workspace}


class Stretch(NamedTuple):
    """What one block or wave takes: some consecutive tiles of a window, in one panel."""

    window: Value
    tiles: Range
    continues: Value
    """Whether the window has tiles before these."""
    panel: Value
    is_part: Value
    part: Value


class WindowRow(NamedTuple):
    scope: Scope
    in_window: Value
    exists: Value
    """The last window may stick out. Its scopes then repeat the last row, with empty masks."""
    first_position: Value | None
    """Where CSR has the row's first entry of this stretch. It is None if nothing needs that."""


class Stretches:
    """The parts and then the windows, once for each panel. Make it on the host side."""

    def __init__(self, computation: BoundComputation, height: int) -> None:
        self.computation, self.storage = computation, Storage(computation.op)
        self.height, self._parts = height, self.storage["part_rows"].size()
        self._in_a_panel = self._parts + self.storage["tile_starts"].size() - 1
        self.count = self._in_a_panel * computation.panels

    @contextmanager
    def take(self, number: Value) -> Iterator[Stretch]:
        """Runs its body for that stretch, unless that is a window which is split into parts."""
        starts, windows, split_rows = self._integers("tile_starts", "part_rows", "split_rows")
        capacity = self.computation.op.named_storage["capacity"]
        if self.computation.op.heads:  # Blocks that run together then share a head's dense rows.
            panel, part = divide(number, self._in_a_panel)
        else:  # They then share a window's values.
            part, panel = divide(number, self.computation.panels)
        is_part = part < self._parts
        window, rank = cond(
            is_part,
            lambda: (windows[part], part - split_rows[part * PART_FIELDS]),
            (part - self._parts, constant(0)),
        )
        tiles = starts.span(window)
        with when(is_part | (tiles.length() <= capacity)):
            yield Stretch(window, tiles.chunk(rank, capacity), rank > 0, panel, is_part, part)

    def row(self, stretch: Stretch, lane: Scope, in_window: Value) -> WindowRow:
        offsets, columns, tile_columns = self._integers("offsets", "columns", "tile_columns")
        wanted, rows = stretch.window * self.height + in_window, offsets.size() - 1
        row, position, op = minimum(wanted, rows - 1), None, self.computation.op
        if op.kind == "map" or "values" in self.storage or BoundComputation.reads(op, Leaf.ENTRY):
            (begin, end), column = offsets.span(row), tile_columns[stretch.tiles.begin * TILE]
            earlier = Range(begin, select(stretch.continues, end, begin))
            position = columns.first_at_least(column, earlier)
            position = position.to(offsets.element)
        return WindowRow(lane.at_row(row).hoisted(), in_window, wanted < rows, position)

    def store_rows(
        self,
        stretch: Stretch,
        holders: LaneGroup,
        rows: list[WindowRow],
        states: list[State],
        batch: int = 1,
    ) -> None:
        """Stores a lane's rows. If the window is split, the last of its parts to arrive does.

        That one loads the states of a `batch` of parts at once.
        """

        def combine(left: list[State], right: list[State]) -> list[State]:
            return list(map(self.computation.reduction.combine, left, right))

        def joined() -> tuple[Value, list[State]]:
            place = stretch.part, stretch.panel
            return combined_by_last(self.storage, holders, *place, states, combine, batch)

        is_whole, totals = cond(stretch.is_part, joined, (~stretch.is_part, states))
        for row, state in zip(rows, totals, strict=True):
            with when(is_whole & row.exists):
                self.computation.store_row(row.scope, state)

    def _integers(self, *names: str) -> list[Integers]:
        return [Integers(self.storage[name].handle) for name in names]


def past(position: Value | None, mask: Value) -> Value | None:
    """Returns the position after the entries that `mask` has bits for."""
    return None if position is None else position + bit_count(mask).to(position.type)
