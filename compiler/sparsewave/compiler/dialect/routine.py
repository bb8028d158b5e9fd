"""The unstable operation through which the runtime asks for its own auxiliary kernels."""

from sparsewave.compiler.dialect.fields import OptionalString, Scalars
from sparsewave.compiler.dialect.operation import Operation


class CallRoutine(Operation):
    """Launches the kernels of a function in `codegen/routines/`, such as a prefix sum.

    `parameters` has the name of each argument, with spaces between them.
    """

    name = "sparsewave.routine"
    stable = False

    arguments = Scalars()
    routine = OptionalString()
    parameters = OptionalString()
