"""Matrices for row windows, and what dense products in f64 give for them."""

import ml_dtypes
import numpy as np
import scipy.sparse

from sparsewave.bundle.elements import dtype_of
from sparsewave.runtime.matrices.csr import Csr

SHAPE = (70, 700)


def normal(dtype, *shape, seed=1):
    return np.random.default_rng([seed, *shape]).normal(size=shape).astype(dtype)


def blocky(element="f16", density=0.35):
    """It has long windows, a short one, an empty one, and a last one that sticks out."""
    mask = np.random.default_rng(0).random(SHAPE) < density
    mask[16:32], mask[32:48, 70:], mask[5] = False, False, False
    pattern = scipy.sparse.csr_array(mask)
    values = normal(dtype_of(element), pattern.nnz)
    return Csr(pattern.indptr, pattern.indices, values, SHAPE)


def coordinates(csr):
    return np.repeat(np.arange(csr.shape[0]), np.diff(csr.offsets)), csr.columns


def dense(csr, values=None, elsewhere=0.0):
    """Returns the matrix, or another of its pattern, in f64."""
    matrix = np.full(csr.shape, elsewhere)
    matrix[coordinates(csr)] = csr.values if values is None else values
    return matrix


def softmax_weights(csr, scores):
    """Takes a dense matrix of scores. A row without entries, or with only -inf, gets zeros."""
    scores = dense(csr, scores[coordinates(csr)], -np.inf)
    weights = np.exp(scores - np.maximum(scores.max(1, keepdims=True), -1e300))
    return weights / np.maximum(weights.sum(1, keepdims=True), 1e-300)


def attention(csr, q, k, v, scale):
    q, k, v = (np.moveaxis(each.astype(float), 1, 0) for each in (q, k, v))
    heads = zip(q, k, v, strict=True)
    return np.stack([softmax_weights(csr, q @ k.T * scale) @ v for q, k, v in heads], axis=1)


def assert_close(result, expected, rounds_weights=False):
    """Allows for rounding the result to its type and, if asked, for rounding the weights to it."""
    step = float(ml_dtypes.finfo(result.dtype).eps)
    finite = expected[np.isfinite(expected)]
    atol = step * (abs(finite).max() / 2 if rounds_weights else np.sqrt(np.mean(finite**2)) / 50)
    atol += float(ml_dtypes.finfo(result.dtype).smallest_subnormal)
    np.testing.assert_allclose(result.astype(float), expected, step / 2, atol)


def assert_same_bits(result, expected):
    np.testing.assert_array_equal(result.view(np.uint16), expected.view(np.uint16))
