"""The operations that are built in: SpMV, SpMM, SpGEMM, SDDMM, softmax and attention."""

from typing import Any

from sparsewave.runtime.calls.call import run
from sparsewave.runtime.operations import builtin
from sparsewave.sparse import operators
from sparsewave.sparse.matrix import SparseMatrix, opened, parts_of


def spmv(
    A: SparseMatrix,
    x: Any,
    *,
    alpha: complex = 1.0,
    beta: complex = 0.0,
    out: Any = None,
    mapping: str = "auto",
    block_size: int | None = None,
    tune: bool | str = False,
    stream: Any = None,
) -> Any:
    """Returns `alpha * A @ x + beta * out`: in `out` if it is given, and otherwise where `x` is.

    With `beta` 0, what `out` holds is not read. `mapping` and `block_size` override the planner,
    and `tune`, which is True or "exhaustive", has the first call measure its candidates.
    The work is enqueued on `stream`, by default the current one of the operands' library.

        sparse.spmv(A, x, alpha=-1.0, beta=1.0, out=residual)
    """
    choice = mapping, block_size, tune
    return operators.multiply(parts_of(A), builtin.spmv, (out, x, alpha, beta), choice, stream)


def spmm(
    A: SparseMatrix,
    B: Any,
    *,
    alpha: complex = 1.0,
    beta: complex = 0.0,
    out: Any = None,
    mapping: str = "auto",
    block_size: int | None = None,
    tune: bool | str = False,
    stream: Any = None,
) -> Any:
    """Returns `alpha * A @ B + beta * out` for a dense matrix B. The rest is as in `spmv`.

    C = sparse.spmm(A, B, tune=True)
    """
    choice = mapping, block_size, tune
    return operators.multiply(parts_of(A), builtin.spmm, (out, B, alpha, beta), choice, stream)


def spgemm(
    A: SparseMatrix,
    B: SparseMatrix,
    *,
    mask: SparseMatrix | None = None,
    like: SparseMatrix | None = None,
) -> SparseMatrix:
    """Returns the sparse matrix `A @ B`. An entry whose terms cancel stays, as a stored zero.

    With `mask`, the result has the mask's pattern, and nothing else is computed. `like` is an
    earlier product of matrices with the same patterns: the result shares its pattern and plans,
    and only the values are computed.

        C = sparse.spgemm(A, B)
        C = sparse.spgemm(A.with_values(new_values), B, like=C)
    """
    given = {"mask": mask, "like": like}
    models = {name: parts_of(each, name)[0] for name, each in given.items() if each is not None}
    return SparseMatrix(*operators.sparse_product(parts_of(A), parts_of(B, "B"), **models))


def sddmm(
    A: SparseMatrix,
    P: Any,
    R: Any,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: Any = None,
    tune: bool | str = False,
    stream: Any = None,
) -> Any:
    """Returns a matrix of A's pattern with the values `alpha * A[i, j] * (P @ R)[i, j]`.

    With `out`, an array of `A.nnz` elements, those values plus `beta * out` go there instead, in
    the order of `A.to_scipy().data`. A column-major `R` is read in place. `tune` and `stream` are
    as in `spmv`.

        scores = sparse.sddmm(A, queries, keys.T)
    """
    matrix = opened(A)
    values = run(matrix, builtin.sddmm, (out, P, R, alpha, beta), ("auto", None, tune), stream)
    return SparseMatrix(matrix.adopting(values)) if out is None else out


def softmax(A: SparseMatrix, *, stream: Any = None) -> SparseMatrix:
    """Returns a matrix of A's pattern, with the softmax of each row's stored values.

    The work is enqueued on `stream`.

        weights = sparse.softmax(sparse.sddmm(A, queries, keys.T))
    """
    matrix = opened(A)
    return SparseMatrix(
        matrix.adopting(run(matrix, builtin.softmax, (None, 1.0, 0.0), stream=stream))
    )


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
    tune: bool | str = False,
    stream: Any = None,
) -> Any:
    """Returns the softmax of `scale * Q @ K.T` over each row's stored entries, times V.

    The operands are rows x columns, or all rows x heads x columns. A's values play no part, and an
    empty row gives zeros. `scale` defaults to one over the square root of Q's columns. `alpha`,
    `beta`, `out`, `tune` and `stream` are as in `spmv`.

        output = sparse.attention(mask, queries, keys, values)
    """
    arguments = out, Q, K, V, scale, alpha, beta
    return run(opened(A), builtin.attention, arguments, ("auto", None, tune), stream)
