import numpy as np
import pytest
import scipy.sparse
import scipy.special

from sparsewave import sparse


@pytest.mark.parametrize("chip, dtype", [("gfx1101", "float32"), ("gfx942", "float64")])
def test_each_row_is_normalized(chip, dtype):
    random = np.random.default_rng(0)
    lengths = [3, 0, 9000, 1, 300]
    rows = np.repeat(np.arange(len(lengths)), lengths)
    columns = np.concatenate([random.permutation(length) for length in lengths])
    values = (1000 + random.normal(size=len(rows))).astype(dtype)
    matrix = scipy.sparse.coo_array((values, (rows, columns)))

    found = sparse.softmax(sparse.upload(matrix, device=f"emulator:{chip}")).to_scipy()

    expected = matrix.tocsr()
    parts = np.split(expected.data.astype(np.float64), expected.indptr[1:-1])
    weights = np.concatenate([scipy.special.softmax(part) for part in parts if part.size])
    np.testing.assert_array_equal(found.indices, expected.indices)
    np.testing.assert_allclose(found.data, weights, rtol=50 * np.finfo(dtype).eps)


def test_a_matrix_with_no_entries():
    empty = sparse.upload(scipy.sparse.csr_array((3, 2)), device="emulator")
    assert sparse.softmax(empty).to_scipy().nnz == 0
