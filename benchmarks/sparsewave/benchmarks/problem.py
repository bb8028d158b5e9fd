"""An operation on a matrix: its operands, and what must come out. No device is involved."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from sparsewave.benchmarks.suite import Matrix
from sparsewave.runtime.samples import Dense, Sample
from sparsewave.tools.running.operations import Operation


@dataclass(frozen=True)
class Problem(Sample):
    matrix: Matrix
    operation: Operation
    width: int
    inputs: Mapping[str, Dense]

    @staticmethod
    def of(matrix: Matrix, operation: Operation, width: int = 1) -> "Problem":
        csr = matrix.csr
        shapes = operation.input_shapes(csr, width)
        inputs = {name: Dense.random(name, shapes[name], csr.values.dtype) for name in shapes}
        sample = Sample.take(operation, csr, inputs, operation.scalars(width))
        return Problem(sample.checked, sample.expected, matrix, operation, width, inputs)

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
