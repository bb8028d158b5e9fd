import copy
import gc
import pickle
import re

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import aslinearoperator, cg

from sparsewave import sparse
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.formats import planner
from tests.support.launch import mirror
from tests.support.library_cases import CSR, X
from tests.support.spmv_cases import upload

DEVICE = "emulator:gfx1101"
DENSE = np.array([[1, 0, 2], [0, 0, 4]], np.float32)


@pytest.fixture
def A():
    return sparse.upload(scipy.sparse.csr_array(DENSE), device=DEVICE)


def ones(length, dtype=np.float32, device=DEVICE):
    return sparse.to_device(np.ones(length, dtype), device=device)


def test_a_file_is_read(tmp_path):
    path = tmp_path / "a.mtx"
    path.write_text("%%MatrixMarket matrix coordinate real general\n2 3 2\n2 3 4\n1 1 1.5\n")
    A = sparse.read(path, device=DEVICE)
    assert (A.shape, A.nnz, A.dtype, A.device) == ((2, 3), 2, np.float32, DEVICE)
    assert (A @ [2, 0, 1]).tolist() == [3, 4]
    assert A.with_values([5, 6]).to_scipy().toarray().tolist() == [[5, 0, 0], [0, 0, 6]]


def test_transpose_and_diagonal_of_a_rectangle(A):
    np.testing.assert_array_equal(A.T.to_scipy().toarray(), DENSE.T)
    np.testing.assert_array_equal(A.T.T.to_scipy().toarray(), DENSE)
    assert A.diagonal().tolist() == A.T.diagonal().tolist() == [1, 0]


@pytest.mark.parametrize("place", [np.asarray, lambda a: sparse.to_device(a, device=DEVICE)])
def test_new_values_come_in_the_order_of_the_first(place):
    coo = scipy.sparse.coo_array(([1.0, 2, 3], ([1, 0, 0], [0, 2, 1])), dtype=np.float32)
    A, values = sparse.upload(coo, device=DEVICE), place(10 * coo.data)
    np.testing.assert_array_equal(
        A.with_values(values, "given").to_scipy().toarray(), 10 * coo.toarray()
    )
    np.testing.assert_array_equal(
        A.T.with_values(values, "given").to_scipy().toarray(), 10 * coo.toarray().T
    )


def test_new_values_reuse_the_plan_and_are_a_copy(A, monkeypatch):
    plans, plan = [], planner.plan
    monkeypatch.setattr(planner, "plan", lambda *given: plans.append(1) or plan(*given))
    values = ones(3)
    B = A.with_values(values)
    open_device(DEVICE).fill(values.address, 0, values.nbytes, 0)
    assert [(M @ [1, 1, 1]).tolist() for M in (A, B, A)] == [[3, 4], [2, 1], [3, 4]]
    assert len(plans) == 1


@pytest.mark.filterwarnings("ignore:x is rounded")
def test_scipy_solves_with_it():
    matrix = scipy.sparse.diags_array([-1.0, 4.0, -1.0], offsets=[-1, 0, 1], shape=(20, 20))
    solution, status = cg(sparse.upload(matrix, "float32", DEVICE), np.ones(20), rtol=1e-4)
    assert status == 0
    np.testing.assert_allclose(matrix @ solution, 1, atol=1e-3)


def test_it_is_a_linear_operator_from_both_sides(A):
    operator = aslinearoperator(A)
    np.testing.assert_array_equal(operator @ np.eye(3), DENSE)
    np.testing.assert_array_equal(operator.H @ np.eye(2), DENSE.T)


def test_explain_names_each_schedule_in_use(A):
    sparse.spmv(A, [1, 1, 1], mapping="wave-per-row")
    assert re.search(
        r"schedule wave-per-row.*kernel wave_per_row: \d+ registers", A.explain(), re.DOTALL
    )


def test_a_block_size_may_be_a_numpy_integer(A):
    y = sparse.spmv(A, [1, 1, 1], mapping="wave-per-row", block_size=np.int64(64))
    assert y.tolist() == [3, 4]


def test_closing_frees_memory_without_the_collector():
    gc.collect()
    before = open_device(DEVICE).free_memory()
    with upload(CSR, DEVICE) as A:
        A.T.T @ X, A.T @ X, sparse.spmv(A, X, mapping="thread-per-row")
        assert open_device(DEVICE).free_memory() < before
    assert open_device(DEVICE).free_memory() == before
    with pytest.raises(ValueError, match="the matrix is closed"):
        A @ X


def closed():
    with ones(3) as array:
        return array


def repeated_element():
    return mirror(open_device(DEVICE), {"y": np.broadcast_to(np.float32(0), 2)})["y"]


@pytest.mark.parametrize(
    "name, make, message",
    [
        ("x", lambda: [1, 1], r"x has shape \(2,\), but a matrix of shape \(2, 3\) needs \(3,\)"),
        ("x", lambda: ones(4), r"x has shape \(4,\), but"),
        ("x", lambda: np.ones(3), "x has type float64, but the matrix has float32"),
        ("x", lambda: ones(3, np.float16), "x has type float16, but the matrix has float32"),
        ("x", lambda: np.ones(3, np.complex128), "x has type complex128"),
        ("x", lambda: [1e300, 0, 0], "overflows float32"),
        ("x", lambda: [[1], [1, 2]], "x cannot be read as an array"),
        ("x", lambda: np.ma.masked_equal([1, 2, 3], 2), "x has masked elements"),
        ("x", lambda: scipy.sparse.eye_array(3), "x must be a dense array, not a dia_array"),
        ("x", lambda: ones(3, device="emulator:gfx942"), f"gfx942, but the matrix is on {DEVICE}"),
        ("x", closed, "x is closed"),
        ("out", lambda: ones(3), r"out has shape \(3,\), but"),
        ("out", lambda: np.ones(2), "out has type float64, but the matrix has float32"),
        ("out", lambda: [0, 0], "out must be a NumPy or device array, not a list"),
        ("out", lambda: np.frombuffer(bytes(8), np.float32), "out is read-only"),
        ("out", repeated_element, "its elements overlap"),
        ("alpha", lambda: 1j, "alpha must be a real number, not 1j"),
        ("beta", lambda: 1, "beta is not 0, so out must be given"),
        ("mapping", lambda: "fastest", "'fastest'"),
        ("block_size", lambda: 64.0, "the block size must be an integer, not 64.0"),
        ("stream", lambda: "0", "stream must be a stream or its integer handle"),
        ("A", lambda: DENSE, "A must come from sparse.upload"),
    ],
)
def test_a_wrong_argument_is_explained(A, name, make, message):
    with pytest.raises(ValueError, match=message) as raised:
        sparse.spmv(**{"A": A, "x": [1, 1, 1], name: make()})
    assert isinstance(raised.value, sparse.SparseWaveError)


@pytest.mark.parametrize("duplicate", [pickle.dumps, copy.deepcopy])
def test_what_is_on_a_device_says_how_to_copy_it(A, duplicate):
    for held in (A, A @ ones(3)):
        with pytest.raises(ValueError, match=r"cannot be pickled or deep-copied; to_scipy\(\)"):
            duplicate(held)
