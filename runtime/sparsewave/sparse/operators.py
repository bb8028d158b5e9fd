"""What a matrix's operators make of their other operand: SciPy's rules for types and shapes."""

import math
import numbers
from typing import Any

import numpy as np

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.algebra import dense_elements, entrywise, spgemm
from sparsewave.runtime.algebra.dense_elements import Broadcast
from sparsewave.runtime.algebra.entrywise import converted, type_of
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls.call import DEFAULT, run
from sparsewave.runtime.calls.complex_products import complex_number, complex_operand, run_complex
from sparsewave.runtime.calls.conversions import fetched, is_integral
from sparsewave.runtime.calls.operands import CallArrays, host_array, is_complex, is_on_device
from sparsewave.runtime.execution import parts
from sparsewave.runtime.matrices.values import (
    complex_type,
    holding,
    matrix_type,
    part_type,
    rounded,
)
from sparsewave.runtime.operations import arithmetic, builtin
from sparsewave.runtime.operations.operation import SparseOperation
from sparsewave.runtime.patterns.matrix import Matrix, Parts

ON_THE_HOST = "to_scipy() gives a csr_array on the host"
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class UnsupportedError(InputError, TypeError):
    """An operation of SciPy's that has no kernel here."""


def unsupported(what: str) -> UnsupportedError:
    return UnsupportedError(f"{what} is not supported on the device; {ON_THE_HOST}")


def is_number(given: Any) -> bool:
    is_numpy_scalar = isinstance(given, np.ndarray | np.generic) and not given.ndim
    return is_numpy_scalar or isinstance(given, numbers.Number)


def is_sparse(given: Any) -> bool:
    """Returns whether it is a sparse matrix of ours, of SciPy or of CuPy."""
    return hasattr(given, "nnz")


def common_type(own: np.dtype[Any], other: np.dtype[Any]) -> np.dtype[Any]:
    """Returns NumPy's type for the result. It has none for bfloat16 and most other types."""
    if own == other:
        return own
    own, other = (np.dtype(np.float32) if each == "bfloat16" else each for each in (own, other))
    return matrix_type(np.result_type(own, other))


def canonical(A: Parts) -> Parts:
    return converted(A, type_of(A))


def multiply(
    A: Parts,
    operation: SparseOperation,
    arguments: tuple[Any, ...],
    choice: tuple[Any, ...] = DEFAULT,
    stream: Any = None,
) -> Any:
    """Runs SpMV or SpMM. `arguments` are out, the dense operand, alpha and beta."""
    if len(A) == 2 or is_complex(operation.parameters[0].name, arguments[1]):
        return run_complex(A, operation, arguments, choice, stream)
    return run(A[0], operation, arguments, choice, stream)


def product(A: Parts, x: Any, stream: int | None = None, out: Any = None) -> Any:
    rank = len(x.shape) if hasattr(x, "shape") else _numbers("x", x).ndim
    operation = builtin.spmm if rank == 2 else builtin.spmv
    return multiply(A, operation, (out, x, 1.0, 0.0), DEFAULT, stream)


def left_product(x: Any, A: Parts) -> Any:
    """Returns `x @ A`, as `(A.T @ x.T).T`."""
    arrays = CallArrays(matrix := A[0], None, [x])
    if len(A) == 2 or is_complex("x", x):
        flipped = complex_operand(arrays, matrix, "x", x, is_transposed=True)
    else:
        flipped = arrays.array("x", x, matrix.dtype, is_transposed=True)
    if len(flipped.shape) not in (1, 2) or flipped.shape[0] != matrix.shape[0]:
        raise InputError(
            f"x has shape {flipped.shape[::-1]}, but x @ A needs a vector or rows of "
            f"{matrix.shape[0]} elements for a matrix of shape {matrix.shape}"
        )
    result = product(transposed(A), flipped, arrays.stream).transposed()
    return result if is_on_device(x) else result.to_numpy()


def sparse_product(A: Parts, B: Parts, **models: Matrix) -> Parts:
    """Returns `A @ B`. `models` may have a `mask` and a `like`."""
    left, right = A[0], B[0]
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
    precision = part_type(common_type(type_of(A), type_of(B)))
    A, B = (converted(each, holding(precision, type_of(each))) for each in (A, B))
    models = {name: each.canonical() for name, each in models.items()}
    if len(A) == len(B) == 1:
        return (spgemm.multiply(A[0], B[0], **models),)

    def term(left: Matrix, right: Matrix) -> entrywise.Term:
        models["like"] = spgemm.multiply(left, right, **models)
        return entrywise.multiple(models["like"])

    return entrywise.bilinear(A, B, term)


def transposed(A: Parts) -> Parts:
    return tuple(part.transposed() for part in A)


def combined(A: Parts, B: Parts, operation: SparseOperation) -> Parts:
    left, right = A[0], B[0]
    if left.device is not right.device:
        raise InputError(f"one matrix is on {left.device}, but the other is on {right.device}")
    if left.shape != right.shape:
        if operation is arithmetic.multiply and (product := _broadcast(A, B) or _broadcast(B, A)):
            return entrywise.without_zeros(product)
        raise InputError(
            f"cannot {operation.name} matrices of shapes {left.shape} and {right.shape}"
        )
    dtype = common_type(type_of(A), type_of(B))
    return entrywise.combined(converted(A, dtype), converted(B, dtype), operation)


