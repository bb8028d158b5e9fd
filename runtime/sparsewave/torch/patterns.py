"""Sparsity patterns with their plans, and the tensors that stand for them in operators."""

import secrets
import weakref
from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.devices import Device
from sparsewave.runtime.loaded_plan import BoundPlan, LoadedPlan
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.structure import expand_offsets
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.structure import Planner
from sparsewave.sparse.compilation import default_source


class Pattern:
    """Numbered entries, on the host. It is planned for each device and type that it meets."""

    def __init__(self, rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]) -> None:
        self.csr = Csr.of_graph(rows, columns, shape)
        self._plans: Memo[Hashable, BoundPlan] = Memo()
        self._row_lengths: Memo[torch.device, torch.Tensor] = Memo()

    def row_lengths(self, place: torch.device) -> torch.Tensor:
        return self._row_lengths.once(
            place, lambda: torch.tensor(np.diff(self.csr.offsets), dtype=torch.int64, device=place)
        )

    def coordinates(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The entries' rows and columns, in their numbers' order."""
        csr = self.csr
        return expand_offsets(csr.offsets)[csr.slots], csr.columns[csr.slots]

    @cached_property
    def transposed(self) -> "Pattern":
        """Its entries keep their numbers."""
        rows, columns = self.coordinates()
        return Pattern(columns, rows, self.csr.shape[::-1])

    def plan(
        self, device: Device, dtype: np.dtype[Any], planner: Planner, *options: Hashable
    ) -> BoundPlan:
        def load() -> BoundPlan:
            typed = replace(self.csr, values=np.zeros(self.csr.nnz, dtype))
            plan = planner(typed, device.target, *options)
            return BoundPlan(LoadedPlan(plan, device, default_source()), {})

        return self._plans.once((device, dtype, planner, options), load)


_REGISTERED: dict[int, Pattern] = {}


def register(pattern: Pattern) -> torch.Tensor:
    """A handle. The pattern lives as long as its storage, which backward passes keep."""
    key = secrets.randbits(63)  # A handle from another process must not name some other pattern.
    _REGISTERED[key] = pattern
    storage = np.array([key], np.int64)
    weakref.finalize(storage, _REGISTERED.pop, key).atexit = False
    return torch.from_numpy(storage)


def pattern_of(handle: torch.Tensor) -> Pattern:
    pattern = _REGISTERED.get(handle.item())
    if pattern is None:
        raise InputError("the graph is gone, or was made by another process")
    return pattern
