"""The order and the type of the numbers that users hand over."""

import numpy as np
import pytest
import scipy.sparse
from scipy.sparse.linalg import cg

from sparsewave import sparse

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

DEVICE = "emulator:gfx1101"
DENSE = np.array([[1, 2], [3, 4]], np.float32)
SHUFFLED = scipy.sparse.coo_array(([4.0, 1, 3, 2], ([1, 0, 1, 0], [1, 0, 0, 1])))
REPEATED = scipy.sparse.coo_array(([1.0, 2, 3, 1, 3], ([0, 0, 1, 1, 1], [0, 1, 0, 1, 1])))


def put(array, dtype=None):
    return sparse.to_device(array, dtype, DEVICE)


def upload(matrix=None, dtype="float32"):
    return sparse.upload(scipy.sparse.csr_array(DENSE) if matrix is None else matrix, dtype, DEVICE)


def dense(A):
    return A.to_scipy().toarray().tolist()


places = pytest.mark.parametrize("place", [np.float32, lambda array: put(array, "float32")])
TWO_ORDERS = {
    "csc": lambda: (upload(scipy.sparse.csc_array(DENSE)), [1, 3, 2, 4], DENSE),
    "shuffled": lambda: (upload(SHUFFLED), SHUFFLED.data, DENSE),
    "transposed": lambda: (upload().T, [1, 2, 3, 4], DENSE.T),
    "shuffled and transposed": lambda: (upload(SHUFFLED).T, SHUFFLED.data, DENSE.T),
    "repeated": lambda: (upload(REPEATED), REPEATED.data, DENSE),
}


@places
@pytest.mark.parametrize("name", TWO_ORDERS)
def test_csr_order_is_that_of_to_scipy_and_sddmm(name, place):
    A, _, expected = TWO_ORDERS[name]()
    assert dense(A.with_values(place(2 * A.to_scipy().data), "csr")) == (2 * expected).tolist()
    out = sparse.sddmm(A, DENSE, DENSE, out=place(np.zeros(4)))
    B, expected = A.with_values(out, order="csr"), expected * (DENSE @ DENSE)
    assert (B @ [1, 10]).tolist() == (expected @ [1, 10]).tolist()
    assert dense(B.T) == expected.T.tolist()


@places
@pytest.mark.parametrize("name", TWO_ORDERS)
def test_the_given_order_is_the_default_and_warns_unless_named(name, place):
    A, given, expected = TWO_ORDERS[name]()
    values = place(given)
    assert dense(A.with_values(values, order="given")) == expected.tolist()
    with pytest.warns(UserWarning, match='order="csr"') as caught:
        assert dense(A.with_values(values)) == expected.tolist()
    assert caught[0].filename == __file__


def test_one_order_needs_no_name():
    for A in upload(), upload(scipy.sparse.coo_array(DENSE)), upload().T.T:
        assert dense(A.with_values([5, 6, 7, 8])) == [[5, 6], [7, 8]]


@places
def test_a_wrong_order_or_count_is_explained(place):
    with pytest.raises(ValueError, match='"given" or "csr", not \'csc\''):
        upload().with_values(place(np.ones(4)), order="csc")
    with pytest.raises(ValueError, match=r"shape \(5,\), but the matrix needs \(4,\)"):
        upload(REPEATED).with_values(place(np.ones(5)), order="csr")


@pytest.mark.parametrize(
    "use",
    [
        lambda A: A.matvec(np.array([0.1, 1])),
        lambda A: A.rmatvec(np.array([0.1, 1])),
        lambda A: cg(A, np.array([0.1, 1]), maxiter=3),
        lambda A: A @ [0.1, 1],
        lambda A: A @ put([2**24 + 1, 1]),
        lambda A: sparse.sddmm(A, DENSE, [[0.1, 1], [1, 1]]),
    ],
)
def test_rounding_an_operand_warns_once(use):
    A = upload()
    with pytest.warns(UserWarning, match='rounded from .*64 to .*dtype="float64"') as caught:
        use(A), use(A)
    assert len(caught) == 1
    use(upload(dtype="float64"))


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_an_operand_that_fits_does_not_warn(dtype):
    A = upload(dtype=dtype)
    assert A.matvec(np.array([0.5, 1])).tolist() == [2.5, 5.5]
    assert np.isnan(A.matvec(np.array([np.nan, np.inf]))).all()


@pytest.mark.parametrize("kind", ["bool", "int8", "uint16", "int32", ">i4", "int64", "uint64"])
def test_integers_keep_their_type_and_products_take_them(kind):
    x = put(np.array([0, 1], kind))
    for dtype in "float32", "float64":
        assert (upload(dtype=dtype) @ x).to_numpy().tolist() == [2, 4]
    for array in x, sparse.to_device(x, kind), put([0.0, 1.0], kind):
        assert (array.dtype.name, array.to_numpy().tolist()) == (np.dtype(kind).name, [0, 1])


def test_every_operand_may_hold_integers():
    A, B, out = upload(dtype="float64"), put([[1, 2], [3, 4]]), put([10, 20])
    assert (A @ B).to_numpy().tolist() == (DENSE @ DENSE).tolist()
    assert dense(sparse.sddmm(A, B, B)) == (DENSE * (DENSE @ DENSE)).tolist()
    assert sparse.attention(A, B, B, B, scale=0).to_numpy().tolist() == [[2, 3], [2, 3]]
    assert dense(A.with_values(put([5, 6, 7, 8]))) == [[5, 6], [7, 8]]
    for expected in [11.5, 23.5], [13, 27]:
        sparse.spmv(A, put([1, 1]), alpha=0.5, beta=1.0, out=out)
        assert out.to_numpy().tolist() == expected


def test_integers_that_another_library_shares_cannot_take_a_result():
    out = put([10, 20])
    out.__dlpack__()
    with pytest.raises(ValueError, match="out has type int64, but the matrix has float64"):
        sparse.spmv(upload(dtype="float64"), [1, 1], out=out)
    assert out.to_numpy().tolist() == [10, 20]


@pytest.mark.parametrize("dtype", ["float32", None])
def test_to_device_feeds_a_matrix_with_no_plan(dtype):
    arrays = put([0, 1, 2], "int32"), put([1, 0], "int32"), put([2, 3], dtype)
    A = sparse.upload_csr(*arrays, (2, 2), plan=False)
    assert (A @ put([1, 10])).to_numpy().tolist() == [20, 3]


@pytest.mark.parametrize(
    "value, dtype", [(0.5, "int32"), (np.nan, "int64"), (2**31, "int32"), (-1, "uint64"), (2, bool)]
)
def test_an_integer_type_must_hold_every_element(value, dtype):
    with pytest.raises(ValueError, match=f"holds {value}, which {np.dtype(dtype)} cannot"):
        put([1, value], dtype)


@pytest.mark.parametrize("rows", [2**31, 2**40, 2**62])
def test_too_many_rows_are_refused(rows):
    tall = scipy.sparse.coo_array(([1.0], ([rows - 1], [0])), shape=(rows, 1))
    for make in lambda: upload(tall), lambda: upload(tall.tocsc()), lambda: upload(tall.T).T:
        with pytest.raises(sparse.SparseWaveError, match=f"this one has {rows:,}"):
            make()
