import numpy as np
import pytest

from tests.support.spmv_cases import matrix_with
from tests.support.view_cases import check, view_of


@pytest.mark.parametrize("width", [1, 8, 32, 128])
@pytest.mark.parametrize("rows, length", [(20_000, 5), (2000, 60), (300, 700)])
def test_even_rows_repeat_their_bits(gpu, width, rows, length):
    csr = matrix_with(np.random.default_rng(0).integers(2 * length, size=rows), 3000, "float32")
    A = view_of(csr, gpu)
    assert check(A, csr, width, gpu).tobytes() == check(A, csr, width, gpu).tobytes()


@pytest.mark.parametrize("width", [1, 8, 32, 128])
def test_a_large_skewed_matrix_repeats_its_bits(gpu, width):
    lengths = np.random.default_rng(0).zipf(1.8, 5000).clip(max=2000) - 1
    csr = matrix_with([*lengths, 150_000, 0], 200_000, "float32")
    A = view_of(csr, gpu)
    assert check(A, csr, width, gpu).tobytes() == check(A, csr, width, gpu).tobytes()
