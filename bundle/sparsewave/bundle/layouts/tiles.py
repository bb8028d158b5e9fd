"""Tiles: a layout for SpMV in which every thread takes the same number of entries.

A block takes a tile: consecutive whole rows, laid end to end over `block_size * depth` slots, of
which each thread sums `depth` in a row. An empty row takes one empty slot. Where a slot lies
follows from the thread's number alone, so no load waits for a header.

| Array | Holds |
| --- | --- |
| `tiles` | For each tile: its first row, its number of rows, the column from which its columns count, and 0 |
| `marks` | For each thread: a bit for each of its slots that ends a row, and from `ROWS_SHIFT` up, how many of the tile's rows end in earlier threads |
| `slot_columns` | A column for each slot, or -1 for an empty one; in 16 bits if all fit |
| `slot_values` | A value for each slot |

Slots are stored by tile, then by load, then by thread, with `width` slots to a load.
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

    block_size: int = 256
    depth: int = 4
    """Slots a thread: a power of two."""
    stage_in: int = 0
    stage_out: int = 0
    hot: int = -1
    tie: int = 1

    @property
    def slots(self) -> int:
        return self.block_size * self.depth

    def request(self, value: str, index: str, column: str, target: Target, x: str = "x") -> Request:
        operands = (
            *products.operands(value, index, x),
            Operand("tiles", index),
            Operand("marks", "i32"),
            Operand("slot_columns", column),
        )
        return Request("tiled_spmv", operands, target, asdict(self), layout_version=VERSION)
