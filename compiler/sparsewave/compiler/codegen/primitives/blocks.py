"""Where the entries of a BSR matrix lie. CSR is BSR with blocks of one entry."""

from typing import NamedTuple

from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder.values import Value


class Blocks(NamedTuple):
    """The shape of a block, and the order of its values.

    A row's *positions* run through its slice of each of its blocks in turn.
    """

    height: int = 1
    width: int = 1
    column_major: bool = False

    @staticmethod
    def of(op: Compute) -> "Blocks":
        height = op.bsr_size or 1
        return Blocks(height, op.bsr_width or height, op.bsr_column_major)

    @property
    def area(self) -> int:
        return self.height * self.width

    def attributes(self) -> dict[str, int | None]:
        """Returns the attributes with which a `compute` says the same."""
        if self.area == 1:
            return {}
        return {
            "bsr_size": self.height,
            "bsr_width": None if self.width == self.height else self.width,
            "bsr_column_major": self.column_major or None,
        }

    def positions(self, blocks: Range) -> Range:
        """Returns the positions of a row whose block row has those blocks."""
        return Range(blocks.begin * self.width, blocks.end * self.width)

    def entry(self, block: Value, down: Value, across: Value) -> Value:
        """Returns the number of the entry at that row and column of a block."""
        if self.column_major:
            return (block * self.width + across) * self.height + down
        return (block * self.height + down) * self.width + across

    def place(self, entry: Value) -> tuple[Value, Value, Value]:
        """Returns an entry's block, and its row and column there. It is the inverse of `entry`."""
        block, within = entry // self.area, entry % self.area
        if self.column_major:
            return block, within % self.height, within // self.height
        return block, within // self.width, within % self.width
