"""Storage access: where a format keeps a row's entries."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from sparsewave.compiler.dialect.products import BsrSpmm, CsrOperation
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import while_loop
from sparsewave.compiler.ir.builder.values import Value, select
from sparsewave.compiler.kernels.pieces.ranges import Range


class Entry(NamedTuple):
    column: Value
    value: Value
    """In the type in which it is summed."""


class RowFormat(Protocol):
    """A matrix whose rows can be walked. Each row has a range of positions."""

    def positions(self, row: Value) -> Range: ...

    def entry(self, row: Value, position: Value) -> Entry: ...


@dataclass(frozen=True)
class Offsets:
    """The array that says where each row starts."""

    array: Array

    def rows(self) -> Value:
        return self.array.size() - 1

    def positions(self, row: Value, rows: Value | int = 1) -> Range:
        """Those of `rows` rows, from `row` on."""
        return Range(self.array[row].to_index(), self.array[row + rows].to_index())

    def row_at(self, position: Value, rows: Value) -> Value:
        """The last row that starts at or before `position`, which skips the empty ones."""

        @while_loop(lambda left: left.end - left.begin > 1, initial=Range.up_to(rows))
        def candidates(left: Range) -> Range:
            middle = (left.begin + left.end) // 2
            reached = self.array[middle].to_index() <= position
            return Range(select(reached, middle, left.begin), select(reached, left.end, middle))

        return candidates.begin


@dataclass(frozen=True)
class Csr:
    offsets: Offsets
    columns: Array
    values: Array

    @staticmethod
    def of(op: CsrOperation | BsrSpmm) -> "Csr":
        return Csr(Offsets(op.offsets), op.columns, op.values)

    def positions(self, row: Value) -> Range:
        return self.offsets.positions(row)

    def column(self, position: Value) -> Value:
        return self.columns[position].to_index()

    def entry(self, row: Value, position: Value) -> Entry:
        return Entry(self.column(position), self.values.widened(position))


@dataclass(frozen=True)
class Bsr:
    """CSR over square blocks. A row's positions run through its slice of each block in turn."""

    blocks: Csr
    size: int

    def positions(self, row: Value) -> Range:
        begin, end = self.blocks.positions(row // self.size)
        return Range(begin * self.size, end * self.size)

    def entry(self, row: Value, position: Value) -> Entry:
        block, across, down = position // self.size, position % self.size, row % self.size
        value = self.blocks.values.widened((block * self.size + down) * self.size + across)
        return Entry(self.blocks.column(block) * self.size + across, value)
