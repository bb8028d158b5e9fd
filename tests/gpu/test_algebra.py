"""SpGEMM, triangular solves and ILU(0), at sizes where thousands of waves really run at once."""

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

from sparsewave import sparse
from sparsewave.benchmarks import families, suite
from sparsewave.sparse.linalg import ilu0, spsolve_triangular

SHRINK = 64


@pytest.fixture(scope="module", params=list(families.FAMILIES))
def matrix(request):
    [loaded] = suite.load(suite.select([request.param]), np.float64, SHRINK)
    return loaded.csr.to_scipy()


def dominant(matrix):
    return scipy.sparse.csr_array(matrix + scipy.sparse.diags_array(2 * abs(matrix).sum(1) + 1))


def test_a_square_is_scipys_and_repeats(gpu, matrix):
    A = sparse.upload(matrix, device=gpu)
    found, expected = (product := A @ A).to_scipy(), matrix @ matrix
    assert found.has_canonical_format
    assert found.nnz == (abs(matrix) @ abs(matrix)).nnz
    assert abs(found - expected).max() < 1e-12 * abs(expected).max()
    assert np.array_equal(sparse.spgemm(A, A, like=product).to_scipy().data, found.data)


@pytest.mark.parametrize("lower", [True, False])
def test_a_solve_is_scipys_and_repeats(gpu, matrix, lower):
    triangle = (scipy.sparse.tril if lower else scipy.sparse.triu)(dominant(matrix), format="csr")
    A, b = sparse.upload(triangle, device=gpu), triangle @ np.ones(matrix.shape[0])
    x = spsolve_triangular(A, b, lower)
    assert np.allclose(x, scipy.sparse.linalg.spsolve_triangular(triangle, b, lower), 1e-12, 0)
    assert all(np.array_equal(spsolve_triangular(A, b, lower), x) for _ in range(20))


def test_incomplete_factors_give_the_matrix_on_its_pattern(gpu, matrix):
    matrix = dominant(matrix).sorted_indices()
    M, factors = ilu0(sparse.upload(matrix, device=gpu)), matrix.copy()
    factors.data, x = M._factors.to_numpy(), np.ones(matrix.shape[0])
    lower = scipy.sparse.tril(factors, -1) + scipy.sparse.eye_array(len(x))
    product = lower @ scipy.sparse.triu(factors)
    assert abs(product.multiply(matrix != 0) - matrix).max() < 1e-12 * abs(matrix).max()
    assert np.allclose(M @ (product @ x), x, 1e-10, 0)
