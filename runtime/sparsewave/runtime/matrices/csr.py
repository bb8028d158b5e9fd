"""A matrix on the host, as the file readers give it and as references take it."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sparsewave.bundle.elements import dtype_of
from sparsewave.runtime.matrices import scipy_formats
from sparsewave.runtime.matrices.structure import (
    check_row_count,
    check_same_length,
    checked_indices,
    checked_offsets,
    checked_shape,
    expand_offsets,
    index_type,
)
from sparsewave.runtime.matrices.values import (
    checked_values,
    chosen_type,
    gathered,
    stored,
)

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Csr:
    """A matrix in canonical CSR: within a row, columns rise strictly.

    Make one with a `from_` method, which checks everything, sorts, and adds repeats up. The arrays
    are read-only and share no memory with the caller's. Stored zeros stay stored.
    """

    offsets: NDArray[Any]
    columns: NDArray[Any]
    """Of the offsets' type: int32 when the shape and the entry count fit, otherwise int64."""
    values: NDArray[Any]
    shape: tuple[int, int]

    def __post_init__(self) -> None:
        for array in (self.offsets, self.columns, self.values):
            array.setflags(write=False)

    @property
    def nnz(self) -> int:
        return len(self.columns)

    @staticmethod
    def from_arrays(
        offsets: ArrayLike,
        columns: ArrayLike,
        values: ArrayLike,
        shape: Iterable[SupportsIndex],
        dtype: DTypeLike | None = None,
    ) -> "Csr":
        shape = checked_shape(shape)
        check_row_count(shape)
        values = checked_values("values", values, may_be_complex=True)
        columns = checked_indices("column_indices", columns, shape[1], "column")
        check_same_length(column_indices=columns, values=values)
        offsets = checked_offsets("row_offsets", offsets, shape[0], "row", len(values))
        dtype = chosen_type(values.dtype, dtype)
        if not _is_canonical(offsets, columns):
            return _sorted(expand_offsets(offsets), columns, values, shape, dtype)
        index = dtype_of(index_type(*shape, len(values)))
        values = stored(values, dtype)
        return Csr(offsets.astype(index), columns.astype(index), values, shape)

    @staticmethod
    def from_coordinates(
        rows: ArrayLike,
        columns: ArrayLike,
        values: ArrayLike,
        shape: Iterable[SupportsIndex],
        dtype: DTypeLike | None = None,
    ) -> "Csr":
        """From entries in any order."""
        shape = checked_shape(shape)
        values = checked_values("values", values, may_be_complex=True)
        rows = checked_indices("row_indices", rows, shape[0], "row")
        columns = checked_indices("column_indices", columns, shape[1], "column")
        check_same_length(row_indices=rows, column_indices=columns, values=values)
        dtype = chosen_type(values.dtype, dtype)
        return _sorted(rows, columns, values, shape, dtype)

    @staticmethod
    def from_scipy(matrix: Any, dtype: DTypeLike | None = None) -> "Csr":
        scipy_formats.check_sparse(matrix)
        if matrix.format == "csr":
            return Csr.from_arrays(matrix.indptr, matrix.indices, matrix.data, matrix.shape, dtype)
        return Csr.from_coordinates(*scipy_formats.coordinates(matrix), matrix.shape, dtype)

    def to_scipy(self) -> "csr_array[Any, tuple[int, int]]":
        """A copy. SciPy has no 16-bit floats, so those widen to float32."""
        from scipy.sparse import csr_array

        values = self.values.astype(np.float32 if self.values.itemsize == 2 else self.values.dtype)
        return csr_array((values, self.columns.copy(), self.offsets.copy()), shape=self.shape)


def _is_canonical(offsets: NDArray[Any], columns: NDArray[Any]) -> bool:
    in_order = np.ones(len(columns) + 1, dtype=bool)
    np.greater(columns[1:], columns[:-1], out=in_order[1:-1])
    in_order[offsets] = True  # A row's first entry follows nothing.
    return bool(in_order.all())


def _row_major_order(
    rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]
) -> NDArray[np.intp]:
    if shape[0] * shape[1] > np.iinfo(np.int64).max:
        return np.lexsort((columns, rows))
    keys = rows.astype(np.int64)
    keys *= shape[1]
    keys += columns
    return np.argsort(keys)


def _sorted(
    rows: NDArray[Any],
    columns: NDArray[Any],
    values: NDArray[Any],
    shape: tuple[int, int],
    dtype: np.dtype[Any],
) -> Csr:
    check_row_count(shape)
    index = dtype_of(index_type(*shape, len(values)))
    rows, columns = rows.astype(index, copy=False), columns.astype(index, copy=False)
    order = _row_major_order(rows, columns, shape)
    rows, columns = rows[order], columns[order]
    is_new = np.ones(len(order), dtype=bool)
    is_new[1:] = (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])
    rows, columns = rows[is_new], columns[is_new]

    slots = np.empty(len(order), index)
    slots[order] = np.cumsum(is_new, dtype=index) - 1
    offsets = np.zeros(shape[0] + 1, index)
    np.cumsum(np.bincount(rows, minlength=shape[0]), out=offsets[1:])
    return Csr(offsets, columns, gathered(values, slots, len(columns), dtype), shape)
