"""What `sparsewave-run` and the benchmark need to know of each operation."""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import InputError
from sparsewave.runtime import reference
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning import MAPPINGS, plan_attention, plan_sddmm, plan_spmm, plan_spmv
from sparsewave.runtime.planning.plan import Plan

_WIDEST = 2**20


class Axis(enum.IntEnum):
    """What of the matrix a dense operand's first axis runs along."""

    ROWS = 0
    COLUMNS = 1
    NONZEROS = 2

    def extent(self, matrix: Csr) -> int:
        return (*matrix.shape, matrix.nnz)[self]


class Options(NamedTuple):
    """What a user asks of a planner."""

    width: int = 1
    mapping: str = "auto"
    block_size: int | None = None


@dataclass(frozen=True)
class Operation:
    name: str
    plan: Callable[[Csr, Target, Options], Plan]
    inputs: Mapping[str, Axis]
    """The dense inputs, by the plan's names for them."""
    output: str
    output_axis: Axis
    expect: Callable[..., reference.Reference]
    """Takes the matrix, the inputs in order, and the scalars by name."""
    widths: tuple[int, ...] = ()
    """The usual ones; none if the operands are vectors."""
    row_shape: Callable[[int], tuple[int, ...]] = lambda width: (width,)
    scalars: Callable[[int], Mapping[str, float]] = lambda _: {"alpha": 1.0, "beta": 0.0}
    reads_values: bool = True

    @property
    def mappings(self) -> Sequence[str]:
        return tuple(MAPPINGS[self.name])

    def check_width(self, width: int) -> None:
        if not self.widths:
            raise InputError(f"{self.name} has vectors and takes no --width")
        if width > _WIDEST:
            raise InputError(f"{width:,} columns are too wide; --width goes up to {_WIDEST:,}")

    def input_shapes(self, matrix: Csr, width: int) -> dict[str, tuple[int, ...]]:
        return {name: self._shape(axis, matrix, width) for name, axis in self.inputs.items()}

    def output_shape(self, matrix: Csr, width: int) -> tuple[int, ...]:
        return self._shape(self.output_axis, matrix, width)

    def _shape(self, axis: Axis, matrix: Csr, width: int) -> tuple[int, ...]:
        return (axis.extent(matrix), *(() if axis is Axis.NONZEROS else self.row_shape(width)))


SPMV = Operation(
    name="spmv",
    plan=lambda csr, target, asked: plan_spmv(csr, target, asked.mapping, asked.block_size),
    inputs={"x": Axis.COLUMNS},
    output="y",
    output_axis=Axis.ROWS,
    expect=reference.product,
    row_shape=lambda _: (),
)
SPMM = Operation(
    name="spmm",
    plan=lambda csr, target, asked: plan_spmm(csr, target, *asked),
    inputs={"b": Axis.COLUMNS},
    output="c",
    output_axis=Axis.ROWS,
    expect=reference.product,
    widths=(8, 32, 128),
)
SDDMM = Operation(
    name="sddmm",
    plan=lambda csr, target, asked: plan_sddmm(csr, target, asked.width),
    inputs={"lhs": Axis.ROWS, "rhs": Axis.COLUMNS},
    output="out",
    output_axis=Axis.NONZEROS,
    expect=reference.sampled,
    widths=(64,),
)
ATTENTION = Operation(
    name="attention",
    plan=lambda csr, target, asked: plan_attention(csr, target, 1, asked.width, asked.width),
    inputs={"query": Axis.ROWS, "key": Axis.COLUMNS, "value": Axis.COLUMNS},
    output="output",
    output_axis=Axis.ROWS,
    expect=reference.attention,
    widths=(64,),
    row_shape=lambda width: (1, width),
    scalars=lambda width: {"scale": width**-0.5, "alpha": 1.0, "beta": 0.0},
    reads_values=False,
)
OPERATIONS = {operation.name: operation for operation in (SPMV, SPMM, SDDMM, ATTENTION)}
