"""What `sparsewave-run` and the benchmark need to know of each built-in operation."""

import enum
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.formats import planner
from sparsewave.runtime.formats.workload import Workload
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.operations import builtin
from sparsewave.runtime.operations.operation import ArrayType, SparseOperation
from sparsewave.runtime.patterns.pattern import Pattern
from sparsewave.runtime.tracing import Trace
from sparsewave.tools.running import reference

_WIDEST = 2**20


class Axis(enum.IntEnum):
    """What of the matrix a dense operand's first axis runs along."""

    ROWS = 0
    COLUMNS = 1
    NONZEROS = 2

    def extent(self, matrix: Csr) -> int:
        return (*matrix.shape, matrix.nnz)[self]


class RunOptions(NamedTuple):
    """What a user asks of the planner."""

    width: int = 1
    mapping: str = "auto"
    block_size: int | None = None


@dataclass(frozen=True)
class ToolOperation:
    """An operation, with its dense operands under the tools' names, and its float64 reference."""

    operation: SparseOperation
    inputs: Mapping[str, Axis]
    output: str
    output_axis: Axis
    expect: Callable[..., reference.Reference]
    """Takes the matrix, the inputs in order, and the scalars by name."""
    widths: tuple[int, ...] = ()
    """The usual ones; none if the operands are vectors."""
    row_shape: Callable[[int], tuple[int, ...]] = lambda width: (width,)
    reads_values: bool = True

    @property
    def name(self) -> str:
        return self.operation.name

    @property
    def mappings(self) -> Sequence[str]:
        return planner.MAPPINGS.get(self.name, ("auto",))

    def scalars(self, width: int) -> Mapping[str, float]:
        return {"scale": width**-0.5} if self.operation is builtin.attention else {}

    def check_width(self, width: int) -> None:
        if not self.widths:
            raise InputError(f"{self.name} has vectors and takes no --width")
        if width > _WIDEST:
            raise InputError(f"{width:,} columns are too wide; --width goes up to {_WIDEST:,}")

    def input_shapes(self, matrix: Csr, width: int) -> dict[str, tuple[int, ...]]:
        return {name: self._shape(axis, matrix, width) for name, axis in self.inputs.items()}

    def output_shape(self, matrix: Csr, width: int) -> tuple[int, ...]:
        return self._shape(self.output_axis, matrix, width)

    def workload(self, matrix: Csr, width: int) -> Workload:
        return self._trace(matrix, width).workloads[True]

    def plan(self, matrix: Csr, pattern: Pattern, options: RunOptions) -> Plan:
        return planner.plan(self.workload(matrix, options.width), pattern.outline, *options[1:])

    def operands(
        self, matrix: Csr, width: int, inputs: Sequence[Any], output: Any
    ) -> dict[str, Any]:
        """Returns the arrays and the scalars under the names that the plan's kernels have."""
        return self._trace(matrix, width).operands(
            [*inputs, *self.scalars(width).values()], [output]
        )

    def _trace(self, matrix: Csr, width: int) -> Trace:
        dtype, shapes = matrix.values.dtype, self.input_shapes(matrix, width).values()
        operands = [*(ArrayType(shape, dtype) for shape in shapes), *self.scalars(width).values()]
        types = MatrixTypes(element_of(dtype), element_of(matrix.columns.dtype))
        return self.operation.trace(types, (*matrix.shape, matrix.nnz), operands)

    def _shape(self, axis: Axis, matrix: Csr, width: int) -> tuple[int, ...]:
        return (axis.extent(matrix), *(() if axis is Axis.NONZEROS else self.row_shape(width)))


SPMV = ToolOperation(
    builtin.spmv, {"x": Axis.COLUMNS}, "y", Axis.ROWS, reference.product, row_shape=lambda _: ()
)
SPMM = ToolOperation(
    builtin.spmm, {"b": Axis.COLUMNS}, "c", Axis.ROWS, reference.product, (8, 32, 47, 128, 256)
)
SDDMM = ToolOperation(
    builtin.sddmm,
    {"lhs": Axis.ROWS, "rhs": Axis.COLUMNS},
    "out",
    Axis.NONZEROS,
    reference.sampled,
    (64,),
)
ATTENTION = ToolOperation(
    builtin.attention,
    {"query": Axis.ROWS, "key": Axis.COLUMNS, "value": Axis.COLUMNS},
    "output",
    Axis.ROWS,
    reference.attention,
    widths=(64,),
    row_shape=lambda width: (1, width),
    reads_values=False,
)

OPERATIONS = {each.name: each for each in (SPMV, SPMM, SDDMM, ATTENTION)}
