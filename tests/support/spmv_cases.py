"""SpMV on hard inputs. A test module subclasses this, and supplies `device` and `dtype`."""

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.runtime.formats import planner
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.tools.running import reference

_AROUND_THRESHOLDS = [2**power + step for power in range(1, 12) for step in (-1, 0, 1)]
STRUCTURES = {
    # Each is its rows' lengths, and its number of columns.
    "no rows": ([], 7),
    "no columns": ([0] * 5, 0),
    "no entries": ([0] * 70, 9),
    "one entry": ([1], 1),
    "runs of empty rows": ([0] * 70 + [3, 1, 9] + [0] * 300 + [40, 2] + [0] * 65, 100),
    "lengths around thresholds": ([*_AROUND_THRESHOLDS, 95, 96, 97], 2100),
    "one row holds nearly all": ([1, 0, 7000, 2], 70_000),
}


def matrix_with(lengths, columns, dtype, seed=0):
    random = np.random.default_rng(seed)
    picks = [random.choice(columns, length, replace=False) for length in lengths if length]
    indices = np.concatenate([np.zeros(0, int), *picks])
    values = random.uniform(-1, 1, len(indices))
    offsets = np.cumsum([0, *lengths])
    return Csr.from_arrays(offsets, indices, values, (len(lengths), columns), dtype).in_own_order()


def banded(lengths, dtype=np.float32):
    offsets = np.cumsum([0, *lengths]).astype(np.int32)
    columns = (np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)).astype(np.int32)
    shape = len(lengths), max(lengths, default=0)
    return Csr(offsets, columns, np.ones(len(columns), dtype), shape)


def upload(csr, device):
    return sparse.upload_csr(csr.offsets, csr.columns, csr.values, csr.shape, device=device)


def vector(length, dtype, seed=1):
    return np.random.default_rng(seed).uniform(-1, 1, length).astype(dtype)


def assert_product(result, csr, x, alpha=1.0, beta=0.0, y=None):
    if isinstance(result, sparse.DeviceArray):
        result = result.to_numpy()
    assert result.dtype == csr.values.dtype
    comparison = reference.product(csr, x, alpha, beta, y).compare(result)
    assert comparison.is_right, comparison


@pytest.mark.parametrize("mapping", planner.MAPPINGS["spmv"])
class SpmvCases:
    @pytest.mark.parametrize("structure", STRUCTURES)
    def test_structure(self, device, dtype, mapping, structure):
        csr = matrix_with(*STRUCTURES[structure], dtype)
        x = vector(csr.shape[1], dtype)
        y = sparse.to_device(np.full(csr.shape[0], np.nan, dtype), device=device)
        with upload(csr, device) as A:
            sparse.spmv(A, x, out=y, mapping=mapping)
            assert_product(y, csr, x)

    @pytest.mark.parametrize("lengths", [[0, 0, 0], [2, 0, 3300, 5]], ids=["empty", "split row"])
    def test_beta_applies_once_in_each_call(self, device, dtype, mapping, lengths):
        csr = matrix_with(lengths, 4000, dtype)
        A, x, y = upload(csr, device), vector(4000, dtype), vector(len(lengths), dtype, seed=2)
        for alpha, beta in [(2.0, -0.5), (-3.0, 1.0)]:
            old = y.copy()
            assert sparse.spmv(A, x, alpha=alpha, beta=beta, out=y, mapping=mapping) is y
            assert_product(y, csr, x, alpha, beta, old)

    def test_inf_and_nan_reach_only_rows_that_store_their_column(self, device, dtype, mapping):
        csr = matrix_with([0, 1, 2, 3, 5, 9] * 20, 40, dtype)
        x = vector(40, dtype)
        x[[0, 17, 39]] = np.nan, np.inf, -np.inf
        y = sparse.spmv(upload(csr, device), x, mapping=mapping)
        assert 0 < np.count_nonzero(np.isfinite(y)) < len(y)
        assert_product(y, csr, x)

    def test_unsorted_and_repeated_columns_add_up(self, device, dtype, mapping):
        columns, values = np.array([2, 0, 2, 1]), np.array([1, 2, 4, 8], dtype)
        A = sparse.upload_csr([0, 3, 3, 4], columns, values, (3, 5), device=device)
        assert sparse.spmv(A, [1, 10, 100, 7, 7], mapping=mapping).tolist() == [502, 0, 80]
        assert columns.tolist() == [2, 0, 2, 1]
