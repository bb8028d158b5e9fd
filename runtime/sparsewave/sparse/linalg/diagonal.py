"""The Jacobi preconditioner."""

import numpy as np

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.algebra import entrywise
from sparsewave.runtime.algebra.triangular import SingularError
from sparsewave.sparse import operators
from sparsewave.sparse.matrix import SparseMatrix, parts_of


def jacobi(A: SparseMatrix) -> SparseMatrix:
    """Returns the inverse of A's diagonal, as a matrix for a solver's `M`. 16-bit floats widen.

    x, info = cg(A, b, M=jacobi(A))
    """
    parts = parts_of(A)
    pattern, (rows, columns) = parts[0].pattern, A.shape
    if rows != columns:
        raise InputError(f"A must be square, but has shape {A.shape}")
    offsets, places = (pattern.setup.iota(count, pattern.index) for count in (rows + 1, rows))
    values = operators.diagonal(parts, 0)
    diagonal = entrywise.assembled(pattern.setup, offsets, places, values, A.shape)
    if entrywise.without_zeros(diagonal)[0].nnz < rows:
        row = np.argmax(A.diagonal() == 0)
        raise SingularError(f"the diagonal is zero or missing in row {row}")
    dtype = operators.common_type(A.dtype, np.dtype(np.float32))
    return SparseMatrix(*entrywise.reciprocal(entrywise.converted(diagonal, dtype)))
