"""A matrix's operators give what those of SciPy's `csr_array` do."""

import operator
import subprocess
import sys

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse import linalg

from sparsewave import sparse
from sparsewave.runtime.calls import call
from tests.support.algebra import EMULATOR, assert_same, laplacian, random_matrix
from tests.support.devices import each_narrow_float

CASES = [((0, 0), 0), ((0, 3), 0), ((4, 0), 0), ((5, 7), 0), ((1, 1), 1), ((9, 40), 0.5)]
CASES += [((70, 33), 0.15), ((2, 300), 0.9)]
ENTRYWISE = (operator.add, operator.sub, operator.mul)


@pytest.fixture(params=CASES, ids=str)
def pair(request):
    """Small integers, so that sums are exact and often cancel."""
    rng = np.random.default_rng(request.param_index)
    return random_matrix(rng, *request.param), random_matrix(rng, *request.param)


@pytest.fixture
def a():
    return random_matrix(np.random.default_rng(0), (6, 9), 0.4)


def test_two_matrices(device, pair):
    a, b = pair
    A, B = (sparse.upload(each, device=device) for each in pair)
    for apply in ENTRYWISE:
        assert_same(apply(A, B), apply(a, b))
    assert_same(A - A, a - a)
    assert_same(A.multiply(b), a * b)


def test_a_sparse_row_or_column_broadcasts_in_a_product(a):
    row, column, one = a[[1]], a[:, [2]], scipy.sparse.csr_array([[2.0]])
    infinite = (a != 0) * np.inf
    for left, right in (a, row), (column, a), (row, column), (one, a), (infinite, column):
        expected = left * right
        expected.eliminate_zeros()
        assert_same(sparse.upload(left, device=EMULATOR) * right, expected)


def test_reductions_and_copies(device, pair):
    a, _ = pair
    A = sparse.upload(a, device=device)
    assert_same(A.toarray(), a.toarray())
    for axis in (None, 0, -1):
        assert_same(A.sum(axis), a.sum(axis))
    assert_same(A.sum(np.int64(0)), a.sum(0))
    for offset in (0, 2, -3, 10**6):
        assert_same(A.diagonal(offset), a.diagonal(offset))
        assert_same(A.trace(offset), a.trace(offset))
    for name in ("data", "indices", "indptr"):
        assert getattr(A, name).to_numpy().tolist() == getattr(a, name).tolist()


def test_dense_operands(device, pair):
    a, b = pair
    A, full = sparse.upload(a, device=device), 2 ** b.toarray()
    for dense in (full, full[:1], full[:, :1], full.sum(0) ** 0)[: 4 if full.size else 1]:
        assert_same(A * dense, a * dense)
        assert_same(A / dense, a / dense)
        assert_same(dense - A, dense - a)
    assert_same((A - sparse.to_device(full, device=device)).to_numpy(), a - full)


def test_products_from_the_left(device, a):
    A, X = sparse.upload(a, device=device), np.arange(18.0).reshape(3, 6)
    for x in (X[0], X):
        assert_same(x @ A, x @ a)
        assert_same((sparse.to_device(x, device=device) @ A).to_numpy(), x @ a)


def test_a_long_sum(device):
    values = np.random.default_rng(0).integers(-9, 9, 5000).astype(float)
    assert sparse.upload(scipy.sparse.csr_array([values]), device=device).sum() == values.sum()


@pytest.mark.parametrize(
    "expression",
    [
        *("2 * A", "A * 0", "A / 4", "-A", "abs(A)", "A.conj()", "A.dot(3)", "0 - A"),
        *("sum([A, A, -A])", "np.float32(2) * A", "A * np.array(2)", "A.astype('f4')"),
        *("A.astype('f4') * 0.5", "A.astype('f4') * np.float64(2)", "A.astype('f4') + A"),
        *("A.astype('f4') * np.arange(9)", "A * list(range(9))", "np.sum(A)", "A.ndim"),
        *("A.sum(dtype='f4')", "A.dot(np.ones((9, 1)))", "np.arange(9) * A"),
        *("A.toarray('F').strides", "A.sum(axis=(1,))"),
    ],
)
def test_an_expression(a, expression):
    A = sparse.upload(a, device=EMULATOR)
    assert_same(eval(expression, globals(), {"A": A}), eval(expression, globals(), {"A": a}))


