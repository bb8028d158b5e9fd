"""A matrix that is no more than the caller's three arrays."""

from collections.abc import Iterable
from typing import Any, NoReturn, SupportsIndex

import numpy as np

from sparsewave.bundle.elements import FLOATS, dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.layouts.segments import WIDEST_ACCESS
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.kernels.source import KernelSource
from sparsewave.runtime.matrices import structure
from sparsewave.runtime.matrices.values import VALUE_TYPES
from sparsewave.runtime.unplanned import schedule
from sparsewave.runtime.unplanned.queues import queue_of

_VALUE_TYPES = frozenset(map(dtype_of, FLOATS))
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
        kernels: KernelSource,
        stream: int,
    ) -> None:
        """The arrays are on one device. Waits for `stream`, on which a kernel checks them."""
        self.shape = rows, width = structure.checked_shape(shape)
        self.device, self.dtype, self.kernels = values.layout.device, values.dtype, kernels
        _check_layouts(row_offsets=offsets, column_indices=columns, values=values)
        _check_types(offsets.dtype, columns.dtype, values.dtype)
        self.nnz = values.shape[0]
        if rows + self.nnz > _MOST_STEPS[offsets.dtype] and offsets.shape == (rows + 1,):
            raise InputError(
                f"with no plan, {rows:,} rows and {self.nnz:,} entries need int64 indices"
            )
        self._arrays = {"offsets": offsets, "columns": columns, "values": values}
        fits = offsets.shape == (rows + 1,) and columns.shape == values.shape
        queue = queue_of(self.device, kernels, stream)
        if not (fits and queue.is_sound(offsets, columns, width, stream)):
            self._name_fault()

    def multiply(
        self, b: DeviceArray, c: DeviceArray, alpha: float, beta: float, stream: int
    ) -> None:
        """Enqueues `c = alpha * A @ b + beta * c`, on contiguous arrays of fitting shapes."""
        rows, width = c.shape
        if rows and width:
            (low, high), (first, last) = c.open_bounds(), self._arrays["values"].open_bounds()
            if low < last and first < high:
                raise InputError("out overlaps the matrix's values, which are used in place")
            aligned = (b.address | c.address) % WIDEST_ACCESS == 0
            tiling = schedule.tiling_for(self.dtype.itemsize, width, aligned)
            operands = {**self._arrays, "b": b, "c": c, "alpha": alpha, "beta": beta}
            queue_of(self.device, self.kernels, stream).multiply(operands, tiling, stream)

    def _name_fault(self) -> NoReturn:
        """Bad input is rare, so it is worth a copy to the host, whose checks say what is wrong."""
        offsets, columns, values = (array.to_numpy() for array in self._arrays.values())
        structure.checked_indices("column_indices", columns, self.shape[1], "column")
        structure.check_same_length(column_indices=columns, values=values)
        structure.checked_offsets("row_offsets", offsets, self.shape[0], "row", self.nnz)
        raise InputError("row_offsets or column_indices changed while they were being checked")


def _check_layouts(**arrays: DeviceArray) -> None:
    for name, array in arrays.items():
        if len(array.shape) != 1:
            raise InputError(f"{name} must have one dimension, but has shape {array.shape}")
        if not array.is_contiguous:
            raise InputError(f"{name} is used in place, so it must be contiguous")


def _check_types(offsets: np.dtype[Any], columns: np.dtype[Any], values: np.dtype[Any]) -> None:
    if offsets not in _MOST_STEPS or columns != offsets:
        raise InputError(
            "row_offsets and column_indices must both hold integers, either int32 or int64, "
            f"not {offsets} and {columns}"
        )
    if values not in _VALUE_TYPES:
        raise InputError(f"values must hold one of {', '.join(VALUE_TYPES)}, not {values}")
