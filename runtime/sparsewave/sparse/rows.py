"""Operations within each row of a matrix."""

from typing import Any

from sparsewave.runtime.planning.learning import plan_own_softmax
from sparsewave.sparse.call import Call
from sparsewave.sparse.matrix import SparseMatrix, opened


def softmax(A: SparseMatrix, *, stream: Any = None) -> SparseMatrix:
    """A matrix of A's pattern, with the softmax of each row's stored values."""
    matrix = opened(A)
    call = Call(matrix, stream)
    values = call.output(None, (A.nnz,), is_read=False)
    if A.nnz:
        matrix.operation(plan_own_softmax)({"out": values, "alpha": 1.0, "beta": 0.0}, call.stream)
    return SparseMatrix(matrix.adopting(values, call.stream))
