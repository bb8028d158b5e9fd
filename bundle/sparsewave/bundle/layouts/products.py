"""What the SpMV layouts share: the product's operands, and rows that are split.

A row too long for one unit of work, a slice or a tile, is cut into pieces that each have a unit
to themselves. These units come first, so a unit's number is also its piece's.

pieces      For each piece: its row's first piece, and how many that row has.
partials    Workspace: each piece's sum.
tickets     Workspace: at a row's first piece, how many of its pieces are done.
"""

from sparsewave.bundle.elements import accumulator_of
from sparsewave.bundle.request import Operand, scalar

PIECE_FIELDS = 2
NEAR_LIMIT = 0xFFFF
"""A distance below this fits in 16 bits, and is not taken for -1."""


def operands(value: str, index: str, x: str) -> tuple[Operand, ...]:
    """The first operands of each planned SpMV. `x` names the vector that it gathers from."""
    accumulator = accumulator_of(value)
    return (
        scalar("alpha", accumulator),
        Operand(x, value),
        scalar("beta", accumulator),
        Operand("y", value),
        Operand("slot_values", value),
        Operand("pieces", index),
        Operand("partials", accumulator),
        Operand("tickets", "i32"),
    )
