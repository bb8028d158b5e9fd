"""Each operation's dense operands, by the plans' names for them, and its float64 reference."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sparsewave.runtime import reference
from sparsewave.runtime.matrices.csr import Csr


class Axis(enum.IntEnum):
    """What of the matrix a dense operand's first axis runs along."""

    ROWS = 0
    COLUMNS = 1
    NONZEROS = 2

    def extent(self, matrix: Csr) -> int:
        return (*matrix.shape, matrix.nnz)[self]


@dataclass(frozen=True)
class Signature:
    name: str
    inputs: Mapping[str, Axis]
    output: str
    output_axis: Axis
    expect: Callable[..., reference.Reference]
    """Takes the matrix, the inputs in order, and the scalars by name."""


SPMV = Signature("spmv", {"x": Axis.COLUMNS}, "y", Axis.ROWS, reference.product)
SPMM = Signature("spmm", {"b": Axis.COLUMNS}, "c", Axis.ROWS, reference.product)
SDDMM = Signature(
    "sddmm", {"lhs": Axis.ROWS, "rhs": Axis.COLUMNS}, "out", Axis.NONZEROS, reference.sampled
)
ATTENTION = Signature(
    "attention",
    {"query": Axis.ROWS, "key": Axis.COLUMNS, "value": Axis.COLUMNS},
    "output",
    Axis.ROWS,
    reference.attention,
)
