"""Finds a row's positions, and a position's row, in CSR's offsets."""

from dataclasses import dataclass

from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import while_loop
from sparsewave.compiler.ir.builder.values import Value, select


@dataclass(frozen=True)
class Offsets:
    """The array that says where each row starts."""

    array: Array

    def rows(self) -> Value:
        return self.array.size() - 1

    def positions(self, row: Value, rows: Value | int = 1) -> Range:
        """Returns the positions of `rows` rows, from `row` on."""
        return Range(self.array[row].to_index(), self.array[row + rows].to_index())

    def row_at(self, position: Value, rows: Value) -> Value:
        """Returns the last row that starts at or before `position`, which skips the empty ones."""

        @while_loop(lambda left: left.end - left.begin > 1, initial=Range.up_to(rows))
        def candidates(left: Range) -> Range:
            middle = (left.begin + left.end) // 2
            reached = self.array[middle].to_index() <= position
            return Range(select(reached, middle, left.begin), select(reached, left.end, middle))

        return candidates.begin
