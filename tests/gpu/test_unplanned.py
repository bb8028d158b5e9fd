import numpy as np
import pytest

from tests.support.spmv_cases import matrix_with
from tests.support.unplanned_cases import UnplannedCases, borrowed, check


@pytest.fixture
def device(gpu):
    return gpu


class TestUnplanned(UnplannedCases):
    pass


@pytest.mark.parametrize("width", [1, 8, 32, 128])
def test_a_large_skewed_matrix_repeats_its_bits(gpu, width):
    lengths = np.random.default_rng(0).zipf(1.8, 5000).clip(max=2000) - 1
    csr = matrix_with([*lengths, 150_000, 0], 200_000, "float32")
    A = borrowed(csr, gpu)
    assert check(A, csr, width, gpu).tobytes() == check(A, csr, width, gpu).tobytes()
