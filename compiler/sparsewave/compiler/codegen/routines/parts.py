"""Works on the real and imaginary parts of dense vectors."""

from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.numbers import Complex, Numbers
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import Value


@routine
def copy_part(grid: Grid, source: Array, read: Value, destination: Array, written: Value) -> None:
    """destination[:, written] = source[:, read], in the destination's type."""
    with grid.threads(source.size()) as at:
        destination[at, written] = source[at, read]


@routine
def scale_complex(grid: Grid, vector: Numbers, real: Value, imaginary: Value) -> None:
    with grid.threads(vector.size()) as at:
        vector[at] *= Complex(real, imaginary)
