"""SpMV and SpMM with complex numbers, on the kernels for real ones.

A complex matrix is two real ones on one pattern. A complex vector is read as a real matrix of two
columns, so `A x = Re(A) x + i Im(A) x` is two SpMMs, and one if A is real.
"""

import math
import numbers
from typing import Any

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls.call import DEFAULT, run
from sparsewave.runtime.calls.operands import CallArrays, real_number
from sparsewave.runtime.execution import dense, parts
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.matrices.values import complex_type
from sparsewave.runtime.operations import builtin
from sparsewave.runtime.operations.operation import SparseOperation
from sparsewave.runtime.patterns.matrix import Matrix, Parts
from sparsewave.runtime.tracing.trace import Result


def run_complex(
    A: Parts,
    operation: SparseOperation,
    arguments: tuple[Any, ...],
    choice: tuple[Any, ...],
    stream: Any,
) -> Any:
    """Does what `call.run` does, for an SpMV or SpMM whose matrix or dense operand is complex."""
    (out, given, alpha, beta), matrix = arguments, A[0]
    alpha, beta = complex_number("alpha", alpha), complex_number("beta", beta)
    arrays = CallArrays(matrix, stream, arguments)
    setup = Setup(matrix.device, matrix.pattern.kernels, arrays.stream)
    x = complex_operand(arrays, matrix, operation.parameters[0].name, given)
    operation.batch_of([x.shape], matrix.sizes)
    y = arrays.output(out, Result("out0", 0, x.shape[1:], x.dtype), beta != 0)
    x = arrays.apart(x)
    if alpha.imag:
        given, x = x, parts.allocated(setup, x.shape, x.dtype)
        dense.copy(setup.kernels, given, x, setup.stream)
        parts.scale(setup, x, alpha)
        alpha = 1
    multiply(setup, A, x, y, alpha.real, beta, choice)
    return arrays.finish(stays_on_device=False)


def multiply(
    setup: Setup,
    A: Parts,
    x: DeviceArray,
    y: DeviceArray,
    alpha: float = 1.0,
    beta: complex = 0,
    choice: tuple[Any, ...] = DEFAULT,
    spmm: SparseOperation = builtin.spmm,
) -> None:
    """Enqueues `y = alpha A x + beta y` for contiguous arrays that are apart, with no temporary."""
    X, Y = (z.as_real().reshaped((z.shape[0], 2 * math.prod(z.shape[1:]))) for z in (x, y))
    if len(A) == 2:  # y = i (alpha Im(A) x - i beta y)
        if beta:
            parts.scale(setup, y, -1j * beta)
        run(A[1], spmm, (Y, X, alpha, float(beta != 0)), choice, setup.stream)
        beta = 1j
    if beta.imag:
        parts.scale(setup, y, beta)
        beta = 1
    run(A[0], spmm, (Y, X, alpha, float(beta.real)), choice, setup.stream)


def complex_operand(
    arrays: CallArrays, matrix: Matrix, name: str, given: Any, is_transposed: bool = False
) -> DeviceArray:
    """Returns an input of the matrix's precision as a contiguous, complex array on the device."""
    if matrix.dtype.itemsize < 4:
        raise InputError(f'{name} is complex, but the matrix has {matrix.dtype}; use astype("f32")')
    dtype, shared = complex_type(matrix.dtype), arrays.shared(name, given, None)
    is_real = shared is not None and shared.dtype == matrix.dtype
    array = arrays.array(name, given, None if is_real else dtype, is_transposed)
    return parts.converted(
        Setup(matrix.device, matrix.pattern.kernels, arrays.stream), array, dtype
    )


def complex_number(name: str, value: Any) -> complex:
    if isinstance(value, numbers.Complex) and not isinstance(value, numbers.Real):
        return complex(value)
    return real_number(name, value)
