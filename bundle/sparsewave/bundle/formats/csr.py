"""CSR and COO: the formats that kernels read as callers have them.

| Array | One element for each | Holds |
| --- | --- | --- |
| `offsets` | row, and one more | The position at which the row starts. COO lacks it |
| `rows` | position | The entry's row. CSR lacks it |
| `columns` | position | The entry's column |
| `values` | position | The entry's value, if the computation reads it |
| `entries` | position | The entry's number, if that is not its position |
"""

from typing import NamedTuple

from sparsewave.bundle.computation import Computation
from sparsewave.bundle.operand import Operand


class MatrixTypes(NamedTuple):
    """The element types and entry numbering of a matrix: all that its kernels depend on."""

    value: str
    index: str  # type: ignore[assignment]  # It hides `tuple.index`, which nothing calls.
    is_renumbered: bool = False
    """Whether entries are numbered in another order than CSR's, as a graph's edges are."""


def entry_operands(computation: Computation, types: MatrixTypes) -> list[Operand]:
    """Returns those of `values` and `entries` that `computation` needs."""
    return [
        *[Operand("values", types.value)] * computation.uses("value"),
        *[Operand("entries", types.index)]
        * (computation.needs_entry_numbers and types.is_renumbered),
    ]


def operands(computation: Computation, types: MatrixTypes, first: str = "offsets") -> list[Operand]:
    """Returns the arrays of CSR, or those of COO if `first` is `rows`."""
    structure = (Operand(name, types.index) for name in (first, "columns"))
    return [*structure, *entry_operands(computation, types)]
