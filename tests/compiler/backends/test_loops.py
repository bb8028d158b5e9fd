"""LLVM 24 once gave every fourth score of these rows the value of the first."""

import numpy as np
import pytest
import scipy.special

from sparsewave import sparse

SCORES = np.arange(8.0)


@pytest.mark.parametrize("chip", ["gfx90a", "gfx942"])
def test_a_loop_that_loads_ahead_keeps_both_halves_of_a_wide_load(chip):
    A = sparse.upload_csr([0, 8], range(8), SCORES, (1, 8), "float64", f"emulator:{chip}")
    weights = scipy.special.softmax(SCORES)
    np.testing.assert_allclose(sparse.softmax(A).to_scipy().data, weights, rtol=1e-14)
    mean = sparse.aggregate(A, lambda e: (e.value, e.index), reduce="softmax")
    np.testing.assert_allclose(mean, [weights @ np.arange(8)], rtol=1e-14)
