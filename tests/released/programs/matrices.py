"""The programs' inputs. Tuning records name the pattern, so it uses no random generator."""

import numpy as np
import scipy.sparse

ROWS, COLUMNS = 12, 40


def matrix():
    """Rows of uneven lengths, with an empty one and a full one."""
    i, j = np.indices((ROWS, COLUMNS))
    stored = (j % (i + 1) == 0) & (i != 5)
    return scipy.sparse.csr_array(np.where(stored, 1 + (i + j) % 5 / 4, 0).astype(np.float32))


def dense(*shape, phase=0):
    return np.sin(np.arange(np.prod(shape)) * 0.7 + phase).reshape(shape).astype(np.float32)


def row_softmax(stored, scores):
    weights = np.exp(scores) * stored
    return weights / np.maximum(weights.sum(1, keepdims=True), 1e-30)


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-4, atol=1e-4)
