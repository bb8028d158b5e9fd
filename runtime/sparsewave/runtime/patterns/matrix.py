"""A sparse matrix on a device: a pattern, values, and the plans that are loaded for them."""

import weakref
from collections.abc import Callable, Hashable
from functools import cache, cached_property, partial
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import Device
from sparsewave.runtime.execution.loaded_plan import LoadedPlan
from sparsewave.runtime.execution.plan import Packing, Plan, Step
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.execution.workspaces import OwnWorkspaces, shared_workspace
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.kernels.source import LazySource
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.structure import check_same_length
from sparsewave.runtime.matrices.values import checked_values, natural_type, value_type
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.patterns.given_order import GivenOrder
from sparsewave.runtime.patterns.intake import (
    GivenEntries,
    GivenIndices,
    pattern_of,
    readable_values,
)
from sparsewave.runtime.patterns.pattern import Pattern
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
            self.arrays = {**pattern.arrays, "values": values.on_device}
            self.addresses = [array.address for array in self.arrays.values()]

    @staticmethod
    def of_entries(
        setup: Setup, entries: GivenEntries, values: Any, dtype: DTypeLike | None = None
    ) -> "Matrix":
        """Copies a caller's entries and values, from the host or the device. Duplicates add up."""
        values = readable_values(values)
        check_same_length(**entries.listed, values=values)
        dtype = natural_type(values.dtype) if dtype is None else value_type(dtype)
        pattern = pattern_of(setup, entries)
        stored = pattern.given_order.rounded(setup, values, dtype)
        setup.wait()
        return Matrix(pattern, StoredValues(stored))

    @staticmethod
    def upload(csr: Csr, device: Device, kernels: LazySource) -> "Matrix":
        setup = Setup(device, kernels)
        offsets, columns, values = map(setup.upload, (csr.offsets, csr.columns, csr.values))
        return Matrix.of_csr(setup, offsets, columns, values, csr.shape)

    @staticmethod
    def of_csr(
        setup: Setup,
        offsets: DeviceArray,
        columns: DeviceArray,
        values: DeviceArray,
        shape: tuple[int, int],
    ) -> "Matrix":
        """Waits for canonical CSR arrays that nobody else holds, and returns their matrix."""
        return Matrix(Pattern.of_csr(setup, offsets, columns, shape), StoredValues(values))

    @staticmethod
    def of_graph(pattern: Pattern) -> "Matrix":
        """Returns a matrix with no values, for computations that read none."""
        return Matrix(pattern, StoredValues(pattern.setup.empty(0, "f32")))

    def __reduce__(self) -> NoReturn:
        self.device.__reduce__()  # It refuses, and says what can be pickled instead.

    def loaded(self, key: Hashable, make: Callable[[], Plan]) -> LoadedPlan:
        """Returns the plan for `key` with the matrix's arrays bound, except `self.arrays`."""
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
        workspaces = OwnWorkspaces(self.pattern.setup, plan.workspace)
        return LoadedPlan(
            plan, [*map(self._arrays_of, plan.steps)], workspaces, self.pattern.kernels
        )

    def with_host_values(self, given: ArrayLike, in_csr_order: bool) -> "Matrix":
        setup, given = self.pattern.setup, checked_values("values", given)
        values = self._order_for(given.shape, in_csr_order).rounded(setup, given, self.dtype)
        setup.wait()
        return Matrix(self.pattern, StoredValues(values))

    def with_device_values(self, given: DeviceArray, in_csr_order: bool, stream: int) -> "Matrix":
        """Returns a matrix with a copy of `given`, since packed values cannot follow changes."""
        setup = Setup(self.device, self.pattern.kernels, stream)
        values = self._order_for(given.shape, in_csr_order).arranged(setup, given)
        return Matrix(self.pattern, StoredValues(values, is_ready=False))

    def adopting(self, values: DeviceArray) -> "Matrix":
        """Waits for values in CSR's order that nobody else holds, and returns their matrix."""
        self.device.synchronize(values.stream)
        return Matrix(self.pattern, StoredValues(values))

    def transposed(self) -> "Matrix":
        transpose = (self._transpose_of and self._transpose_of()) or self._transpose
        if transpose is None:
            (pattern, moves), values = self.pattern.transposed, self._current_values()
            moved = self._gathered(values, moves) if moves else values
            transpose = Matrix(pattern, StoredValues(moved))
            if not self.is_view:
                self._transpose, transpose._transpose_of = transpose, weakref.ref(self)
        return transpose

    def canonical(self) -> "Matrix":
        """Returns this matrix, or else a planned copy with sorted rows and no duplicates."""
        outline, arrays = self.pattern.outline, self.pattern.arrays
        if isinstance(outline, Structure) and not outline.survey.descents:
            return self
        entries = GivenEntries.of(
            *GivenIndices.of_csr(arrays["offsets"], arrays["columns"]), self.shape
        )
        return Matrix.of_entries(self.pattern.setup, entries, self._current_values())

    def to_csr(self) -> Csr:
        """Returns a copy on the host. A view's rows may be unsorted."""
        offsets, columns = (self.pattern.arrays[name].to_numpy() for name in ("offsets", "columns"))
        return Csr(offsets, columns, self._current_values().to_numpy(), self.shape)

    def _arrays_of(self, step: Step) -> dict[str, DeviceArray]:
        """Returns what the step reads of the matrix."""
        names, packing = {operand.name for operand in step.request.operands}, step.packing
        arrays = {**self.pattern.arrays, "values": self.values.on_device}
        if packing and packing.value_order and "slot_values" in names:
            if packing not in self._slot_values:
                self._slot_values[packing] = self._gathered(arrays["values"], packing.value_order)
            arrays["slot_values"] = self._slot_values[packing]
        arrays |= packing.arrays if packing else {}
        return {name: arrays[name] for name in names & arrays.keys()}

    @cached_property
    def _slot_values(self) -> weakref.WeakKeyDictionary[Packing, DeviceArray]:
        """Plans that share a packing share these too."""
        return weakref.WeakKeyDictionary()

    def _gathered(self, values: DeviceArray, positions: DeviceArray) -> DeviceArray:
        gathered = self.pattern.setup.gather(values, positions)
        self.pattern.setup.wait()
        return gathered

    def _current_values(self) -> DeviceArray:
        if self.is_view:  # Any stream may be writing them.
            self.device.synchronize()
        return self.values.on_device

    def _order_for(self, shape: tuple[int, ...], in_csr_order: bool) -> GivenOrder:
        order = self.pattern.csr_order if in_csr_order else self.pattern.given_order
        if len(shape) == 1 and shape != (order.given,) and not in_csr_order:
            raise InputError(
                f"values has {shape[0]} elements, but the matrix was given {order.given}"
            )
        if shape != (order.given,):
            raise InputError(f"values has shape {shape}, but the matrix needs {(order.given,)}")
        return order


Parts = tuple[Matrix, ...]
"""A real matrix, or the real and the imaginary part of a complex one, on one pattern."""


@cache
def _types_of(dtype: np.dtype[Any], index: str, is_renumbered: bool) -> MatrixTypes:
    return MatrixTypes(element_of(dtype), index, is_renumbered)
