"""Tiles: a format for scalar reductions in which every thread takes the same number of entries.

A block takes a tile: consecutive whole rows, laid end to end over `block_size * depth` slots, of
which each thread combines `depth` consecutive ones. An empty row takes one empty slot. Where a
slot lies follows from the thread's number alone, so no load waits for a header.

tiles           For each tile: its first row, its number of rows, the column from which its
                columns count, and a 0 that makes the four one load.
marks           For each thread: a bit for each of its slots that ends a row; and from
                `ROWS_SHIFT` up, how many of the tile's rows end in earlier threads.
slot_columns    A column for each slot, and `ABSENT` for an empty one.
slot_values     A value for each slot, and 0 for an empty one, if the computation reads values.

Slots are stored by tile, then by load, then by thread, with `load_width` slots to a load.
`split_rows` has the rows that are longer than a tile.
"""

from dataclasses import asdict, dataclass

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Computation
from sparsewave.bundle.formats import split_rows
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.bundle.operand import Operand
from sparsewave.bundle.request import Request

VERSION = 2
HEADER_FIELDS = 4
ROWS_SHIFT = 16
MAX_DEPTH = ROWS_SHIFT
TILES_IN_STRETCH = 128
"""Rows are cut into stretches of this many full tiles, which are tiled side by side. Each stretch
leaves half a tile empty on average."""


def load_width(depth: int) -> int:
    return min(depth, 4)


@dataclass(frozen=True)
class TileKernel:
    """The settings of the `tiles` traversal."""

    block_size: int
    depth: int
    """The slots of each thread, a power of two."""

    @property
    def slots(self) -> int:
        return self.block_size * self.depth

    def request(
        self, computation: Computation, types: MatrixTypes, target: Target, is_compact: bool
    ) -> Request:
        """Returns the request for `computation`. If `is_compact`, `slot_columns` fit in 16 bits."""
        storage = (
            *[Operand("slot_values", types.value)] * computation.uses("value"),
            *split_rows.operands(computation, types.index),
            Operand("tiles", types.index),
            Operand("marks", "i32"),
            Operand("slot_columns", "i16" if is_compact else types.index),
        )
        return Request.to_compute(computation, "tiles", asdict(self), storage, target, VERSION)
