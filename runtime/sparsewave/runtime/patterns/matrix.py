"""A sparse matrix on a device: a pattern, values, and the plans that are loaded for them."""

import weakref
from collections.abc import Callable, Hashable
from dataclasses import replace
from functools import cache, partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import Device
from sparsewave.runtime.execution import dense
from sparsewave.runtime.execution.loaded_plan import LoadedPlan
from sparsewave.runtime.execution.plan import Plan, Step
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.execution.workspaces import OwnWorkspaces, shared_workspace
from sparsewave.runtime.kernels.source import LazySource
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.values import checked_values
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.patterns.pattern import CSR_ARRAYS, Pattern
from sparsewave.runtime.patterns.values import StoredValues


class History:
    """What calls on a matrix have prepared, so that later ones need not."""

    __slots__ = ("descriptions", "launches", "plans")

    def __init__(self) -> None:
        self.plans: Memo[Hashable, LoadedPlan] = Memo()
        self.descriptions: dict[Hashable, tuple[str, ...]] = {}
        """For each key of `plans`, its computation in index notation."""
        self.launches: dict[Hashable, Any] = {}
        """The entries of `calls.launch_cache`."""


class Matrix:
    """A pattern with values. It is in no reference cycle, so its last reference frees it."""

    _transpose: "Matrix | None" = None
    _transpose_of: "weakref.ref[Matrix] | None" = None
    is_view = False
    """Whether its values are the caller's array, which the caller may change between calls."""

    def __init__(self, pattern: Pattern, values: StoredValues) -> None:
        outline = pattern.outline
        self.pattern = pattern
        self.values = values
        self.device = pattern.device
        self.dtype = values.dtype
        self.shape, self.nnz, self.sizes = outline.shape, outline.nnz, (*outline.shape, outline.nnz)
        self.types = _types_of(self.dtype, pattern.index, pattern.is_renumbered)
        self.history = History()
        self.arrays: dict[str, DeviceArray] = {}
        """With no plan, the arrays that each call passes on. No output may overlap them."""
        self.addresses: list[int] = []
        if pattern.is_view:
            offsets = pattern.arrays["offsets"]
            columns = pattern.arrays["columns"]
            stored = values.on_device
            self.arrays = {"offsets": offsets, "columns": columns, "values": stored}
            self.addresses = [offsets.address, columns.address, stored.address]

    @staticmethod
    def upload(
        csr: Csr, device: Device, kernels: LazySource, is_renumbered: bool = False
    ) -> "Matrix":
        pattern = Pattern.upload(csr, device, kernels, is_renumbered)
        return Matrix(pattern, StoredValues(csr.values, device, kernels))

    @staticmethod
    def of_csr(
        setup: Setup,
        offsets: DeviceArray,
        columns: DeviceArray,
        values: DeviceArray,
        shape: tuple[int, int],
    ) -> "Matrix":
        """Waits for canonical CSR arrays that nobody else holds, and returns their matrix."""
        setup.wait()
        csr = Csr(offsets.to_numpy(), columns.to_numpy(), values.to_numpy(), shape)
        return Matrix.upload(csr, setup.device, setup.kernels)

    def __reduce__(self) -> NoReturn:
        self.device.__reduce__()  # It refuses, and says what can be pickled instead.

    def loaded(self, key: Hashable, make: Callable[[], Plan]) -> LoadedPlan:
        """Returns the pattern's plan for `key`, with all but `arrays` bound."""
        pattern = self.pattern
        if pattern.is_view:  # Nothing is costly enough to need a lock.
            plan = make()
            workspaces = partial(shared_workspace, plan.workspace)
            loaded = LoadedPlan(plan, [{}] * len(plan.steps), workspaces, pattern.kernels)
            return self.history.plans.setdefault(key, loaded)

        def load() -> LoadedPlan:
            plan, workspaces = pattern.plan(key, make)
            return LoadedPlan(
                plan, [*map(self._arrays_of, plan.steps)], workspaces, pattern.kernels
            )

        return self.history.plans.get_or_create(key, load)

    def try_out(self, plan: Plan) -> LoadedPlan:
        """Loads a plan that is not kept, so that its memory goes with the result."""
        workspaces = OwnWorkspaces(self.device, plan.workspace)
        return LoadedPlan(
            plan, [*map(self._arrays_of, plan.steps)], workspaces, self.pattern.kernels
        )

    def with_host_values(self, given: ArrayLike, in_csr_order: bool) -> "Matrix":
        csr, given = self.pattern.csr, checked_values("values", given)
        if in_csr_order:
            self._check_one_for_each_entry(given.shape)
        values = (csr.in_own_order() if in_csr_order else csr).with_values(given, self.dtype).values
        return Matrix(self.pattern, self._stored(values))

    def with_device_values(self, given: DeviceArray, in_csr_order: bool, stream: int) -> "Matrix":
        """Returns a matrix with a copy of `given`, since packed values cannot follow changes."""
        order = None if in_csr_order else self.pattern.from_given_order
        self._check_one_for_each_entry(given.shape)
        snapshot = DeviceArray.empty(self.device, given.shape, given.dtype)
        dense.copy(self.pattern.kernels, given, snapshot, stream)
        self.device.synchronize(stream)
        values = self._stored(snapshot)
        return Matrix(self.pattern, values if order is None else values.arranged(order))

    def adopting(self, values: DeviceArray) -> "Matrix":
        """Waits for values in CSR's order that nobody else holds, and returns their matrix."""
        self.device.synchronize(values.stream)
        return Matrix(self.pattern, self._stored(values))

    def transposed(self) -> "Matrix":
        transpose = (self._transpose_of and self._transpose_of()) or self._transpose
        if transpose is None:
            pattern, order = self.pattern.transposed
            transpose = Matrix(pattern, self._current_values().arranged(order))
            if not self.is_view:
                self._transpose, transpose._transpose_of = transpose, weakref.ref(self)
        return transpose

    def diagonal(self) -> NDArray[Any]:
        order, diagonal = self.pattern.diagonal, np.zeros(min(self.shape), self.dtype)
        stored = self._current_values().arranged(order).on_host()
        np.add.at(diagonal, self.pattern.csr.columns[order.positions], stored)
        return diagonal

    def to_csr(self) -> Csr:
        return replace(self.pattern.csr, values=self._current_values().on_host())

    def _arrays_of(self, step: Step) -> dict[str, DeviceArray]:
        """Returns what the step reads of the matrix. Nothing else goes to the device."""
        names = {operand.name for operand in step.request.operands}
        packed, order = self.pattern.on_device(step.packing) if step.packing else ({}, None)
        arrays = {name: self.pattern.array(name) for name in CSR_ARRAYS & names - packed.keys()}
        if "values" in names:
            arrays["values"] = self.values.on_device
        if "slot_values" in names and order:
            arrays["slot_values"] = self.values.arranged(order).on_device
        return arrays | packed

    def _current_values(self) -> StoredValues:
        if self.is_view:  # Any stream may be writing them.
            self.device.synchronize()
        return self.values

    def _check_one_for_each_entry(self, shape: tuple[int, ...]) -> None:
        if shape != (self.nnz,):
            raise InputError(f"values has shape {shape}, but the matrix needs {(self.nnz,)}")

    def _stored(self, array: NDArray[Any] | DeviceArray) -> StoredValues:
        return StoredValues(array, self.device, self.pattern.kernels)


@cache
def _types_of(dtype: np.dtype[Any], index: str, is_renumbered: bool) -> MatrixTypes:
    return MatrixTypes(element_of(dtype), index, is_renumbered)
