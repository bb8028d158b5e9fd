"""SpMV on hard inputs."""

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.runtime.formats import planner
from tests.support.devices import each_wide_float
from tests.support.spmv_cases import STRUCTURES, assert_product, matrix_with, upload, vector

pytestmark = [each_wide_float, pytest.mark.parametrize("mapping", planner.MAPPINGS["spmv"])]


@pytest.mark.parametrize("structure", STRUCTURES)
def test_structure(device, dtype, mapping, structure):
    csr = matrix_with(*STRUCTURES[structure], dtype)
    x = vector(csr.shape[1], dtype)
    y = sparse.to_device(np.full(csr.shape[0], np.nan, dtype), device=device)
    with upload(csr, device) as A:
        sparse.spmv(A, x, out=y, mapping=mapping)
        assert_product(y, csr, x)


@pytest.mark.parametrize("lengths", [[0, 0, 0], [2, 0, 3300, 5]], ids=["empty", "split row"])
def test_beta_applies_once_in_each_call(device, dtype, mapping, lengths):
    csr = matrix_with(lengths, 4000, dtype)
    A, x, y = upload(csr, device), vector(4000, dtype), vector(len(lengths), dtype, seed=2)
    for alpha, beta in [(2.0, -0.5), (-3.0, 1.0)]:
        old = y.copy()
        assert sparse.spmv(A, x, alpha=alpha, beta=beta, out=y, mapping=mapping) is y
        assert_product(y, csr, x, alpha, beta, old)


def test_inf_and_nan_reach_only_rows_that_store_their_column(device, dtype, mapping):
    csr = matrix_with([0, 1, 2, 3, 5, 9] * 20, 40, dtype)
    x = vector(40, dtype)
    x[[0, 17, 39]] = np.nan, np.inf, -np.inf
    y = sparse.spmv(upload(csr, device), x, mapping=mapping)
    assert 0 < np.count_nonzero(np.isfinite(y)) < len(y)
    assert_product(y, csr, x)


def test_unsorted_and_repeated_columns_add_up(device, dtype, mapping):
    columns, values = np.array([2, 0, 2, 1]), np.array([1, 2, 4, 8], dtype)
    A = sparse.upload_csr([0, 3, 3, 4], columns, values, (3, 5), device=device)
    assert sparse.spmv(A, [1, 10, 100, 7, 7], mapping=mapping).tolist() == [502, 0, 80]
    assert columns.tolist() == [2, 0, 2, 1]
