"""Searches in canonical CSR, whose rows have rising columns."""

from typing import NamedTuple

from sparsewave.compiler.codegen.primitives.integers import Integers
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond
from sparsewave.compiler.ir.builder.values import Value, constant


class SortedRows(NamedTuple):
    offsets: Integers
    columns: Integers

    def coordinates(self, position: Value) -> tuple[Value, Value]:
        return self.offsets.last_at_most(position), self.columns[position]

    def find(self, row: Value, column: Value) -> tuple[Value, Value]:
        """Returns the position that an entry has or would take, and whether it is stored."""
        span = self.offsets.span(row)
        at = self.columns.first_at_least(column, span)
        no = constant(0, types.integer(1))
        return at, cond(at < span.end, lambda: self.columns[at] == column, no)

    def element(self, values: Array, row: Value, column: Value) -> Value:
        """Returns the matrix's element, in the type in which it is summed."""
        at, is_stored = self.find(row, column)
        zero = constant(0, types.accumulator(values.element))
        return cond(is_stored, lambda: values.widened(at), zero)
