"""Functions with a kink, written so that their derivative at the kink is PyTorch's.

Each has the values of the plain function. That one's derivative would be a half, as at any tie of a
maximum, or for the sign would be 1.
"""

from typing import Any

from sparsewave.runtime.tracing.functions import clip, where
from sparsewave.runtime.tracing.traced import FUNCTIONS, IN_PYTORCH, Traced


def _relu(x: Traced, inplace: bool = False) -> Traced:
    return where(x <= 0, 0, FUNCTIONS["relu"](x, inplace))


def _hardtanh(x: Traced, min_val: Any = -1, max_val: Any = 1, inplace: bool = False) -> Traced:
    inside = FUNCTIONS["hardtanh"](x, min_val, max_val, inplace)
    return where(x <= min_val, min_val, where(x >= max_val, max_val, inside))


def _clamp(x: Any, min: Any = None, max: Any = None) -> Traced:
    clipped = clip(x, min, max)
    return where(clipped == x, x, clipped)


IN_PYTORCH.update(
    relu=_relu,
    hardtanh=_hardtanh,
    relu6=lambda x, inplace=False: _hardtanh(x, 0, 6, inplace),
    clamp=_clamp,
    clip=_clamp,
    sign=lambda x: where(x == 0, 0, FUNCTIONS["sign"](x)),
)
