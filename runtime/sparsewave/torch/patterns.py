"""Graphs' patterns, and the tensors that stand for them in operators."""

import functools
import secrets
import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays.torch_formats import gpu_name
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.structure import expand_offsets
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.sparse.compilation import default_source


class Edges:
    """Numbered entries on the host, which become a pattern on each device that they meet."""

    def __init__(self, rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]) -> None:
        self.csr = Csr.of_graph(rows, columns, shape)
        self.sizes = (*shape, self.csr.nnz)
        self._matrices: Memo[torch.device, Matrix] = Memo()
        self._row_lengths: Memo[torch.device, torch.Tensor] = Memo()

    def on(self, place: torch.device) -> Matrix:
        """Returns a matrix whose own values play no part."""
        return self._matrices.get(place) or self._matrices.get_or_create(
            place, functools.partial(self._upload, place)
        )

    def row_lengths(self, place: torch.device) -> torch.Tensor:
        return self._row_lengths.get_or_create(
            place, lambda: torch.tensor(np.diff(self.csr.offsets), dtype=torch.int64, device=place)
        )

    def coordinates(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Returns the entries' rows and columns, in their numbers' order."""
        csr = self.csr
        return expand_offsets(csr.offsets)[csr.slots], csr.columns[csr.slots]

    def _upload(self, place: torch.device) -> Matrix:
        if place.type not in ("cpu", "cuda"):
            raise InputError(
                f"tensors must be on a ROCm or CUDA device, or the CPU, not on {place}"
            )
        device = open_device("emulator" if place.type == "cpu" else gpu_name(place))
        return Matrix.upload(self.csr, device, default_source, is_renumbered=True)


_REGISTERED: dict[int, Edges] = {}


def register(edges: Edges) -> torch.Tensor:
    """Returns a handle. The edges live as long as its storage, which backward passes keep."""
    key = secrets.randbits(63)  # A handle from another process must not name some other graph.
    _REGISTERED[key] = edges
    storage = np.array([key], np.int64)
    weakref.finalize(storage, _REGISTERED.pop, key).atexit = False
    return torch.from_numpy(storage)


def edges_of(handle: torch.Tensor) -> Edges:
    edges = _REGISTERED.get(handle.item())
    if edges is None:
        raise InputError("the graph is gone, or was made by another process")
    return edges
