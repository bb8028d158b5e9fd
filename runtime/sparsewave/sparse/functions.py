"""Computations that users write themselves, as a function of one stored entry."""

from collections.abc import Callable
from typing import Any

from sparsewave.runtime.calls.call import run
from sparsewave.runtime.operations import user
from sparsewave.sparse.matrix import SparseMatrix, opened


def aggregate(
    A: SparseMatrix,
    function: Callable[..., Any],
    *operands: Any,
    reduce: str = "sum",
    empty: float | None = None,
    epilogue: Callable[..., Any] | None = None,
    out: Any = None,
    tune: bool | str = False,
    stream: Any = None,
) -> Any:
    """Returns, for each row, the reduction of `function(entry, *operands)` over its entries.

    The function is traced and compiled, and means what a loop that calls it would give. An entry
    has `row`, `col`, `index` and `value`. An operand is a number, or an array that is used whole or
    is indexed on its first axis by the entry's `row`, `col` or `index`.

    `reduce` is "sum", "mean", "max", "min", "any" or "softmax". For the last, the function returns
    a score and a message. An empty row gives the reduction's identity, or `empty` if that is given.
    `epilogue(total, row, *operands)` then gives the row's result. `out`, `tune` and `stream` are
    as in `spmv`.

        nearest = sparse.aggregate(A, lambda e, d: e.value + d[e.col], d, reduce="min")
    """
    operation = user.aggregation(function, len(operands), reduce, empty, epilogue)
    return run(opened(A), operation, (out, *operands, 1.0, 0.0), ("auto", None, tune), stream)


def map_entries(
    A: SparseMatrix,
    function: Callable[..., Any],
    *operands: Any,
    out: Any = None,
    tune: bool | str = False,
    stream: Any = None,
) -> Any:
    """Returns a matrix of A's pattern, with the values `function(entry, *operands)`.

    The function and the operands are as in `aggregate`. With `out`, an array of `A.nnz` elements,
    the values go there instead, in the order of `A.to_scipy().data`. `tune` and `stream` are as in
    `spmv`.

        scaled = sparse.map_entries(A, lambda e, d: e.value / np.sqrt(d[e.row] * d[e.col]), d)
    """
    matrix, operation = opened(A), user.entry_map(function, len(operands))
    values = run(matrix, operation, (out, *operands, 1.0, 0.0), ("auto", None, tune), stream)
    return SparseMatrix(matrix.adopting(values)) if out is None else out
