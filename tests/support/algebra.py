"""Matrices for the tests of arithmetic and solvers, and their comparison with SciPy's."""

import numpy as np
import scipy.sparse

from sparsewave import sparse
from sparsewave.runtime.algebra import spgemm, triangular
from sparsewave.sparse.linalg.preconditioner import Preconditioner

EMULATOR = "emulator:gfx1101"
POLLING_AND_HASHING = [triangular._SUBSTITUTE["c"], spgemm._COLUMNS]


class Wrapped(Preconditioner):
    """Multiplies by its matrix."""

    def _enqueue(self, source, destination, stream):
        sparse.spmv(sparse.SparseMatrix(self._matrix), source, out=destination, stream=stream)


def request_of(routine, target):
    [request] = routine.requests(target, {"I": ["i32"], "K": ["i32"], "V": ["f64"]})
    return request


def random_matrix(rng, shape, density):
    """Its values are the integers from -2 to 2, so some are stored zeros."""
    rows, columns = np.nonzero(rng.random(shape) < density)
    values = rng.integers(-2, 3, len(rows)).astype(float)
    return scipy.sparse.csr_array((values, (rows, columns)), shape=shape)


def laplacian(side):
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    return scipy.sparse.kronsum(line, line, format="csr")


def plain_ilu0(dense):
    """Returns the incomplete factors L and U, which have the pattern of the nonzeros."""
    factors, stored = dense.copy(), dense != 0
    for row, inner in np.argwhere(np.tril(stored, -1)):
        factors[row, inner] /= factors[inner, inner]
        rest = stored[row] & (np.arange(len(dense)) > inner)
        factors[row, rest] -= factors[row, inner] * factors[inner, rest]
    return np.tril(factors, -1) + np.eye(len(dense), dtype=dense.dtype), np.triu(factors)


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


def system_for(solver, size, dtype=np.float64):
    """A matrix with a strong, uneven diagonal, which for CG is symmetric, and a right-hand side."""
    rng = np.random.default_rng(size)
    rest = scipy.sparse.random_array((size, size), density=2 / size, rng=rng)
    rest = rest + rest.T if solver == "cg" else rest
    a = scipy.sparse.diags_array(rest.sum(1) + rng.uniform(2, 6, size)) + rest
    return a.tocsr().astype(dtype), rng.standard_normal(size).astype(dtype)


def assert_solves(a, x, b, info, rtol):
    assert info == 0
    assert np.linalg.norm(a @ x - b) <= rtol * np.linalg.norm(b)
