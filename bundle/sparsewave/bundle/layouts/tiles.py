"""Tiles: a layout for SpMV in which every thread takes the same number of entries.

A block takes a tile: consecutive whole rows, laid end to end over `block_size * depth` slots, of
which each thread sums `depth` in a row. An empty row takes one empty slot. Where a slot lies
follows from the thread's number alone, so no load waits for a header.

tiles           For each tile: its first row, its number of rows, the column from which its
                columns count, and a 0 that makes the four one load.
marks           For each thread: a bit for each of its slots that ends a row; and from
                `ROWS_SHIFT` up, how many of the tile's rows end in earlier threads.
slot_columns    A column for each slot, and -1 for an empty one.
slot_values     A value for each slot, and 0 for an empty one.

Slots are stored by tile, then by load, then by thread, with `load_width` slots to a load.
"""

from dataclasses import asdict, dataclass

from sparsewave.bundle.chips import Target
from sparsewave.bundle.layouts import products
from sparsewave.bundle.request import Operand, Request

VERSION = 1
HEADER_FIELDS = 4
ROWS_SHIFT = 16
MAX_DEPTH = ROWS_SHIFT


def load_width(depth: int) -> int:
    return min(depth, 4)


@dataclass(frozen=True)
class TileKernel:
    """The attributes of `sparsewave.tiled_spmv`."""

    block_size: int
    depth: int
    """Slots a thread: a power of two."""

    @property
    def slots(self) -> int:
        return self.block_size * self.depth

    def request(self, value: str, index: str, target: Target, x: str, is_compact: bool) -> Request:
        """A compact matrix is one whose `slot_columns` all fit in 16 bits."""
        operands = (
            *products.operands(value, index, x),
            Operand("tiles", index),
            Operand("marks", "i32"),
            Operand("slot_columns", "i16" if is_compact else index),
        )
        return Request("tiled_spmv", operands, target, asdict(self), layout_version=VERSION)
