"""PyTorch's activation functions, in terms of `functions`.

Each takes PyTorch's arguments. A traced value is never changed, so `inplace` is refused.
"""

import functools
import math
from typing import Any

import numpy as np

from sparsewave.runtime.tracing.errors import TraceError
from sparsewave.runtime.tracing.functions import clip, exp, maximum, minimum, named, where
from sparsewave.runtime.tracing.traced import Traced

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_ERFC_DEGREES = {"f32": 10, "f64": 27}


def _floats(x: Traced, inplace: bool = False) -> Traced:
    if inplace:
        raise TraceError("a traced value cannot be changed in place. Leave out inplace=True")
    return x.to_type(x.type.as_float())


@named("relu")
def _relu(x: Traced, inplace: bool = False) -> Traced:
    return maximum(_floats(x, inplace) if inplace else x, 0)


@named("leaky_relu")
def _leaky_relu(x: Traced, negative_slope: Any = 0.01, inplace: bool = False) -> Traced:
    return where(x > 0, x, _floats(x, inplace) * negative_slope)


@named("hardtanh")
def _hardtanh(x: Traced, min_val: Any = -1, max_val: Any = 1, inplace: bool = False) -> Traced:
    return clip(_floats(x, inplace), min_val, max_val)


@named("relu6")
def _relu6(x: Traced, inplace: bool = False) -> Traced:
    return _hardtanh(x, 0, 6, inplace)


@named("elu")
def _elu(x: Traced, alpha: Any = 1, inplace: bool = False) -> Traced:
    return where(x > 0, x, alpha * _floats(x, inplace).expm1())


@named("selu")
def _selu(x: Traced, inplace: bool = False) -> Traced:
    return _SELU_SCALE * _elu(x, _SELU_ALPHA, inplace)


@named("sigmoid expit")
def _sigmoid(x: Traced) -> Traced:
    return 1 / (1 + exp(-_floats(x)))


@named("silu")
def _silu(x: Traced, inplace: bool = False) -> Traced:
    return x * _sigmoid(_floats(x, inplace))


@named("softplus")
def _softplus(x: Traced, beta: Any = 1, threshold: Any = 20) -> Traced:
    return where(x * beta > threshold, x, exp(x * beta).log1p() / beta)


@named("logsigmoid log_sigmoid")
def _log_sigmoid(x: Traced) -> Traced:
    return minimum(x, 0) - exp(-abs(x)).log1p()


@named("mish")
def _mish(x: Traced, inplace: bool = False) -> Traced:
    return x * _softplus(_floats(x, inplace)).tanh()


@named("gelu")
def _gelu(x: Traced, approximate: str = "none") -> Traced:
    x = _floats(x)
    if approximate == "tanh":
        return x * _sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))
    if approximate != "none":
        raise TraceError(f"gelu's approximate must be 'none' or 'tanh', not {approximate!r}")
    tail = 0.5 * _erfc(abs(x) * math.sqrt(0.5))
    return x * where(x > 0, 1 - tail, tail)


def _erfc(z: Traced) -> Traced:
    """erfc(z) = t exp(P(2 t - 1) - z ** 2) for z >= 0, with t = 2 / (2 + z), and P a smooth fit."""
    t = 2 / (2 + z)
    first, *others = map(z.literal, _erfc_series(z.type.arithmetic))
    u, near, far = 2 * t - 1, z.literal(0), z.literal(0)
    for coefficient in reversed(others):  # This is Clenshaw's recurrence.
        near, far = 2 * u * near - far + coefficient, near
    return t * exp(u * near - far + first - z * z)


@functools.cache
def _erfc_series(element: str) -> list[float]:
    from scipy.special import erfcx

    def exponent(u: Any) -> Any:
        return np.log(erfcx(4 / (u + 1) - 2) * 2 / (u + 1))

    series = np.polynomial.chebyshev.chebinterpolate(exponent, _ERFC_DEGREES[element])
    return list(map(float, series.astype(np.float32 if element == "f32" else np.float64)))
