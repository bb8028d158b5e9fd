"""Views of tensors in the kernels' order of axes: rows, heads, features."""

import math
from collections.abc import Sequence
from functools import lru_cache

from sparsewave.bundle.formats.tiling import WIDEST_ROW
from sparsewave.runtime.operations.strides import HEAD_AXES
from sparsewave.runtime.tracing.axes import Shape
from torch import Tensor

_Axis = tuple[int, int]
"""An extent and its stride."""


def readable(tensor: Tensor) -> Tensor:
    """Returns the tensor, or a copy if its features are apart or its rows too far apart.

    A kernel gathers a row once for each entry that names it, so one copy costs less than gathering
    its features one by one.
    """
    if tensor.is_contiguous():
        return tensor
    *outer, last = tensor.stride()
    is_near = max(outer, default=0) <= WIDEST_ROW
    return tensor if is_near and (last == 1 or tensor.size(-1) == 1) else tensor.contiguous()


def as_heads(tensor: Tensor, batch: Shape, rank: int) -> Tensor:
    """Returns a tensor whose first `rank` axes have become `HEAD_AXES` axes after the next one.

    They count through `batch`. Where an extent only divides the batch's, each of its items serves a
    run of those, which for an extent of 1 is broadcasting. It is a view, unless that takes more
    axes.
    """
    shape, strides, fits = _heads_view(tensor.shape, tensor.stride(), batch, rank)
    view = tensor.as_strided(shape, strides)
    if fits:
        return view
    heads = *[1] * (HEAD_AXES - 1), math.prod(batch)
    return view.contiguous().view(shape[0], *heads, *tensor.shape[rank + 1 :])


@lru_cache(1024)
def _heads_view(shape: Shape, strides: Shape, batch: Shape, rank: int) -> tuple[Shape, Shape, bool]:
    """Returns the view's shape and strides, and whether a kernel can take them."""
    axes = list(zip(shape, strides, strict=True))
    heads: list[_Axis] = []
    own = [(1, 0)] * (len(batch) - rank) + axes[:rank]
    for (extent, stride), wanted in zip(own, batch, strict=True):
        heads += (extent, stride), (wanted // max(extent, 1), 0)
    heads = _coalesced(heads)
    first, *features = axes[rank:]
    extents, steps = zip(
        first, *[(1, 0)] * (HEAD_AXES - len(heads)), *heads, *features, strict=True
    )
    return extents, steps, len(heads) <= HEAD_AXES and first[1] <= WIDEST_ROW


def _coalesced(axes: Sequence[_Axis]) -> list[_Axis]:
    """Returns the fewest axes that count through the same elements."""
    found: list[_Axis] = []
    for extent, stride in axes:
        if found and found[-1][1] == extent * stride:
            found[-1] = found[-1][0] * extent, stride
        elif extent != 1:
            found.append((extent, stride))
    return found
