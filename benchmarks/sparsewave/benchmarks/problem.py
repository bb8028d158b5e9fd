"""An operation on a matrix: its operands, and what must come out. No device is involved."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsewave.benchmarks.suite import SuiteMatrix
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.tuning.samples import RandomArray
from sparsewave.tools.running.operations import Axis, ToolOperation
from sparsewave.tools.running.reference import Reference

_CHECKED_PRODUCTS = 2**23
"""A problem with more multiplications than this is checked on a sample of rows with as many."""


@dataclass(frozen=True)
class Problem:
    checked: NDArray[Any]
    """The places along the output's first axis that `expected` covers, rising."""
    expected: Reference
    matrix: SuiteMatrix
    operation: ToolOperation
    width: int
    inputs: Mapping[str, RandomArray]

    @staticmethod
    def of(matrix: SuiteMatrix, operation: ToolOperation, width: int = 1) -> "Problem":
        csr = matrix.csr
        shapes = operation.input_shapes(csr, width)
        inputs = {name: RandomArray.random(name, shapes[name], csr.values.dtype) for name in shapes}
        rows = _sample_rows(csr, _CHECKED_PRODUCTS // width)
        part, positions, columns = _submatrix(csr, rows)
        places = {Axis.ROWS: rows, Axis.COLUMNS: columns, Axis.NONZEROS: positions}
        operands = (inputs[name].rows(places[axis]) for name, axis in operation.inputs.items())
        expected = operation.expect(part, *operands, **operation.scalars(width))
        return Problem(places[operation.output_axis], expected, matrix, operation, width, inputs)

    @property
    def output_shape(self) -> tuple[int, ...]:
        return self.operation.output_shape(self.matrix.csr, self.width)

    @property
    def csr_bytes(self) -> int:
        """Of the arrays that the operation reads."""
        csr = self.matrix.csr
        values = csr.values.nbytes if self.operation.reads_values else 0
        return csr.offsets.nbytes + csr.columns.nbytes + values

    @property
    def traffic_bytes(self) -> int:
        """With each input read once, and the output written once."""
        shapes = (self.output_shape, *(dense.shape for dense in self.inputs.values()))
        return self.csr_bytes + sum(map(math.prod, shapes)) * self.matrix.csr.values.itemsize

    def __str__(self) -> str:
        width = f" {self.width}" if self.operation.widths else ""
        return f"{self.operation.name}{width} {self.matrix.csr.values.dtype} {self.matrix.name}"


def _sample_rows(csr: Csr, nonzeros: int) -> NDArray[Any]:
    """Returns random rows of about that many nonzeros, both ends, and each order of length.

    Schedules treat rows by their length, and the few long ones take the most intricate path.
    """
    lengths = np.diff(csr.offsets)
    random = np.random.default_rng(nonzeros)
    chosen = random.random(len(lengths), np.float32) < nonzeros / csr.nnz
    orders = np.frexp(lengths.astype(np.float32))[1]
    one_of_order = np.zeros(orders.max() + 1, np.int64)
    one_of_order[orders] = np.arange(len(lengths))
    chosen[[0, -1, *one_of_order]] = True
    return np.flatnonzero(chosen)


def _submatrix(csr: Csr, rows: NDArray[Any]) -> tuple[Csr, NDArray[Any], NDArray[Any]]:
    """Returns those rows without their empty columns, and their positions and columns in `csr`."""
    lengths = csr.offsets[rows + 1] - csr.offsets[rows]
    offsets = np.append(0, np.cumsum(lengths)).astype(csr.offsets.dtype)
    positions = np.arange(offsets[-1]) + np.repeat(csr.offsets[rows] - offsets[:-1], lengths)
    columns = csr.columns[positions]
    is_used = np.zeros(csr.shape[1], bool)
    is_used[columns] = True
    renumbered = (np.cumsum(is_used, dtype=columns.dtype) - 1)[columns]
    used = np.flatnonzero(is_used)
    return Csr(offsets, renumbered, csr.values[positions], (len(rows), len(used))), positions, used
