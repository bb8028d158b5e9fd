"""What a matrix's operators make of their other operand: SciPy's rules for types and shapes."""

import numbers
from typing import Any

import numpy as np

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.algebra import dense_elements, entrywise, spgemm
from sparsewave.runtime.algebra.dense_elements import Broadcast
from sparsewave.runtime.algebra.entrywise import converted
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls.call import run
from sparsewave.runtime.calls.operands import CallArrays, host_array, is_on_device, real_number
from sparsewave.runtime.matrices.values import value_type
from sparsewave.runtime.operations import arithmetic, builtin
from sparsewave.runtime.operations.operation import SparseOperation
from sparsewave.runtime.patterns.matrix import Matrix

ON_THE_HOST = "to_scipy() gives a csr_array on the host"


class UnsupportedError(InputError, TypeError):
    """An operation of SciPy's that has no kernel here."""


def unsupported(what: str) -> UnsupportedError:
    return UnsupportedError(f"{what} is not supported on the device; {ON_THE_HOST}")


def is_number(given: Any) -> bool:
    is_numpy_scalar = isinstance(given, np.ndarray | np.generic) and not given.ndim
    return is_numpy_scalar or isinstance(given, numbers.Number)


def common_type(own: np.dtype[Any], other: np.dtype[Any]) -> np.dtype[Any]:
    """Returns NumPy's type for the result, which for float16 with bfloat16 it leaves open."""
    if own != other and own.itemsize == other.itemsize == 2:
        return np.dtype(np.float32)
    return value_type(np.result_type(own, other))


def product(matrix: Matrix, x: Any, stream: int | None = None) -> Any:
    rank = len(x.shape) if hasattr(x, "shape") else host_array("x", x).ndim
    operation = builtin.spmm if rank == 2 else builtin.spmv
    return run(matrix, operation, (None, x, 1.0, 0.0), stream=stream)


def left_product(x: Any, matrix: Matrix) -> Any:
    """Returns `x @ A`, as `(A.T @ x.T).T`."""
    arrays = CallArrays(matrix, None, [x])
    flipped = arrays.array("x", x, matrix.dtype, is_transposed=True)
    if len(flipped.shape) not in (1, 2) or flipped.shape[0] != matrix.shape[0]:
        raise InputError(
            f"x has shape {flipped.shape[::-1]}, but x @ A needs a vector or rows of "
            f"{matrix.shape[0]} elements for a matrix of shape {matrix.shape}"
        )
    result = product(matrix.transposed(), flipped, arrays.stream).transposed()
    return result if is_on_device(x) else result.to_numpy()


def sparse_product(left: Matrix, right: Matrix, **models: Matrix) -> Matrix:
    """Returns `A @ B`. `models` may have a `mask` and a `like`."""
    if left.shape[1] != right.shape[0]:
        raise InputError(
            f"A has shape {left.shape}, so B needs {left.shape[1]} rows, not shape {right.shape}"
        )
    for name, other in {"B": right, **models}.items():
        if other.device is not left.device:
            raise InputError(f"{name} is on {other.device}, but A is on {left.device}")
    for name, model in models.items():
        if model.shape != (shape := (left.shape[0], right.shape[1])):
            raise InputError(f"{name} has shape {model.shape}, but A @ B has {shape}")
    dtype = common_type(left.dtype, right.dtype)
    left, right = (converted(each.canonical(), dtype) for each in (left, right))
    return spgemm.multiply(left, right, **{name: each.canonical() for name, each in models.items()})


def combined(left: Matrix, right: Matrix, operation: SparseOperation) -> Matrix:
    if left.device is not right.device:
        raise InputError(f"one matrix is on {left.device}, but the other is on {right.device}")
    if left.shape != right.shape:
        raise InputError(
            f"cannot {operation.name} matrices of shapes {left.shape} and {right.shape}"
        )
    dtype = common_type(left.dtype, right.dtype)
    left, right = (converted(each.canonical(), dtype) for each in (left, right))
    return entrywise.combined(left, right, operation)


def scaled(matrix: Matrix, factor: Any, inverts: bool = False) -> Matrix:
    """A Python number keeps the matrix's type, and one of NumPy's may widen it."""
    matrix = matrix.canonical()
    if hasattr(factor, "dtype"):
        matrix = converted(matrix, common_type(matrix.dtype, host_array("factor", factor).dtype))
        factor = factor.item()
    number = real_number("the factor", factor)
    if inverts and number == 0:
        raise InputError("a matrix cannot be divided by zero")
    return entrywise.scaled(matrix, 1 / number if inverts else number)


def weighted(matrix: Matrix, given: Any, operation: SparseOperation) -> Matrix:
    """Multiplies or divides each stored entry by a number, or by its element of a dense array."""
    if is_number(given):
        return scaled(matrix, given, inverts=operation is arithmetic.divide)
    matrix, dense = _with_dense(matrix, given)
    return entrywise.mapped(matrix, operation, dense_elements.sampled(matrix, dense))


def plus_dense(matrix: Matrix, weight: float, given: Any) -> Any:
    """Returns `A + weight * given`, where `given` is."""
    matrix, dense = _with_dense(matrix, given)
    total = dense_elements.plus(matrix, weight, dense)
    return total if is_on_device(given) else total.to_numpy()


def summed(matrix: Matrix, axis: Any) -> Any:
    if axis is None or axis in ((0, 1), (1, 0)):
        return total(matrix, matrix.canonical().values.on_device)
    if not isinstance(axis, numbers.Integral) or axis not in (-2, -1, 0, 1):
        raise InputError(f"axis must be None, 0, 1, -1 or -2, not {axis!r}")
    matrix = matrix if axis in (1, -1) else matrix.transposed()
    return product(matrix, np.ones(matrix.shape[1], matrix.dtype))


def total(matrix: Matrix, terms: DeviceArray) -> Any:
    return matrix.dtype.type(dense_elements.total(matrix.pattern.setup, terms))


def diagonal(matrix: Matrix, offset: Any) -> DeviceArray:
    if not isinstance(offset, numbers.Integral):
        raise InputError(f"a diagonal's offset must be an integer, not {offset!r}")
    return dense_elements.diagonal(matrix.canonical(), int(offset))


def _with_dense(matrix: Matrix, given: Any) -> tuple[Matrix, Broadcast]:
    """Returns both operands in one type. As in products, a device array is not converted."""
    matrix = matrix.canonical()
    if not is_on_device(given):
        given = host_array("the operand", given)
        matrix = converted(matrix, common_type(matrix.dtype, given.dtype))
    arrays = CallArrays(matrix, None, [given])
    dense = arrays.array("the operand", given, matrix.dtype)
    extents = zip(dense.shape[::-1], matrix.shape[::-1], strict=False)
    if len(dense.shape) > 2 or any(own not in (1, wanted) for own, wanted in extents):
        raise InputError(
            f"the operand has shape {dense.shape}, which does not broadcast to {matrix.shape}"
        )
    matrix.device.synchronize(arrays.stream)
    return matrix, Broadcast.of(dense)
