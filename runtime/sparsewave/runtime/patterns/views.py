"""A matrix that is no more than the caller's three arrays, once a kernel has validated them."""

import functools
from collections.abc import Iterable
from typing import NoReturn, SupportsIndex

import numpy as np

from sparsewave.bundle.elements import FLOATS, dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.queues import queue_of
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.execution.validation import INDICES, validator_of
from sparsewave.runtime.formats.csr_schedules import HEADROOM
from sparsewave.runtime.formats.structure import Outline
from sparsewave.runtime.kernels.source import LazySource
from sparsewave.runtime.matrices import structure
from sparsewave.runtime.matrices.values import VALUE_TYPES
from sparsewave.runtime.patterns.matrix import History, Matrix
from sparsewave.runtime.patterns.pattern import Pattern
from sparsewave.runtime.patterns.values import StoredValues

_HISTORIES_KEPT = 8
_FLOATS = frozenset(map(dtype_of, FLOATS))
_INDICES = {
    dtype_of(index): (index, int(np.iinfo(dtype_of(index)).max) - HEADROOM) for index in INDICES
}
"""Each type's name, and the most rows and entries together that kernels can count in it."""


def view_of(
    offsets: DeviceArray,
    columns: DeviceArray,
    values: DeviceArray,
    shape: Iterable[SupportsIndex],
    kernels: LazySource,
    stream: int,
) -> Matrix:
    """Validates the arrays on `stream`, and waits. Their structure must then not change."""
    rows, count = shape = structure.checked_shape(shape)
    (index, most), device = _index_type(offsets, columns), offsets.layout.device
    queue = queue_of(device, stream)
    with queue.lock:
        validator = validator_of(queue)
        validator.start(offsets, columns, index, count, kernels)
        # Until the answer comes, the host's work costs no time.
        _check_layout("values", values)
        _, dtype, (nnz,), _ = values.layout
        if dtype not in _FLOATS:
            raise InputError(f"values must hold one of {', '.join(VALUE_TYPES)}, not {dtype}")
        if offsets.layout.shape[0] != rows + 1 or columns.layout.shape[0] != nnz:
            _name_fault(offsets, columns, values, shape)
        if rows + nnz > most:
            raise InputError(f"with no plan, {rows:,} rows and {nnz:,} entries need int64 indices")
        # Views keep the memory when an array is closed.
        arrays = {"offsets": offsets.view(), "columns": columns.view()}
        outline = Outline(shape, nnz, 0, device.target)
        pattern = Pattern(Setup(device, kernels), outline, index, arrays)
        matrix = Matrix(pattern, StoredValues(values.view()))
        matrix.is_view = True
        outline.longest_row = validator.longest_row() or _name_fault(
            offsets, columns, values, shape
        )
    matrix.history = _history_of(device, matrix.types, matrix.sizes, outline.longest_row)
    return matrix


@functools.lru_cache(_HISTORIES_KEPT)
def _history_of(*_: object) -> History:
    """A view's plans follow from its sizes and types alone, so views that are alike share them."""
    return History()


def _name_fault(
    offsets: DeviceArray, columns: DeviceArray, values: DeviceArray, shape: tuple[int, int]
) -> NoReturn:
    """Bad input is rare, so it is worth a copy to the host, whose checks say what is wrong."""
    indices = structure.checked_indices("column_indices", columns.to_numpy(), shape[1], "column")
    structure.check_same_length(column_indices=indices, values=values.to_numpy())
    structure.checked_offsets("row_offsets", offsets.to_numpy(), shape[0], "row", len(indices))
    raise InputError("row_offsets or column_indices changed while they were being checked")


def _check_layout(name: str, array: DeviceArray) -> None:
    if len(array.layout.shape) != 1:
        raise InputError(f"{name} must have one dimension, but has shape {array.shape}")
    if not array.is_contiguous:
        raise InputError(f"{name} is used in place, so it must be contiguous")


def _index_type(offsets: DeviceArray, columns: DeviceArray) -> tuple[str, int]:
    """Checks all that the kernel needs in order to read the two arrays."""
    (_, index, starts, _), (_, other, entries, _) = offsets.layout, columns.layout
    if not (len(starts) == len(entries) == 1 and offsets.is_contiguous and columns.is_contiguous):
        _check_layout("row_offsets", offsets)
        _check_layout("column_indices", columns)
    if index not in _INDICES or other != index:
        raise InputError(
            "row_offsets and column_indices must both hold integers, either int32 or int64, "
            f"not {index} and {other}"
        )
    return _INDICES[index]
