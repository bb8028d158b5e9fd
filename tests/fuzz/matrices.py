"""Seeded random matrices, for the fuzzers that call the library."""

import numpy as np
import pytest
import scipy.sparse

from tests.support.scale import SCALE


def seeds(count):
    """Runs a test with that many seeds of the `random` fixture, for each unit of the scale."""
    return pytest.mark.parametrize("random", range(count * SCALE), indirect=True)


def skewed(random, shape, most):
    """Returns COO with duplicates, empty rows and long ones."""
    count = random.integers(2 ** random.integers(most.bit_length()))
    skew = random.choice([1, 2, 8], (2, 1))
    rows, columns = (random.random((2, count)) ** skew * np.reshape(shape, (2, 1))).astype(int)
    rows = random.permutation(shape[0])[rows]
    return scipy.sparse.coo_array((random.integers(1, 9, count) / 2, (rows, columns)), shape)
