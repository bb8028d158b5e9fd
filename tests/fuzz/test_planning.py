"""Random entries become SciPy's CSR, and random layouts of them the reference's arrays."""

import numpy as np

from sparsewave import sparse
from tests.fuzz.matrices import seeds, skewed
from tests.support.reference_planner import check_random_layouts


@seeds(6)
def test_a_random_matrix_is_sorted_transposed_and_packed(random, device):
    given = skewed(random, 1 + random.integers(2 ** random.integers([10, 18])), most=2**13)
    A, expected = sparse.upload(given, device=device), given.tocsr()
    if random.integers(2) and given.shape[1] < 5000:
        A, expected = A.T.with_values(given.data, "given"), expected.T.tocsr()
    found = A.to_scipy()
    for name in ("indptr", "indices", "data"):
        np.testing.assert_array_equal(getattr(found, name), getattr(expected, name), name)
    check_random_layouts(A, random)
