"""Counts past 2^31. These need 32 GiB on the GPU, and the last one 64 GiB on the host."""

import os

import numpy as np
import pytest
import scipy.sparse

from sparsewave import sparse
from tests.support import huge_cases

SIZE = 2**31

pytestmark = pytest.mark.skipif("SPARSEWAVE_HUGE" not in os.environ, reason="needs SPARSEWAVE_HUGE")


@pytest.mark.parametrize("mapping", huge_cases.SPMM_MAPPINGS)
def test_spmm_with_that_many_outputs(gpu, mapping):
    huge_cases.check_spmm(gpu, SIZE, mapping)


@pytest.mark.parametrize("mapping", huge_cases.SPMV_MAPPINGS)
def test_spmv_with_that_many_entries(gpu, mapping):
    huge_cases.check_spmv_kernel(gpu, SIZE, mapping)


def test_planned_spmv_with_that_many_entries(gpu):
    huge_cases.check_planned_spmv(gpu, SIZE)


def test_spgemm_with_that_many_entries(gpu):
    rows, columns = SIZE // 2**16 + 1, 2**16
    left, right = np.ones((rows, 2), np.float32), np.ones((2, columns), np.float32)
    left[:, 0], right[0, ::2] = np.arange(rows) % 7 + 1, 0
    A, B = (sparse.upload(scipy.sparse.csr_array(each), device=gpu) for each in (left, right))
    product, ones = A @ B, np.ones(columns, np.float32)
    assert product.nnz == rows * columns
    assert np.array_equal(product @ ones, left @ (right @ ones))
