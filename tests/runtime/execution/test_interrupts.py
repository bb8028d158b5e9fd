import numpy as np
import pytest
import scipy.sparse

from sparsewave import sparse
from tests.support.interrupts import check_survives_interrupts

DEVICE = "emulator:gfx1101"
SIZE = 9000
LONG_ROWS = scipy.sparse.vstack([np.ones((3, SIZE)), scipy.sparse.eye_array(20, SIZE)], "csr", "f")


def put(array):
    return sparse.to_device(array, device=DEVICE)


@pytest.mark.parametrize("way", ["spmv", "repeated spmv", "spmm", "no plan"])
def test_products_are_right_after_ctrl_c(way):
    if way == "no plan":
        arrays = map(put, (LONG_ROWS.indptr, LONG_ROWS.indices, LONG_ROWS.data))
        A = sparse.upload_csr(*arrays, LONG_ROWS.shape, plan=False)
    else:
        A = sparse.upload(LONG_ROWS, device=DEVICE)
    x = np.ones((SIZE, 2) if way == "spmm" else SIZE, np.float32)

    def product():
        x[...] += 1  # An earlier product's partial sums must not pass for this one's.
        if way == "repeated spmv":
            return sparse.spmv(A, put(x), out=put(np.full(A.shape[0], np.nan, "f"))).to_numpy()
        return A @ x

    product()  # After this one and the next, a repeated call comes from the launch cache.
    check_survives_interrupts(product, lambda y: np.array_equal(y, LONG_ROWS @ x))
