"""Packs a structure into the tiles of `sparsewave.bundle.formats.tiles`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from sparsewave.bundle.chips import Target
from sparsewave.bundle.formats.tiles import HEADER_FIELDS, ROWS_SHIFT, TileKernel, load_width
from sparsewave.bundle.formats.tiling import NEAR_LIMIT
from sparsewave.runtime.execution.plan import PADDING, Integers, Packing
from sparsewave.runtime.formats.packing import (
    CHUNK_SLOTS,
    RowParts,
    gathered_columns,
    in_parallel,
    rebase,
    starts_of,
)
from sparsewave.runtime.formats.schedule import Settings, settings_of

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

    def slot_count(self, offsets: Integers) -> int:
        return len(TileRows.of(offsets, self.kernel.slots).rows) * self.kernel.slots

    def pack(self, offsets: Integers, columns: Integers, target: Target) -> Packing:
        return _pack(offsets, columns, self.kernel)


def _pack(offsets: Integers, columns: Integers, kernel: TileKernel) -> Packing:
    tiling = TileRows.of(offsets, kernel.slots)
    count = len(tiling.first_row)
    headers = np.zeros((count, HEADER_FIELDS), columns.dtype)
    headers[:, 0], headers[:, 1] = tiling.first_row, tiling.rows
    marks = np.empty((count, kernel.block_size), np.int32)
    order, slot_columns = (np.empty((count, kernel.slots), columns.dtype) for _ in range(2))

    def pack(tiles: slice) -> int:
        positions, ends_row = tiling.slots(tiles)
        marks[tiles] = _marks(ends_row.reshape(-1, kernel.block_size, kernel.depth))
        order[tiles] = _in_load_order(positions, kernel)
        slot_columns[tiles] = gathered_columns(columns, order[tiles])
        headers[tiles, 2], spans = rebase(slot_columns[tiles])
        return int(spans.max())

    stride = max(CHUNK_SLOTS // kernel.slots, 1)
    spans = in_parallel(pack, [slice(first, first + stride) for first in range(0, count, stride)])
    is_near = max(spans, default=0) < NEAR_LIMIT
    arrays = {
        "tiles": headers.ravel(),
        "marks": marks.ravel(),
        "slot_columns": slot_columns.ravel().astype(np.int16) if is_near else slot_columns.ravel(),
        "split_rows": tiling.parts.table,
    }
    return Packing(arrays, order.ravel(), len(tiling.parts), is_compact=is_near)


@dataclass(frozen=True)
class TileRows:
    """Which rows each tile takes. A part's tile names its row, and counts none."""

    offsets: Integers
    capacity: int
    parts: RowParts
    first_row: Integers
    rows: Integers

    @staticmethod
    def of(offsets: Integers, capacity: int) -> "TileRows":
        parts = RowParts.cut(offsets, capacity)
        starts = starts_of(np.maximum(np.diff(offsets), 1))
        first_rows, counts = parts.row.tolist(), [0] * len(parts)
        row = 0
        while row < len(offsets) - 1:  # One trip a tile, since each starts where the last ended.
            fitting = int(starts.searchsorted(starts[row] + capacity, "right")) - 1 - row
            if fitting:
                first_rows.append(row)
                counts.append(fitting)
            row += fitting or 1
        return TileRows(offsets, capacity, parts, np.array(first_rows, int), np.array(counts, int))

    def slots(self, tiles: slice) -> tuple[Integers, Integers]:
        """Returns the CSR position of each of those tiles' slots, and whether it ends a row."""
        first_row, rows = self.first_row[tiles], self.rows[tiles]
        positions = np.full((len(rows), self.capacity), PADDING, self.offsets.dtype)
        ends_row = np.zeros(positions.shape, bool)

        begin, end = self.parts.begin[tiles, None], self.parts.end[tiles, None]
        within = begin + np.arange(self.capacity)
        positions[: len(begin)] = np.where(within < end, within, PADDING)

        row = _ranges(first_row, rows)
        begin, length = self.offsets[row], self.offsets[row + 1] - self.offsets[row]
        starts = starts_of(np.maximum(length, 1))
        to_tile = np.arange(len(rows)) * self.capacity - starts[starts_of(rows)[:-1]]
        shift = np.repeat(to_tile, rows)
        positions.ravel()[_ranges(starts[:-1] + shift, length)] = _ranges(begin, length)
        ends_row.ravel()[starts[1:] - 1 + shift] = True
        return positions, ends_row


def _ranges(begins: Integers, lengths: Integers) -> Integers:
    """Returns `range(begin, begin + length)` for each pair, end to end."""
    starts = starts_of(lengths)
    return np.asarray(np.arange(starts[-1]) + np.repeat(begins - starts[:-1], lengths))


def _marks(ends_row: Integers) -> Integers:
    """Returns the format's `marks`, from flags by tile, thread and slot."""
    bits = ends_row @ (1 << np.arange(ends_row.shape[2], dtype=np.int32))
    ended = np.bitwise_count(bits).astype(np.int32)
    return np.asarray(bits | (ended.cumsum(axis=1, dtype=np.int32) - ended) << ROWS_SHIFT)


def _in_load_order(slots: Integers, kernel: TileKernel) -> Integers:
    width = load_width(kernel.depth)
    by_thread = slots.reshape(len(slots), kernel.block_size, -1, width)
    return by_thread.swapaxes(1, 2).reshape(slots.shape)
