"""Packs a structure into the tiles of `sparsewave.bundle.layouts.tiles`."""

from dataclasses import dataclass

import numpy as np

from sparsewave.bundle.layouts.products import NEAR_LIMIT
from sparsewave.bundle.layouts.tiles import HEADER_FIELDS, ROWS_SHIFT, TileKernel, load_width
from sparsewave.runtime.planning.packing import (
    CHUNK_SLOTS,
    Integers,
    Packing,
    Pieces,
    gathered_columns,
    in_parallel,
    rebase,
    starts_of,
)
from sparsewave.runtime.planning.plan import PADDING


def pack_tiles(offsets: Integers, columns: Integers, kernel: TileKernel) -> Packing:
    tiling = Tiling.of(offsets, kernel.slots)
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
        "pieces": tiling.pieces.table,
    }
    return Packing(arrays, order.ravel(), len(tiling.pieces), is_compact=is_near)


@dataclass(frozen=True)
class Tiling:
    """Which rows each tile takes. A piece's tile names its row, and counts none."""

    offsets: Integers
    capacity: int
    pieces: Pieces
    first_row: Integers
    rows: Integers

    @staticmethod
    def of(offsets: Integers, capacity: int) -> "Tiling":
        pieces = Pieces.cut(offsets, capacity)
        starts = starts_of(np.maximum(np.diff(offsets), 1))
        first_rows, counts = pieces.row.tolist(), [0] * len(pieces)
        row = 0
        while row < len(offsets) - 1:  # One trip a tile, since each starts where the last ended.
            fitting = int(starts.searchsorted(starts[row] + capacity, "right")) - 1 - row
            if fitting:
                first_rows.append(row)
                counts.append(fitting)
            row += fitting or 1
        return Tiling(offsets, capacity, pieces, np.array(first_rows, int), np.array(counts, int))

    def slots(self, tiles: slice) -> tuple[Integers, Integers]:
        """For each of those tiles' slots: its CSR position, and whether it ends a row."""
        first_row, rows = self.first_row[tiles], self.rows[tiles]
        positions = np.full((len(rows), self.capacity), PADDING, self.offsets.dtype)
        ends_row = np.zeros(positions.shape, bool)

        begin, end = self.pieces.begin[tiles, None], self.pieces.end[tiles, None]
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
    """`range(begin, begin + length)` for each pair, end to end."""
    starts = starts_of(lengths)
    return np.asarray(np.arange(starts[-1]) + np.repeat(begins - starts[:-1], lengths))


def _marks(ends_row: Integers) -> Integers:
    """From flags by tile, thread and slot."""
    bits = ends_row @ (1 << np.arange(ends_row.shape[2], dtype=np.int32))
    ended = np.bitwise_count(bits).astype(np.int32)
    return np.asarray(bits | (ended.cumsum(axis=1, dtype=np.int32) - ended) << ROWS_SHIFT)


def _in_load_order(slots: Integers, kernel: TileKernel) -> Integers:
    width = load_width(kernel.depth)
    by_thread = slots.reshape(len(slots), kernel.block_size, -1, width)
    return by_thread.swapaxes(1, 2).reshape(slots.shape)