def scaled(A: Parts, factor: Any, inverts: bool) -> Parts:
    """Returns `A * factor`, or `A / factor` if it `inverts`. Only NumPy's numbers may widen A."""
    dtype = type_of(A)
    if hasattr(factor, "dtype"):
        dtype, factor = common_type(dtype, _numbers("the factor", factor).dtype), factor.item()
    number = complex_number("the factor", factor)
    if inverts and number == 0:
        raise InputError("a matrix cannot be divided by zero")
    number = 1 / number if inverts else number
    if part_type(dtype) != np.float64 and _LARGEST_FLOAT32 < abs(number) < math.inf:
        raise InputError(f"the factor {number:.3g} overflows float32; widen the matrix with astype")
    A = converted(A, complex_type(dtype) if isinstance(number, complex) else dtype)
    return entrywise.scaled(A, number)


def weighted(A: Parts, given: Any, operation: SparseOperation) -> Parts:
    """Multiplies or divides each stored entry by a number, or by its element of a dense array."""
    divides = operation is arithmetic.divide
    if is_number(given):
        return scaled(A, given, divides)
    A, dense = _with_dense(A, given)
    samples = [dense_elements.sampled(A[0], part) for part in dense]
    return entrywise.divided(A, samples) if divides else entrywise.multiplied(A, samples)


def plus_dense(A: Parts, weight: float, given: Any) -> Any:
    """Returns the dense `A + weight * given`, on the host or the device as `given` is."""
    A, dense = _with_dense(A, given)
    sums = [dense_elements.plus(own, weight, other) for own, other in zip(A, dense, strict=True)]
    return joined(A, sums) if is_on_device(given) else joined(A, sums).to_numpy()


def summed(A: Parts, axis: Any) -> Any:
    if axis is None or (isinstance(axis, tuple) and axis in ((0, 1), (1, 0))):
        return total(A, entrywise.values_of(canonical(A)))
    if isinstance(axis, tuple) and len(axis) == 1:
        [axis] = axis
    if not isinstance(axis, numbers.Integral) or axis not in (-2, -1, 0, 1):
        raise InputError(f"axis must be None, 0, 1, -1 or -2, not {axis!r}")
    A = A if axis in (1, -1) else transposed(A)
    ones = DeviceArray.from_numpy(A[0].device, np.ones(A[0].shape[1], A[0].dtype))
    return joined(A, [product((part,), ones) for part in A]).to_numpy()


def total(A: Parts, terms: list[DeviceArray]) -> Any:
    sums = [dense_elements.total(A[0].pattern.setup, part) for part in terms]
    return type_of(A).type(sums[0] if len(sums) == 1 else complex(*sums))


def diagonal(A: Parts, offset: Any) -> list[DeviceArray]:
    if not isinstance(offset, numbers.Integral):
        raise InputError(f"a diagonal's offset must be an integer, not {offset!r}")
    return [dense_elements.diagonal(part, int(offset)) for part in canonical(A)]


def densified(A: Parts) -> DeviceArray:
    return joined(A, [*map(dense_elements.densified, canonical(A))])


def joined(A: Parts, arrays: list[DeviceArray]) -> DeviceArray:
    """Returns one array of a result's parts."""
    return parts.joined(A[0].pattern.setup, arrays)


def on_device(
    arrays: CallArrays, matrix: Matrix, name: str, given: Any, dtype: np.dtype[Any]
) -> DeviceArray:
    """Returns a contiguous array, in `dtype` unless it held floats on the device already."""
    if isinstance(given, DeviceArray) and not is_integral(given.dtype):
        return arrays.array(name, given)
    host = fetched(name, given, arrays.stream) if isinstance(given, DeviceArray) else given
    return DeviceArray.from_numpy(matrix.device, rounded(name, host, dtype))


def _numbers(name: str, given: Any) -> np.ndarray[Any, Any]:
    return host_array(name, given, may_be_complex=True)


def _broadcast(A: Parts, B: Parts) -> Parts | None:
    """Returns `A * B` if B is one row or column that broadcasts to A, or a row and A a column."""
    (rows, columns), shape = A[0].shape, B[0].shape
    if shape in ((1, 1), (rows, 1), (1, columns)):
        return weighted(A, densified(B), arithmetic.multiply)
    return sparse_product(A, B) if columns == shape[0] == 1 else None


def _with_dense(A: Parts, given: Any) -> tuple[Parts, list[Broadcast]]:
    """Returns the parts of A and of a dense operand that broadcasts to it, in one type."""
    name, setup, shape = "the operand", A[0].pattern.setup, A[0].shape
    arrays = CallArrays(A[0], None, [given])
    given = arrays.shared(name, given, None) or _numbers(name, given)
    extents = zip(given.shape[::-1], shape[::-1], strict=False)
    if len(given.shape) > 2 or any(own not in (1, wanted) for own, wanted in extents):
        raise InputError(f"{name} has shape {given.shape}, which does not broadcast to {shape}")
    dtype = common_type(type_of(A), given.dtype)
    dense = on_device(arrays, A[0], name, given, dtype)
    setup.device.synchronize(arrays.stream)
    dense_parts = parts.split(setup, parts.converted(setup, dense, dtype))
    return converted(A, dtype), [*map(Broadcast.of, dense_parts)]
