"""A matrix that is no more than the caller's three arrays."""

from collections.abc import Iterable
from typing import NoReturn, SupportsIndex

import numpy as np

from sparsewave.bundle.elements import FLOATS, dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.layouts.segments import WIDEST_ACCESS
from sparsewave.runtime.arrays import DeviceArray, clear
from sparsewave.runtime.kernels.source import KernelSource, LazySource
from sparsewave.runtime.matrices import structure
from sparsewave.runtime.matrices.values import VALUE_TYPES
from sparsewave.runtime.planning.plan import Types
from sparsewave.runtime.unplanned import schedule
from sparsewave.runtime.unplanned.products import Kernels
from sparsewave.runtime.unplanned.queues import queue_of

_TYPES = {
    (dtype_of(value), dtype_of(index)): Types(value, index)
    for value in FLOATS
    for index in schedule.INDICES
}
_MOST_STEPS = {
    dtype: int(np.iinfo(dtype).max) - schedule.HEADROOM for dtype in map(dtype_of, schedule.INDICES)
}


class UnplannedMatrix:
    """It borrows the arrays, whose structure must not change once it has been checked."""

    def __init__(
        self,
        offsets: DeviceArray,
        columns: DeviceArray,
        values: DeviceArray,
        shape: Iterable[SupportsIndex],
        source: LazySource,
        stream: int,
    ) -> None:
        """The arrays are on one device. Waits for `stream`, on which a kernel checks them."""
        self.shape = structure.checked_shape(shape)
        _check_indices(offsets, columns)
        self._queue = queue = queue_of(offsets.layout.device, stream)
        with queue.lock:
            queue.checker.start(offsets, columns, self.shape[1], source)
            self._take(offsets, columns, values, source)  # Done now, it costs no time.
            self._longest_row = queue.checker.longest_row() or self._name_fault()

    @property
    def kernels(self) -> KernelSource:
        return self._source()

    def multiply(
        self, b: DeviceArray, c: DeviceArray, alpha: float, beta: float, stream: int
    ) -> None:
        """Enqueues `c = alpha * A @ b + beta * c`, on contiguous arrays of fitting shapes."""
        rows, width = c.layout.shape
        if not (rows and width):
            return
        offsets, columns, values = self._arrays
        if c.overlaps(values):
            raise InputError("out overlaps the matrix's values, which are used in place")
        queue = self._queue if stream == self._queue.key else queue_of(self.device, stream)
        key = self._types, width, (b.address | c.address) % WIDEST_ACCESS == 0
        with queue.lock:
            kernels = queue.kernels.get(key) or queue.kernels.setdefault(
                key, Kernels(self.device, self._source, *key)
            )
            product = offsets, columns, values, b, alpha, beta, c
            if teams := kernels.teams.of(rows, self.nnz, self._longest_row):
                kernels.rowwise.launch(product + teams, stream)
            else:
                tile_steps, tickets = kernels.cuts.of(rows + self.nnz)
                workspace = queue.workspace.holding(tickets, kernels.partial_bytes)
                try:
                    kernels.merged.launch((*product, tile_steps, *workspace), stream)
                except BaseException:  # Ctrl-C can stop the emulator with tickets taken.
                    clear(workspace, stream)
                    raise

    def _take(
        self, offsets: DeviceArray, columns: DeviceArray, values: DeviceArray, source: LazySource
    ) -> None:
        _check_layout("values", values)
        self.device, self.dtype, (self.nnz,), _ = values.layout
        # Views keep the memory when an array is closed.
        self._arrays, self._source = (offsets.view(), columns.view(), values.view()), source
        rows, (_, index, starts, _) = self.shape[0], offsets.layout
        if (types := _TYPES.get((self.dtype, index))) is None:
            raise InputError(f"values must hold one of {', '.join(VALUE_TYPES)}, not {self.dtype}")
        self._types = types
        if starts[0] != rows + 1 or columns.layout.shape[0] != self.nnz:
            self._name_fault()
        if rows + self.nnz > _MOST_STEPS[index]:
            raise InputError(
                f"with no plan, {rows:,} rows and {self.nnz:,} entries need int64 indices"
            )

    def _name_fault(self) -> NoReturn:
        """Bad input is rare, so it is worth a copy to the host, whose checks say what is wrong."""
        offsets, columns, values = (array.to_numpy() for array in self._arrays)
        structure.checked_indices("column_indices", columns, self.shape[1], "column")
        structure.check_same_length(column_indices=columns, values=values)
        structure.checked_offsets("row_offsets", offsets, self.shape[0], "row", self.nnz)
        raise InputError("row_offsets or column_indices changed while they were being checked")


def _check_layout(name: str, array: DeviceArray) -> None:
    if len(array.layout.shape) != 1:
        raise InputError(f"{name} must have one dimension, but has shape {array.shape}")
    if not array.is_contiguous:
        raise InputError(f"{name} is used in place, so it must be contiguous")


def _check_indices(offsets: DeviceArray, columns: DeviceArray) -> None:
    """All that the kernel needs in order to read them."""
    (_, index, starts, _), (_, other, entries, _) = offsets.layout, columns.layout
    if not (len(starts) == len(entries) == 1 and offsets.is_contiguous and columns.is_contiguous):
        _check_layout("row_offsets", offsets)
        _check_layout("column_indices", columns)
    if index not in _MOST_STEPS or other != index:
        raise InputError(
            "row_offsets and column_indices must both hold integers, either int32 or int64, "
            f"not {index} and {other}"
        )
