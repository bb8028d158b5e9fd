"""Sums, products and solves of random matrices equal SciPy's, in any order of waves."""

import numpy as np
import pytest
import scipy.sparse

from sparsewave import sparse
from sparsewave.sparse import linalg
from tests.fuzz.matrices import seeds, skewed
from tests.support.algebra import assert_same, assert_solves, plain_ilu0

TYPES = ("float32", "float64", "complex64", "complex128")


def integers(random, shape, dtype):
    """Small integers add up exactly in any order, and often cancel."""
    matrix = skewed(random, shape, most=2**11).tocsr().astype(dtype)
    signs = [1, -1, 1j, -1j] if matrix.dtype.kind == "c" else [1, -1]
    matrix.data[:] = random.choice(signs, matrix.nnz) * random.integers(1, 3, matrix.nnz)
    return matrix


def dominant(random, dtype, shaped=lambda matrix: matrix):
    """Returns a well conditioned square matrix, and a right-hand side."""
    size = 1 + random.integers(2 ** random.integers(9))
    rest = shaped(integers(random, (size, size), dtype))
    diagonal = 2 * (abs(rest).sum(0) + abs(rest).sum(1)) + random.integers(1, 4, size)
    matrix = (rest + scipy.sparse.diags_array(diagonal.astype(float))).tocsr().astype(dtype)
    return matrix, random.uniform(-1, 1, size).astype(dtype)


def assert_close(found, expected):
    allowed = 100 * np.finfo(found.dtype).eps * abs(expected).max()
    np.testing.assert_allclose(found, expected, 0, allowed)


@seeds(1)
def test_sums(random, device):
    shape, dtype = 1 + random.integers(2 ** random.integers([9, 18])), random.choice(TYPES)
    a, b = (integers(random, shape, dtype) for _ in range(2))
    A, B = (sparse.upload(each, device=device) for each in (a, b))
    assert_same(A - B, a - b)
    assert_same(A.multiply(B), a.multiply(b))


@seeds(1)
def test_dense_operands_of_any_type(random, device):
    shape = 1 + random.integers(2 ** random.integers(9, size=2))
    a, b = (integers(random, shape, random.choice(TYPES)) for _ in range(2))
    A, dense = sparse.upload(a, device=device), b.toarray()
    assert_same(A.multiply(dense), a.multiply(dense))
    assert_same(dense - A, dense - a)
    assert_same(A + b, a + b)
    for axis in (None, 0, 1):
        assert_same(A.sum(axis), a.sum(axis))


@seeds(1)
def test_spgemm(random, device):
    rows, inner, columns = 1 + random.integers(2 ** random.integers([7, 11, 19]))
    shapes, dtype = [(rows, inner), (inner, columns), (rows, columns)], random.choice(TYPES)
    a, b, mask = (integers(random, shape, dtype) for shape in shapes)
    A, B, M = (sparse.upload(each, device=device) for each in (a, b, mask))
    found = (product := A @ B).to_scipy()
    assert found.has_canonical_format
    assert (found != a @ b).nnz == 0
    assert found.nnz <= (abs(a) @ abs(b)).nnz
    assert (sparse.spgemm(A, B, mask=M).to_scipy() != (a @ b).multiply(mask != 0)).nnz == 0
    assert (sparse.spgemm(-A, B, like=product).to_scipy() != -a @ b).nnz == 0


@seeds(1)
def test_triangular_solves(random, device):
    lower = bool(random.integers(2))
    a, b = dominant(random, random.choice(TYPES), scipy.sparse.tril if lower else scipy.sparse.triu)
    found = linalg.spsolve_triangular(sparse.upload(a, device=device), b, lower)
    assert_close(found, np.linalg.solve(a.toarray().astype(complex), b))


@seeds(1)
def test_incomplete_factors(random, device):
    a, b = dominant(random, random.choice(TYPES))
    product = np.matmul(*plain_ilu0(a.toarray().astype(complex)))
    assert_close(linalg.ilu0(sparse.upload(a, device=device)) @ b, np.linalg.solve(product, b))


@seeds(1)
@pytest.mark.parametrize("solver", ["cg", "bicgstab", "gmres"])
def test_iterative_solves(random, device, solver):
    a, b = dominant(random, random.choice(TYPES))
    a = a + a.conj().T if solver == "cg" else a
    A = sparse.upload(a, device=device)
    x, info = getattr(linalg, solver)(A, b, rtol=1e-3, M=linalg.jacobi(A))
    assert_solves(a, x, b, info, 1e-3)
