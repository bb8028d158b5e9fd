"""A sparsity structure on a device, with all that is worked out from it. Matrices share one."""

import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import Device
from sparsewave.runtime.kernels.source import KernelSource
from sparsewave.runtime.loaded_plan import LoadedPlan
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.structure import expand_offsets
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.planning.plan import PADDING, Plan
from sparsewave.runtime.stored_values import Order

Planner = Callable[..., Plan]
"""Takes a `Csr`, a `Target`, and then options of its own."""


@dataclass(frozen=True)
class Analysis:
    """What one planner made of a structure."""

    loaded: LoadedPlan
    value_orders: Mapping[str, Order]
    planning_seconds: float


class Structure:
    def __init__(self, csr: Csr, device: Device, kernels: KernelSource) -> None:
        self.csr = csr
        """Of its values, only the type matters here."""
        self.device = device
        self.kernels = kernels
        self._analyses: Memo[Hashable, Analysis] = Memo()
        self._index_arrays: Memo[str, DeviceArray] = Memo()

    def analysis(self, planner: Planner, *options: Hashable) -> Analysis:
        return self._analyses.once((planner, *options), lambda: self._analyse(planner, options))

    def index_array(self, name: str) -> DeviceArray:
        """`offsets` or `columns`, uploaded when a plan first reads it."""
        return self._index_arrays.once(
            name, lambda: DeviceArray.from_numpy(self.device, getattr(self.csr, name))
        )

    @cached_property
    def transposed(self) -> tuple["Structure", Order]:
        """The transpose's structure, which takes new values in the order that this one does."""
        csr = self.csr
        rows = expand_offsets(csr.offsets)
        flipped = Csr.from_coordinates(csr.columns, rows, csr.values, csr.shape[::-1])
        moves = np.arange(csr.nnz) if flipped.slots is None else flipped.slots
        flipped = replace(flipped, slots=moves if csr.slots is None else moves[csr.slots])
        return Structure(flipped, self.device, self.kernels), Order(_inverse(moves), self.device)

    @cached_property
    def diagonal(self) -> Order:
        csr = self.csr
        stored = np.flatnonzero(csr.columns == expand_offsets(csr.offsets))
        positions = np.full(min(csr.shape), PADDING, csr.columns.dtype)
        positions[csr.columns[stored]] = stored
        return Order(positions, self.device)

    @cached_property
    def has_two_orders(self) -> bool:
        """Whether the entries were given in another order than CSR's, or with repeats."""
        slots = self.csr.slots
        return slots is not None and not np.array_equal(slots, np.arange(self.csr.nnz))

    @cached_property
    def from_given_order(self) -> Order | None:
        """From the order in which the entries were given to CSR's; None if they are the same."""
        slots = self.csr.slots
        if slots is not None and len(slots) != self.csr.nnz:
            raise InputError(
                f"the matrix was given {len(slots)} entries at {self.csr.nnz} places, and repeats "
                "are added up on the host only; pass a NumPy array, or one value for each place "
                'with order="csr"'
            )
        return None if slots is None else Order(_inverse(slots), self.device)

    def _analyse(self, planner: Planner, options: tuple[Hashable, ...]) -> Analysis:
        start = time.perf_counter()
        plan = planner(self.csr, self.device.target, *options)
        seconds = time.perf_counter() - start
        loaded = LoadedPlan(plan, self.device, self.kernels)
        orders = {
            name: Order(positions, self.device)
            for name, positions in plan.value_orders.items()
            if name in loaded.operand_names
        }
        return Analysis(loaded, orders, seconds)


def _inverse(permutation: NDArray[Any]) -> NDArray[Any]:
    inverse = np.empty_like(permutation)
    inverse[permutation] = np.arange(len(permutation), dtype=permutation.dtype)
    return inverse
