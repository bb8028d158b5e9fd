"""PyTorch's functions, on the values that `sparse.aggregate` traces."""

import numpy as np
import pytest
import scipy.sparse

from sparsewave import sparse

torch = pytest.importorskip("torch")
F = torch.nn.functional

ACTIVATIONS = [
    *(F.relu, F.relu6, F.elu, F.selu, F.silu, F.mish, F.gelu, F.softplus, F.logsigmoid, F.hardtanh),
    *(torch.sigmoid, torch.tanh, torch.abs, lambda x: F.leaky_relu(x, 0.2)),
    *(
        lambda x: F.gelu(x, approximate="tanh"),
        lambda x: torch.where(x > 0, x, x.exp()).clamp(max=3),
    ),
]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_activations_are_pytorchs(dtype):
    x = np.array([-30, -3.5, -1, -1e-3, 0, 0.4, 2, 7, 50], dtype)
    A = sparse.upload(scipy.sparse.eye_array(len(x), dtype=dtype), device="emulator")
    for activation in ACTIVATIONS:
        found = sparse.aggregate(A, lambda e, x, f=activation: f(x[e.col]), x)
        tolerance = 32 * np.finfo(dtype).eps
        np.testing.assert_allclose(found, activation(torch.tensor(x)), tolerance, tolerance)
