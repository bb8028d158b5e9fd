"""A sparse matrix on a device, and the operations prepared for it."""

import weakref
from collections.abc import Hashable
from dataclasses import replace
from functools import partial
from typing import Any

from numpy.typing import ArrayLike, NDArray

from sparsewave.bundle.errors import InputError
from sparsewave.runtime import dense
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import Device
from sparsewave.runtime.kernels.source import KernelSource
from sparsewave.runtime.loaded_plan import BoundPlan
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.values import checked_values
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.stored_values import StoredValues
from sparsewave.runtime.structure import Analysis, Planner, Structure


class Operation(BoundPlan):
    """A plan with one matrix's arrays bound. It needs only a call's own operands."""

    def __init__(self, analysis: Analysis, structure: Structure, values: StoredValues) -> None:
        loaded = analysis.loaded
        self.plan = loaded.plan
        self.resources = loaded.resources
        self.planning_seconds = analysis.planning_seconds

        arrays = dict(loaded.arrays)
        for name, order in analysis.value_orders.items():
            arrays[name] = values.arranged(order).on_device
        for name in loaded.operand_names.intersection(("offsets", "columns", "values")) - {*arrays}:
            arrays[name] = values.on_device if name == "values" else structure.index_array(name)
        self.nbytes = loaded.workspace_bytes + sum(array.nbytes for array in arrays.values())
        """On the device: all that the kernels read of the matrix, and one workspace."""
        super().__init__(loaded, arrays)


class DeviceMatrix:
    """Immutable. It is in no reference cycle, so its memory goes with the last reference to it."""

    def __init__(self, structure: Structure, values: StoredValues) -> None:
        self.structure = structure
        self.device, self.kernels, self.nnz = structure.device, structure.kernels, structure.csr.nnz
        self.shape = structure.csr.shape
        self.dtype = structure.csr.values.dtype
        self.operations: Memo[Hashable, Operation] = Memo()
        self.repeats: dict[Hashable, Any] = {}
        """The launches that calls came to, for `sparse.repeats`."""
        self._values = values
        self._transpose: DeviceMatrix | None = None
        self._transpose_of: weakref.ref[DeviceMatrix] | None = None

    @staticmethod
    def upload(csr: Csr, device: Device, kernels: KernelSource) -> "DeviceMatrix":
        """Arrays move to the device when an operation first needs them, in the form it needs."""
        values = StoredValues(csr.values, device, kernels)
        return DeviceMatrix(Structure(csr, device, kernels), values)

    def operation(self, planner: Planner, *options: Hashable) -> Operation:
        key = planner, options
        return self.operations.get(key) or self.operations.once(key, partial(self._bind, *key))

    def with_host_values(self, given: ArrayLike, in_csr_order: bool) -> "DeviceMatrix":
        csr, given = self.structure.csr, checked_values("values", given)
        if in_csr_order:
            self._check_one_for_each_entry(given.shape)
        values = (csr.in_own_order() if in_csr_order else csr).with_values(given).values
        return DeviceMatrix(self.structure, self._stored(values))

    def with_device_values(
        self, given: DeviceArray, in_csr_order: bool, stream: int
    ) -> "DeviceMatrix":
        """Takes a copy, since rearranged ones could not follow later changes to `given`."""
        order = None if in_csr_order else self.structure.from_given_order
        self._check_one_for_each_entry(given.shape)
        snapshot = DeviceArray.empty(self.device, given.shape, given.dtype)
        dense.copy(self.structure.kernels, given, snapshot, stream)
        self.device.synchronize(stream)
        values = self._stored(snapshot)
        return DeviceMatrix(self.structure, values if order is None else values.arranged(order))

    def adopting(self, values: DeviceArray, stream: int) -> "DeviceMatrix":
        """With values in CSR's order that `stream` is writing, and that nobody else holds."""
        self.device.synchronize(stream)
        return DeviceMatrix(self.structure, self._stored(values))

    def transposed(self) -> "DeviceMatrix":
        transpose = self._transpose_of() if self._transpose_of else None
        transpose = transpose or self._transpose
        if transpose is None:
            structure, order = self.structure.transposed
            transpose = self._transpose = DeviceMatrix(structure, self._values.arranged(order))
            transpose._transpose_of = weakref.ref(self)
        return transpose

    def diagonal(self) -> NDArray[Any]:
        return self._values.arranged(self.structure.diagonal).on_host()

    def to_csr(self) -> Csr:
        return replace(self.structure.csr, values=self._values.on_host())

    def _check_one_for_each_entry(self, shape: tuple[int, ...]) -> None:
        if shape != (self.nnz,):
            raise InputError(f"values has shape {shape}, but the matrix needs {(self.nnz,)}")

    def _bind(self, planner: Planner, options: tuple[Hashable, ...]) -> Operation:
        return Operation(self.structure.analysis(planner, *options), self.structure, self._values)

    def _stored(self, array: NDArray[Any] | DeviceArray) -> StoredValues:
        return StoredValues(array, self.device, self.structure.kernels)
