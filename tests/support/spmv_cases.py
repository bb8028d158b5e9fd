"""Hard matrices, and the check of a product with one."""

import numpy as np

from sparsewave import sparse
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
    return Csr.from_arrays(offsets, indices, values, (len(lengths), columns), dtype)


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
