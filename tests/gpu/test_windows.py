"""Row windows on the suite's patterns, where many blocks really run at once."""

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.benchmarks import suite
from sparsewave.bundle.elements import dtype_of
from sparsewave.runtime.devices import open_device
from sparsewave.tools.running import reference
from tests.support.window_cases import assert_same_bits, normal

SHRINK = 16


@pytest.fixture(params=["f16", "bf16"])
def dtype(request):
    return dtype_of(request.param)


@pytest.fixture(params=["fem6dof", "pruned-70", "window", "documents", "strided", "blocks32"])
def csr(request, dtype):
    [loaded] = suite.load(suite.select([request.param]), dtype, SHRINK)
    return loaded.csr


@pytest.fixture
def A(csr, gpu):
    target = open_device(gpu).target
    if target.matrix_unit is None:
        pytest.skip(f"{target} has no matrix unit")
    return sparse.upload_csr(csr.offsets, csr.columns, csr.values, csr.shape, device=gpu)


def check(A, call, expected):
    first = call()
    comparison = expected.compare(first)
    assert comparison.is_right, comparison
    assert "schedule row windows" in A.explain()
    for _ in range(10):
        assert_same_bits(call(), first)


@pytest.mark.parametrize("width", [16, 64, 200])
def test_spmm(A, csr, dtype, width):
    B = normal(dtype, csr.shape[1], width)
    B[7, 3] = np.inf
    check(A, lambda: sparse.spmm(A, B), reference.product(csr, B))


@pytest.mark.parametrize("depth", [32, 64])
def test_sddmm(A, csr, dtype, depth):
    P, R = (normal(dtype, csr.shape[0], depth, seed=seed) for seed in range(2))
    check(A, lambda: sparse.sddmm(A, P, R.T).data.to_numpy(), reference.sampled(csr, P, R))


@pytest.mark.parametrize("depth", [32, 64])
def test_attention(A, csr, dtype, depth):
    Q, K, V = (normal(dtype, csr.shape[0], 2, depth, seed=seed) for seed in range(3))
    expected = reference.attention(csr, Q, K, V, scale=0.2)
    check(A, lambda: sparse.attention(A, Q, K, V, scale=0.2), expected)
