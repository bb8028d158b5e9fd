"""A sparsity pattern on a device. Matrices with the same entries share one, and so its plans."""

import weakref
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import Device
from sparsewave.runtime.execution.plan import Integers, Packing, Plan
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.execution.workspaces import OwnWorkspaces, Workspaces
from sparsewave.runtime.formats.structure import Outline, Structure, inverse
from sparsewave.runtime.kernels.source import LazySource
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.structure import expand_offsets
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.patterns.values import Order

CSR_ARRAYS = frozenset(("offsets", "columns", "entries"))
"""The operands that a pattern has without a packing."""


class PackingOnDevice(NamedTuple):
    arrays: dict[str, DeviceArray]
    value_order: Order | None


class Pattern:
    """Either its structure is on the host and is planned, or it is a view of arrays on the device.

    A view has only an `Outline`, so its plans read CSR as it is.
    """

    def __init__(
        self,
        outline: Outline,
        index: str,
        device: Device,
        kernels: LazySource,
        arrays: dict[str, DeviceArray],
    ) -> None:
        """`arrays` has those of `CSR_ARRAYS` that are on the device already."""
        self.outline, self.index, self.device, self.kernels = outline, index, device, kernels
        self.is_view = not isinstance(outline, Structure)
        self.is_renumbered = isinstance(outline, Structure) and outline.is_renumbered
        self.arrays, self.setup = arrays, Setup(device, kernels)
        self._plans: Memo[Hashable, tuple[Plan, Workspaces]] = Memo()

    @staticmethod
    def upload(
        csr: Csr, device: Device, kernels: LazySource, is_renumbered: bool = False
    ) -> "Pattern":
        """Arrays move to the device when a plan first needs them, in the form that it needs."""
        structure = Structure(csr, device.target, is_renumbered)
        return Pattern(structure, element_of(csr.columns.dtype), device, kernels, {})

    @cached_property
    def csr(self) -> Csr:
        """The structure on the host. Its values mean nothing, and a view's rows may be unsorted."""
        if isinstance(self.outline, Structure):
            return self.outline.csr
        offsets, columns = (self.arrays[name].to_numpy() for name in ("offsets", "columns"))
        return Csr(offsets, columns, np.zeros(len(columns), np.float32), self.outline.shape)

    def plan(self, key: Hashable, make: Callable[[], Plan]) -> tuple[Plan, Workspaces]:
        """Returns the plan that `key` names, which `make` makes the first time."""
        return self._plans.get_or_create(key, lambda: self._loaded(make()))

    def array(self, name: str) -> DeviceArray:
        """Returns one of `CSR_ARRAYS`."""
        if name not in self.arrays:
            host = getattr(self.outline if name == "entries" else self.csr, name)
            self.arrays.setdefault(name, DeviceArray.from_numpy(self.device, host))
        return self.arrays[name]

    def on_device(self, packing: Packing) -> PackingOnDevice:
        if packing not in self._packings:
            arrays = {n: DeviceArray.from_numpy(self.device, a) for n, a in packing.arrays.items()}
            order = None if packing.value_order is None else Order(packing.value_order, self.device)
            self._packings.setdefault(packing, PackingOnDevice(arrays, order))
        return self._packings[packing]

    @cached_property
    def transposed(self) -> tuple["Pattern", Order]:
        """The transpose, and the order of its values. Entries keep the order that they came in."""
        csr = self.csr
        flipped = Csr.of_graph(csr.columns, expand_offsets(csr.offsets), csr.shape[::-1])
        moves = np.arange(csr.nnz) if flipped.slots is None else flipped.slots
        flipped = replace(flipped, slots=moves if csr.slots is None else moves[csr.slots])
        pattern = Pattern.upload(flipped, self.device, self.kernels, self.is_renumbered)
        return pattern, Order(inverse(moves), self.device)

    @cached_property
    def diagonal(self) -> Order:
        """The positions of the entries on the main diagonal."""
        csr = self.csr
        return Order(np.flatnonzero(csr.columns == expand_offsets(csr.offsets)), self.device)

    @cached_property
    def has_two_orders(self) -> bool:
        """Whether the entries were given in another order than CSR's, or with duplicates."""
        slots = self._slots
        return slots is not None and not np.array_equal(slots, np.arange(self.outline.nnz))

    @cached_property
    def from_given_order(self) -> Order | None:
        """From the order in which the entries were given to CSR's; None if they are the same."""
        slots, nnz = self._slots, self.outline.nnz
        if slots is not None and len(slots) != nnz:
            raise InputError(
                f"the matrix was given {len(slots)} entries at {nnz} places, and duplicates "
                "are added up on the host only; pass a NumPy array, or one value for each place "
                'with order="csr"'
            )
        return None if slots is None else Order(inverse(slots), self.device)

    @property
    def _slots(self) -> Integers | None:
        return None if self.is_view else self.csr.slots

    @cached_property
    def _packings(self) -> weakref.WeakKeyDictionary[Packing, PackingOnDevice]:
        return weakref.WeakKeyDictionary()

    def _loaded(self, plan: Plan) -> tuple[Plan, Workspaces]:
        for step in plan.steps:  # A kernel that is missing should be an error before any upload.
            for kernel in self.kernels().program(step.request).kernels:
                self.device.load_kernel(kernel)
        return plan, OwnWorkspaces(self.device, plan.workspace)
