"""The unstable operation that stands for a matrix instruction until a back end lowers it."""

from sparsewave.bundle.chips import Target
from sparsewave.bundle.matrix_units import ELEMENTS, MATRIX_UNITS
from sparsewave.compiler.dialect.fields import Enumeration, Scalar, ScalarResult
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.matrices import MULTIPLY


class MatrixMultiply(Operation):
    """Adds `left` times the transpose of `right` to `totals`, over the lanes of a whole wave.

    Each is a lane's fragment of a 16 x 16 matrix, in the layout of the matrix unit that it names.
    """

    name = MULTIPLY
    stable = False

    left = Scalar()
    right = Scalar()
    totals = Scalar()
    unit = Enumeration(*MATRIX_UNITS)
    result = ScalarResult()

    @property
    def element(self) -> str:
        return str(types.element(self.left.type))

    def verify(self) -> None:
        unit = MATRIX_UNITS[self.unit]
        operands = [f"vector<{unit.rows * unit.operand_run}x{element}>" for element in ELEMENTS]
        if self.left.type != self.right.type or str(self.left.type) not in operands:
            raise self.error(f"multiplies two of {' or two of '.join(operands)}")
        totals = f"vector<{unit.rows * unit.run}xf32>"
        if {str(self.totals.type), str(self.result.type)} != {totals}:
            raise self.error(f"keeps its totals in {totals}")

    def require_unit_of(self, target: Target) -> None:
        if target.matrix_unit != MATRIX_UNITS[self.unit]:
            raise self.error(f"needs the matrix unit {self.unit}, which {target} does not have")
