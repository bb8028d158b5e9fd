"""Needs a compiler, or a pack made with `--candidates`."""

from sparsewave import sparse
from tests.support.spmv_cases import assert_product, matrix_with, upload, vector


def test_the_winner_is_right_and_remembered(gpu):
    csr, x = matrix_with([3, 0, 40] * 500 + [5000], 6000, "float32"), vector(6000, "float32")
    for report in ("tuned, with", "tuned earlier"):
        A = upload(csr, gpu)
        assert_product(sparse.spmv(A, x, tune=True), csr, x)
        assert report in A.explain()
        assert "wrong" not in A.explain()
