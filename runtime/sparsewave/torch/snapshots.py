"""Notices whether a tensor of indices has changed, whichever way it was written."""

import torch
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls.uploads import reachable
from sparsewave.runtime.execution.indices import digest_of
from sparsewave.torch.setup import setup_on
from torch import Tensor

_MOST_COPIED = 2**21
"""The most indices that are copied. A copy is quicker than a digest, but takes memory."""


class Snapshot:
    """What a tensor held: a copy, or the digest of a large tensor on a GPU."""

    def __init__(self, indices: Tensor) -> None:
        self._layout = indices.shape, indices.stride()
        is_digested = indices.is_cuda and indices.numel() > _MOST_COPIED
        self._contents = _digest(indices) if is_digested else indices.to(torch.int32, copy=True)

    def matches(self, indices: Tensor) -> bool:
        """Returns whether the tensor still holds what it did. It waits for the tensor's GPU."""
        if isinstance(self._contents, Tensor):
            # An index beyond 32 bits never equals its copy, so its graph is merely made again.
            return bool(torch.equal(self._contents, indices))
        has_same_layout = (indices.shape, indices.stride()) == self._layout
        return has_same_layout and _digest(indices) == self._contents


def _digest(indices: Tensor) -> bytes:
    setup, wide = setup_on(indices.device), torch.promote_types(indices.dtype, torch.int32)
    stored = indices if indices.is_contiguous() else indices.t()  # A list of pairs needs no copy.
    vector: DeviceArray = reachable(setup, "indices", stored.to(wide).contiguous().view(-1))
    return digest_of(setup, vector)
