"""Runs SpMM, SDDMM and attention in one way, and checks their results."""

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.tools.running import reference
from tests.support.spmv_cases import matrix_with, upload

MIXED = ([0, 1, 4, 5, 0, 9, 40, 130, 0], 150)


class Spmm:
    """An operation as the cases see it: its inputs' shapes, its output's, and how to run it."""

    run = staticmethod(sparse.spmm)
    expect = staticmethod(reference.product)

    @staticmethod
    def shapes(csr, width):
        return [(csr.shape[1], width)], (csr.shape[0], width)


class Sddmm:
    run = staticmethod(sparse.sddmm)

    @staticmethod
    def shapes(csr, width):
        return [(csr.shape[0], width), (width, csr.shape[1])], (csr.nnz,)

    @staticmethod
    def expect(csr, P, R, *scaling):
        return reference.sampled(csr, P, R.T, *scaling)


class Attention:
    @staticmethod
    def shapes(csr, width):
        rows, columns = ((count, width) for count in csr.shape)
        return [rows, columns, columns], rows

    @staticmethod
    def run(*operands, **options):
        return sparse.attention(*operands, scale=0.75, **options)

    @staticmethod
    def expect(csr, Q, K, V, *scaling):
        return reference.attention(csr, Q, K, V, 0.75, *scaling)


def dense(shapes, dtype, seed=1):
    random = np.random.default_rng(seed)
    return [random.uniform(-1, 1, shape).astype(dtype) for shape in shapes]


def assert_right(result, expected):
    result = result.to_numpy() if isinstance(result, sparse.DeviceArray) else result
    assert result.dtype == expected.dtype
    comparison = expected.compare(result)
    assert comparison.is_right, comparison


def check(operation, csr, inputs, device, **options):
    """Runs the operation on a poisoned output, and returns that."""
    expected = operation.expect(csr, *inputs)
    out = sparse.to_device(expected.poison(), device=device)
    assert operation.run(upload(csr, device), *inputs, out=out, **options) is out
    assert_right(out, expected)
    return out.to_numpy()


def check_width(operation, structure, width, device, dtype, **options):
    csr = matrix_with(*structure, dtype)
    check(operation, csr, dense(operation.shapes(csr, width)[0], dtype), device, **options)


each_operation = pytest.mark.parametrize("operation", [Spmm, Sddmm, Attention])
