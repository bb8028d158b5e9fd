"""Matrices for the tests of arithmetic and solvers, and their comparison with SciPy's."""

import numpy as np
import scipy.sparse

from sparsewave import sparse

EMULATOR = "emulator:gfx1101"


def random_matrix(rng, shape, density):
    """Its values are the integers from -2 to 2, so some are stored zeros."""
    rows, columns = np.nonzero(rng.random(shape) < density)
    values = rng.integers(-2, 3, len(rows)).astype(float)
    return scipy.sparse.csr_array((values, (rows, columns)), shape=shape)


def laplacian(side):
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, format="csr")


def assert_same(found, expected):
    """Compares types, shapes and values exactly, and of sparse matrices the stored entries too."""
    if not scipy.sparse.issparse(expected):
        np.testing.assert_array_equal(found, expected, strict=True)
        return
    assert isinstance(found, sparse.SparseMatrix)
    assert (found.shape, found.nnz, found.dtype) == (expected.shape, expected.nnz, expected.dtype)
    found, expected = found.to_scipy(), expected.tocsr().sorted_indices()
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name))
