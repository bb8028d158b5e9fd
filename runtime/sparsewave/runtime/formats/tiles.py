"""Packs a structure into the tiles of `sparsewave.bundle.formats.tiles`."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from sparsewave.bundle.formats.tiles import HEADER_FIELDS, TileKernel, load_width
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.plan import Packing
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.formats.schedule import Settings, settings_of
from sparsewave.runtime.formats.split_rows import RowParts
from sparsewave.runtime.formats.structure import Structure

_COUNT_SLOTS = Routine("count_slots", offsets="I[:]", counts="i64[:]")
_MARK_TILES = Routine(
    "mark_tiles", starts="i64[:]", slots="index", capacity="index", ends="I[:]", counts="I[:]"
)
_HEAD_TILES = Routine(
    "head_tiles",
    "offsets columns part_rows split_rows ends numbers tiles: I[:]",
    capacity="index",
    is_far="i32[:]",
)
_FILL_TILES = Routine(
    "fill_tiles",
    "offsets columns split_rows tiles order: I[:]",
    "threads depth log_width: index",
    starts="i64[:]",
    marks="i32[:]",
    slot_columns="C[:]",
)

_MOST_SLOTS = 4096
"""In a tile. Each may end a row, whose total takes up to 8 bytes of LDS."""


@dataclass(frozen=True)
class TileFormat:
    kernel: TileKernel
    name: ClassVar[str] = "tiles"

    @property
    def in_flight(self) -> int:
        return self.kernel.depth

    def settings(self) -> Settings:
        return settings_of(self.kernel)

    def in_blocks_of(self, threads: int) -> "TileFormat":
        depth = self.kernel.depth
        while threads * depth > _MOST_SLOTS:
            depth //= 2
        return TileFormat(TileKernel(threads, depth))

    def slot_count(self, structure: Structure) -> int:
        return self._cut(structure).total * self.kernel.slots

    def pack(self, structure: Structure, columns: DeviceArray) -> Packing:
        setup = structure.setup
        index = structure.index
        kernel = self.kernel
        cut = self._cut(structure)
        tiles, is_far = setup.empty(cut.total * HEADER_FIELDS, index), setup.zeros(1, "i32")
        known = {"offsets": structure.offsets, "columns": columns, "tiles": tiles}
        known |= cut._asdict() | cut.parts._asdict()
        setup.run(_HEAD_TILES, **known, capacity=kernel.slots, is_far=is_far)

        is_near, slots = setup.read(is_far) == [0], cut.total * kernel.slots
        arrays = {
            "tiles": tiles,
            "marks": setup.empty(cut.total * kernel.block_size, "i32"),
            "slot_columns": setup.empty(slots, "i16" if is_near else index),
            "split_rows": cut.parts.split_rows,
        }
        order, log_width = setup.empty(slots, index), load_width(kernel.depth).bit_length() - 1
        shape = {"threads": kernel.block_size, "depth": kernel.depth, "log_width": log_width}
        setup.run(_FILL_TILES, **known | arrays, **shape, order=order)
        return Packing(arrays, order, cut.parts.total, is_compact=is_near)

    def _cut(self, structure: Structure) -> "_TileRows":
        return structure.analysis(self, lambda: _TileRows.of(structure, self.kernel.slots))


class _TileRows(NamedTuple):
    """Which rows each tile takes. The parts' tiles come first."""

    parts: RowParts
    starts: DeviceArray
    """For each row, the slots that the rows before it take."""
    numbers: DeviceArray
    """For each row, the tiles of whole rows that start before it."""
    ends: DeviceArray
    """For each row that starts a tile, the row after the tile's last."""
    total: int

    @staticmethod
    def of(structure: Structure, capacity: int) -> "_TileRows":
        setup, index, rows = structure.setup, structure.index, structure.shape[0]
        starts = setup.counts(rows)
        numbers = setup.counts(rows, index)
        ends = setup.empty(rows, index)
        setup.run(_COUNT_SLOTS, offsets=structure.offsets, counts=starts)
        setup.scan(starts)
        sizes = {"slots": structure.nnz + structure.survey.empty_rows, "capacity": capacity}
        setup.run(_MARK_TILES, starts=starts, **sizes, ends=ends, counts=numbers)
        parts = RowParts.cut(structure, capacity)
        return _TileRows(parts, starts, numbers, ends, parts.total + setup.total(numbers))
