"""The operations whose dense operands are matrices: SpMM, SDDMM and attention."""

import math
from typing import Any

from sparsewave.bundle.errors import InputError
from sparsewave.runtime import planning
from sparsewave.runtime.arrays import DeviceArray, are_aligned
from sparsewave.runtime.device_matrix import DeviceMatrix
from sparsewave.runtime.tuning import tasks
from sparsewave.runtime.unplanned.matrix import UnplannedMatrix
from sparsewave.sparse.borrowing import multiply_directly
from sparsewave.sparse.call import Call, Shape, host_array, real_number
from sparsewave.sparse.conversions import narrowed
from sparsewave.sparse.matrix import SparseMatrix, opened, opened_in_any_form
from sparsewave.sparse.repeats import launch, repeat
from sparsewave.sparse.schedules import Level, check_choice, tuned


def spmm(
    A: SparseMatrix,
    B: Any,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    mapping: str = "auto",
    block_size: int | None = None,
    tune: Level = False,
    stream: Any = None,
) -> Any:
    """`alpha * A @ B + beta * out`, in the manner of `spmv`."""
    matrix = opened_in_any_form(A)
    given = (out, B), (alpha, beta), (spmm, mapping, block_size, tune), stream
    if isinstance(matrix, UnplannedMatrix):
        is_plain = mapping == "auto" and block_size is None and not tune
        if is_plain and multiply_directly(matrix, B, out, alpha, beta, stream):
            return out
    elif repeat(matrix, given):
        return out
    rows, columns = matrix.shape
    alpha, beta = real_number("alpha", alpha), real_number("beta", beta)
    call = Call(matrix, stream, B, out)
    B, (_, width) = _measured(call, "B", B, 2)
    c = call.output(out, (rows, width), is_read=beta != 0)
    b = call.input("B", B, (columns, width))
    check_choice(isinstance(matrix, DeviceMatrix), mapping, block_size, tune)
    if isinstance(matrix, UnplannedMatrix):
        matrix.multiply(b, c, alpha, beta, call.stream)
        return call.result()
    aligned = are_aligned(b, c)
    if tune:
        operation = tuned(matrix, tune, tasks.spmm, width, aligned)
    else:
        operation = matrix.operation(planning.plan_spmm, width, mapping, block_size, aligned)
    if rows and width:
        launch(matrix, operation, given, call.stream, c=c, b=b, alpha=alpha, beta=beta)
    return call.result()


def sddmm(
    A: SparseMatrix,
    P: Any,
    R: Any,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    tune: Level = False,
    stream: Any = None,
) -> Any:
    """A matrix of A's pattern with the values `alpha * A[i, j] * (P @ R)[i, j]`.

    With `out`, an array of `A.nnz` elements, those values plus `beta * out` go there instead, in
    the order of `A.to_scipy().data`. A column-major `R` is read in place.
    """
    matrix = opened(A)
    given = (out, P, R), (alpha, beta), (sddmm, tune), stream
    if repeat(matrix, given):
        return out
    rows, columns = matrix.shape
    alpha, beta = real_number("alpha", alpha), real_number("beta", beta)
    call = Call(matrix, stream, P, R, out)
    P, (_, depth) = _measured(call, "P", P, 2)
    R, shape = _measured(call, "R", R, 2)
    if shape != (depth, columns):
        raise InputError(
            f"R has shape {shape}, but a matrix of shape {matrix.shape} "
            f"and P with {depth} columns need {(depth, columns)}"
        )
    values = call.output(out, (matrix.nnz,), is_read=beta != 0)
    lhs = call.input("P", P, (rows, depth))
    rhs = call.input("R", _transposed(R, matrix, call.stream), (columns, depth))
    options = depth, are_aligned(lhs, rhs)
    if tune:
        operation = tuned(matrix, tune, tasks.sddmm, *options)
    else:
        operation = matrix.operation(planning.plan_sddmm, *options)
    if matrix.nnz:
        arrays = {"out": values, "lhs": lhs, "rhs": rhs}
        launch(matrix, operation, given, call.stream, **arrays, alpha=alpha, beta=beta)
    return SparseMatrix(matrix.adopting(values, call.stream)) if out is None else call.result()


def attention(
    A: SparseMatrix,
    Q: Any,
    K: Any,
    V: Any,
    *,
    scale: float | None = None,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    tune: Level = False,
    stream: Any = None,
) -> Any:
    """The softmax of `scale * Q @ K.T` over each row's stored entries, times V.

    The operands are rows x columns, or all rows x heads x columns. A's values play no part, and an
    empty row gives zeros. `scale` defaults to one over the square root of Q's columns. `alpha`,
    `beta`, `out`, `tune` and `stream` are as in `spmv`.
    """
    matrix = opened(A)
    given = (out, Q, K, V), (scale, alpha, beta), (attention, tune), stream
    if repeat(matrix, given):
        return out
    rows, columns = matrix.shape
    alpha, beta = real_number("alpha", alpha), real_number("beta", beta)
    call = Call(matrix, stream, Q, K, V, out)
    Q, query_shape = _measured(call, "Q", Q, 2, 3)
    V, value_shape = _measured(call, "V", V, len(query_shape))
    heads, depth, width = query_shape[1:-1], query_shape[-1], value_shape[-1]
    scale = 1 / math.sqrt(depth or 1) if scale is None else real_number("scale", scale)
    output = call.output(out, (rows, *heads, width), is_read=beta != 0)
    query = call.input("Q", Q, (rows, *heads, depth))
    key = call.input("K", K, (columns, *heads, depth))
    value = call.input("V", V, (columns, *heads, width))
    count, aligned = heads[0] if heads else 1, are_aligned(output, query, key, value)
    if tune:
        operation = tuned(matrix, tune, tasks.attention, count, depth, width, aligned)
    else:
        operation = matrix.operation(planning.plan_attention, count, depth, width, aligned)
    if rows and count and width:
        arrays = {"output": output, "query": query, "key": key, "value": value}
        launch(matrix, operation, given, call.stream, **arrays, scale=scale, alpha=alpha, beta=beta)
    return call.result()


def _measured(call: Call, name: str, given: Any, *ranks: int) -> tuple[Any, Shape]:
    """`given`, borrowed once if it is another library's, and its shape."""
    shared = given if isinstance(given, DeviceArray) else call.shared(name, given)
    shape = host_array(name, given).shape if shared is None else shared.layout.shape
    if len(shape) not in ranks:
        wanted = " or ".join(map(str, ranks))
        raise InputError(f"{name} must have {wanted} dimensions, but has shape {shape}")
    return given if shared is None else shared, shape


def _transposed(given: Any, matrix: DeviceMatrix, stream: int) -> Any:
    if isinstance(given, DeviceArray):
        given.stream = stream  # The call sees only the view.
        return given.transposed()
    # Python's floats are rounded to the matrix's type, where an array of float64 would be refused.
    array = host_array("R", given)
    return (array if hasattr(given, "dtype") else narrowed("R", array, matrix)).T
