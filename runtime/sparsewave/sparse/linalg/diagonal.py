"""The Jacobi preconditioner."""

import numpy as np

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.algebra import dense_elements, entrywise
from sparsewave.runtime.operations import arithmetic
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.sparse.matrix import SparseMatrix, opened
from sparsewave.sparse.operators import common_type


def jacobi(A: SparseMatrix) -> SparseMatrix:
    """Returns the inverse of A's diagonal, as a matrix for a solver's `M`. 16-bit floats widen.

    x, info = cg(A, b, M=jacobi(A))
    """
    matrix = opened(A).canonical()
    setup, (rows, columns) = matrix.pattern.setup, matrix.shape
    if rows != columns:
        raise InputError(f"A must be square, but has shape {matrix.shape}")
    offsets, places = (setup.iota(count, matrix.pattern.index) for count in (rows + 1, rows))
    diagonal = Matrix.of_csr(setup, offsets, places, dense_elements.diagonal(matrix), matrix.shape)
    if entrywise.without_zeros(diagonal).nnz < rows:
        raise InputError(f"the diagonal is zero or missing in row {np.argmax(A.diagonal() == 0)}")
    diagonal = entrywise.converted(diagonal, common_type(matrix.dtype, np.dtype(np.float32)))
    return SparseMatrix(entrywise.mapped(diagonal, arithmetic.reciprocal))
