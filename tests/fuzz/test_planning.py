"""Random entries become SciPy's CSR, and random layouts of them the reference's arrays."""

import numpy as np
import pytest
import scipy.sparse

from sparsewave import sparse
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.devices.emulator import EmulatorDevice
from tests.fuzz.settings import SCALE
from tests.support.reference_planner import check_random_layouts


def random_entries(random):
    """Rows and columns are skewed, so there are duplicates, empty rows and long ones."""
    shape = 1 + random.integers(2 ** random.integers([10, 18]))
    count, skew = random.integers(2 ** random.integers(14)), random.choice([1, 2, 8], (2, 1))
    rows, columns = (random.random((2, count)) ** skew * shape[:, None]).astype(int)
    rows = random.permutation(shape[0])[rows]
    return scipy.sparse.coo_array((random.integers(1, 9, count) / 2, (rows, columns)), shape)


@pytest.mark.parametrize("seed", range(6 * SCALE))
def test_a_random_matrix_is_sorted_transposed_and_packed(seed, device, monkeypatch):
    random, opened = np.random.default_rng(seed), open_device(device)
    if isinstance(opened, EmulatorDevice):
        monkeypatch.setattr(opened, "seed", seed)
        monkeypatch.setattr(opened, "cohorts", int(random.choice([1, 2, 5])))
    given = random_entries(random)
    A, expected = sparse.upload(given, device=device), given.tocsr()
    if seed % 2 and given.shape[1] < 5000:
        A, expected = A.T.with_values(given.data, "given"), expected.T.tocsr()
    found = A.to_scipy()
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), name)
    check_random_layouts(A, random)
