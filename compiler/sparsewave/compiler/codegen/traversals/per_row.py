"""The classic mappings that give each row, or each tile of its features, to a cooperative group."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import ClassVar

from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.compiler.codegen.evaluation import BoundComputation, Scope, Slot, State
from sparsewave.compiler.codegen.options import MAX_TILE_SIZE
from sparsewave.compiler.codegen.primitives.blocks import Blocks
from sparsewave.compiler.codegen.primitives.groups import (
    BlockGroup,
    CooperativeGroup,
    Grid,
    ThreadGroup,
    WaveGroup,
)
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup
from sparsewave.compiler.codegen.primitives.offsets import Offsets
from sparsewave.compiler.codegen.primitives.ranges import Range, unravel
from sparsewave.compiler.codegen.traversals.traversal import ANY, Storage, Traversal
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder.control import loop
from sparsewave.compiler.ir.builder.values import Value

_PANEL = 128
"""The features for which a wave under `wave-per-row-panel` evaluates a row's contractions once."""


class _Rows:
    """CSR, or BSR, in which a row's positions run through its slice of each block in turn."""

    def __init__(self, op: Compute) -> None:
        self._storage, self._blocks = Storage(op), Blocks.of(op)
        self._offsets = Offsets(self._storage["offsets"])
        is_map = op.kind == "map"
        self.count = self._offsets.rows() * self._blocks.height if is_map else op.outputs[0].size()

    def positions(self, row: Value) -> Range:
        if self._blocks.area == 1:
            return self._offsets.positions(row)
        return self._blocks.positions(self._offsets.positions(row // self._blocks.height))

    def slot(self, scope: Scope, row: Value, position: Value) -> Scope:
        blocks, columns = self._blocks, self._storage["columns"]
        if blocks.area == 1:
            return scope.at_slot(Slot(columns[position]), self._storage.at(position))
        block, across = position // blocks.width, position % blocks.width
        stored = self._storage.at(blocks.entry(block, row % blocks.height, across))
        return scope.at_slot(Slot(columns[block].to_index() * blocks.width + across), stored)

    def walk(
        self, computation: BoundComputation, lane: Scope, row: Value, group: CooperativeGroup
    ) -> None:
        """Evaluates the computation for a row. The members of `group` take entries in turn."""
        scope, reduction = lane.at_row(row).hoisted(), computation.reduction
        if computation.op.kind == "map":
            with group.loop(self.positions(row)) as position:
                computation.store_entry(self.slot(scope, row, position))
            return
        state = identity = reduction.identity()
        if identity:  # With no terms, the computation is its epilogue alone.

            @group.for_loop(self.positions(row), initial=identity)
            def part(position: Value, so_far: State) -> State:
                return reduction.fold(so_far, [self.slot(scope, row, position)])

            state = group.reduce(part, reduction.combine, identity)
        with group.leader():
            computation.store_row(scope, state)


@dataclass(frozen=True, kw_only=True)
class _OverRows(Traversal):
    takes_blocks = True

    def storage(self, op: Compute) -> Mapping[str, str]:
        return {"offsets": ANY, "columns": ANY}


@dataclass(frozen=True, kw_only=True)
class ThreadPerRow(_OverRows):
    """A thread walks a row, for `tile_size` neighbouring features of one head."""

    name = "thread-per-row"
    uses_waves = False
    group: ClassVar[type[CooperativeGroup]] = ThreadGroup

    tile_size: int = 1

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        yield from super().objections(op, wave_size)
        if not 1 <= self.tile_size <= MAX_TILE_SIZE:
            yield f"needs a tile size from 1 to {MAX_TILE_SIZE}, not {self.tile_size}"

    def emit(self, op: Compute, grid: Grid) -> None:
        computation = BoundComputation(op, Tiling(1, 1, self.tile_size, 1, self.block_size))
        rows, panels = _Rows(op), computation.panels
        is_whole = not (computation.has_features or op.heads)
        with grid.groups(self.group, rows.count if is_whole else rows.count * panels) as group:
            row, panel = (
                (group.item, None) if is_whole else unravel(group.item, [rows.count, panels])
            )
            rows.walk(computation, computation.scope(panel, clamps=True), row, group)


class WavePerRow(ThreadPerRow):
    """A wave's lanes take a row's entries in turn, and combine their results by shuffles."""

    name = "wave-per-row"
    uses_waves = True
    group = WaveGroup


class BlockPerRow(ThreadPerRow):
    """A block's threads take a row's entries in turn, and combine them in workgroup memory."""

    name = "block-per-row"
    uses_waves = True
    group = BlockGroup


class WavePerRowPanel(_OverRows):
    """A wave walks a row one entry at a time, with its lanes across features and contractions."""

    name = "wave-per-row-panel"

    def emit(self, op: Compute, grid: Grid) -> None:
        size = grid.wave_size
        tiling = Tiling(size, 1, _PANEL // size, 1, self.block_size, deep=True)
        computation, rows = BoundComputation(op, tiling), _Rows(op)
        with grid.groups(WaveGroup, rows.count) as wave, loop(0, computation.panels) as panel:
            lane = computation.scope(panel, LaneGroup(wave.thread, tiling, wave.member))
            rows.walk(computation, lane, wave.item, ThreadGroup(wave.thread))