@each_narrow_float
def test_narrow_floats_keep_their_type(a, device, dtype):
    A = sparse.upload(a, dtype, device)
    for found, expected in (A + 2 * A, 3 * a), (A @ A.T, a @ a.T):
        assert found.dtype == A.dtype
        assert np.array_equal(found.toarray(), expected.toarray())


def test_an_infinity_times_an_absent_entry_is_nan():
    a, b = scipy.sparse.csr_array([[np.inf, 0, 1]]), scipy.sparse.csr_array([[0, np.nan, 2]])
    assert_same(sparse.upload(a, device=EMULATOR) * b, a * b)


def test_a_view_is_made_canonical(device):
    arrays = np.array([0, 3, 4]), np.array([2, 0, 2, 1]), np.array([1.0, 2, -4, 8])
    on_device = (sparse.to_device(each, device=device) for each in arrays)
    A, a = sparse.upload_csr(*on_device, (2, 3), plan=False), np.array([[2.0, 0, -3], [0, 8, 0]])
    assert_same((abs(A) + A * A).toarray(), abs(a) + a * a)
    assert A.indices.to_numpy().tolist() == [0, 2, 1]


def test_a_sum_on_one_pattern_shares_it(a):
    a.eliminate_zeros()
    A = sparse.upload(a, device=EMULATOR)
    assert (A + 2 * A)._matrix.pattern is A._matrix.pattern


def test_writing_to_data_leaves_the_matrix_as_it_is():
    A = sparse.upload(scipy.sparse.eye_array(3), device=EMULATOR)
    sparse.spmv(A, np.zeros(3), out=A.data)
    assert A.trace() == 3


@pytest.mark.parametrize(
    "expression",
    [
        *("A + 1", "1 / A", "A / A", "A ** 2", "A > 0", "A != 0", "A == a", "A[0]", "A.power(2)"),
        *("A.sum(out=np.ones(1))", "np.sqrt(A)", "np.max(A)", "operator.iadd(a.toarray(), A)"),
        "A.toarray(out=a.toarray())",
    ],
)
def test_what_is_unsupported_points_to_scipy(a, expression):
    with pytest.raises((sparse.SparseWaveError, AttributeError), match=r"to_scipy\(\)"):
        eval(expression, globals(), {"A": sparse.upload(a, device=EMULATOR), "a": a})


@pytest.mark.parametrize(
    "expression, message",
    [
        ("A * a[:2]", r"cannot multiply matrices of shapes \(6, 9\) and \(2, 9\)"),
        ("A.toarray('K')", "order must be"),
        ("A + A.T", r"cannot add matrices of shapes \(6, 9\) and \(9, 6\)"),
        ("A - sparse.upload(a, device='emulator:gfx942')", "the other is on emulator:gfx942"),
        ("A * np.ones(6)", r"shape \(6,\), which does not broadcast to \(6, 9\)"),
        ("np.ones(9) @ A", "a vector or rows of 6 elements"),
        ("A * 'text'", "must hold"),
        ("A + None", "not a NoneType"),
        ("A / 0", "divided by zero"),
        ("A.astype('f4') / 1e-40", r"the factor 1e\+40 overflows float32"),
        ("A.transpose((0, 1))", "axes must be"),
        ("A.sum(2)", "axis must be"),
        ("A.trace(0.5)", "must be an integer"),
        ("A.astype(int)", "dtype must be one of"),
        ("A.astype('f4', casting='safe')", "does not convert float64 to float32"),
    ],
)
def test_bad_operands(a, expression, message):
    with pytest.raises(sparse.SparseWaveError, match=message):
        eval(expression, globals(), {"A": sparse.upload(a, device=EMULATOR), "a": a})


def test_matrices_compare_by_identity(a):
    A, B = (sparse.upload(a, device=EMULATOR) for _ in range(2))
    assert [None, A, B].index(B) == {A: 1, B: 2}[B] == 2


def test_scipy_does_not_compute_on_the_host_in_silence(a):
    A = sparse.upload(a, device=EMULATOR)
    with pytest.warns(UserWarning, match="SciPy copies this matrix to the host"):
        assert_same((a.T @ A).toarray(), (a.T @ a).toarray())


def test_a_scipy_that_does_not_know_the_matrix_leaves_the_product_to_it(a):
    """Before 1.16, SciPy's operators return NotImplemented."""
    A = sparse.upload(a, device=EMULATOR)
    assert_same(A.__rmatmul__(a.T).toarray(), (a.T @ a).toarray())
    with pytest.raises(sparse.SparseWaveError, match="ambiguous"):
        A.__rmul__(scipy.sparse.csr_matrix(a))


def test_the_library_needs_no_private_part_of_scipy():
    code = "import sys; sys.modules['scipy._lib._sparse'] = None; import sparsewave.sparse"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_operator_rounds_a_wider_array_as_dot_does(a):
    x = np.arange(9) / 7
    for product in (lambda A: A @ x, lambda A: x @ A.T):
        with pytest.warns(UserWarning, match="x is rounded from float64"):
            found = product(sparse.upload(a, "float32", EMULATOR))
        np.testing.assert_allclose(found, np.float32(a @ x), atol=1e-6, strict=True)


@pytest.mark.filterwarnings("error")
def test_scipys_exponential():
    a, B = -laplacian(4) / 8, np.random.default_rng(0).random((16, 2))
    found = linalg.expm_multiply(sparse.upload(a, device=EMULATOR), B)
    np.testing.assert_allclose(found, linalg.expm_multiply(a, B), rtol=1e-12)


@pytest.mark.filterwarnings("ignore:splu converted", "ignore:SciPy copies")
def test_scipys_eigensolvers(monkeypatch):
    a, X = laplacian(4), np.random.default_rng(0).random((16, 2))
    A, exact = sparse.upload(a, device=EMULATOR), np.linalg.eigvalsh(a.toarray())
    np.testing.assert_allclose(linalg.eigsh(A, 1, v0=X[:, 0])[0], exact[-1:])
    np.testing.assert_allclose(linalg.eigsh(A, 1, sigma=0, v0=X[:, 0])[0], exact[:1])
    np.testing.assert_allclose(linalg.lobpcg(A, X, tol=1e-4, maxiter=50)[0], exact[:-3:-1])
    names, load = [], call.load
    monkeypatch.setattr(call, "load", lambda *given: names.append(given[1].name) or load(*given))
    assert_same(linalg.aslinearoperator(2 * A) @ np.eye(16, 2), 2 * a @ np.eye(16, 2))
    assert names[-1:] == ["spmm"]


def test_cupys_solvers_get_their_own_kind_of_array(a):
    class CupyArray:
        __module__ = "cupy"

        def __init__(self, shape, dtype):
            self.shape, self.dtype = shape, dtype
            self.array = sparse.to_device(np.ones(shape, dtype), device=EMULATOR)
            self.__dlpack__ = self.array.__dlpack__
            self.__dlpack_device__ = self.array.__dlpack_device__

    A = sparse.upload(a, device=EMULATOR)
    assert_same(A.matvec(CupyArray((9,), A.dtype)).array.to_numpy(), a @ np.ones(9))
    assert_same(A.rmatvec(CupyArray((6, 2), A.dtype)).array.to_numpy(), a.T @ np.ones((6, 2)))
