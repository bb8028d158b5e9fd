"""The validated host matrix from which every plan and upload starts."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.matrices import scipy_formats
from sparsewave.runtime.matrices.structure import (
    check_same_length,
    checked_indices,
    checked_offsets,
    checked_shape,
    expand_offsets,
)
from sparsewave.runtime.matrices.values import (
    checked_values,
    gathered,
    natural_type,
    stored,
    value_type,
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
    slots: NDArray[Any] | None = field(default=None, repr=False)
    """The position here of each entry that the caller gave; None if they came in this order."""

    def __post_init__(self) -> None:
        for array in (self.offsets, self.columns, self.values, self.slots):
            if array is not None:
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
        _check_row_count(shape)
        values = checked_values("values", values)
        columns = checked_indices("column_indices", columns, shape[1], "column")
        check_same_length(column_indices=columns, values=values)
        offsets = checked_offsets("row_offsets", offsets, shape[0], "row", len(values))
        dtype = natural_type(values) if dtype is None else value_type(dtype)
        if not _is_canonical(offsets, columns):
            return _sorted(expand_offsets(offsets), columns, values, shape, dtype)
        index = _index_type(*shape, len(values))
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
        values = checked_values("values", values)
        rows = checked_indices("row_indices", rows, shape[0], "row")
        columns = checked_indices("column_indices", columns, shape[1], "column")
        check_same_length(row_indices=rows, column_indices=columns, values=values)
        dtype = natural_type(values) if dtype is None else value_type(dtype)
        return _sorted(rows, columns, values, shape, dtype)

    @staticmethod
    def of_graph(rows: NDArray[Any], columns: NDArray[Any], shape: tuple[int, int]) -> "Csr":
        """Zeros at checked coordinates. Repeats stay apart, which only plans of segments allow."""
        zeros = np.zeros(len(rows), np.float32)
        return _sorted(rows, columns, zeros, shape, zeros.dtype, add_repeats=False)

    @staticmethod
    def from_scipy(matrix: Any, dtype: DTypeLike | None = None) -> "Csr":
        """From any SciPy format. For CSR, CSC, COO and BSR, the order given is that of `data`."""
        scipy_formats.check_sparse(matrix)
        if matrix.format == "csr":
            return Csr.from_arrays(matrix.indptr, matrix.indices, matrix.data, matrix.shape, dtype)
        return Csr.from_coordinates(*scipy_formats.coordinates(matrix), matrix.shape, dtype)

    def to_scipy(self) -> "csr_array[Any, tuple[int, int]]":
        """A copy. SciPy has no 16-bit floats, so those widen to float32."""
        from scipy.sparse import csr_array

        values = self.values.astype(np.float64 if self.values.itemsize == 8 else np.float32)
        return csr_array((values, self.columns.copy(), self.offsets.copy()), shape=self.shape)

    def with_values(self, values: ArrayLike, dtype: DTypeLike | None = None) -> "Csr":
        """The same structure with new values, listed as the first ones were, repeats and all."""
        values = checked_values("values", values)
        given = self.nnz if self.slots is None else len(self.slots)
        if len(values) != given:
            raise InputError(f"values has {len(values)} elements, but the matrix was given {given}")
        dtype = self.values.dtype if dtype is None else value_type(dtype)
        if self.slots is None:
            return replace(self, values=stored(values, dtype))
        return replace(self, values=gathered(values, self.slots, self.nnz, dtype))

    def in_own_order(self) -> "Csr":
        """The same matrix, but `with_values` takes values in the order of `columns`."""
        return replace(self, slots=None)


def _check_row_count(shape: tuple[int, int]) -> None:
    """Every row costs host memory, even an empty one, so a tiny input could exhaust it."""
    if shape[0] > (most := np.iinfo(np.int32).max):
        raise InputError(
            f"a matrix or a transpose may have {most:,} rows, but this one has {shape[0]:,}; "
            "renumber the rows to leave out the empty ones, or split it"
        )


def _index_type(*counts: int) -> type[np.int32] | type[np.int64]:
    return np.int32 if max(counts) <= np.iinfo(np.int32).max else np.int64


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
    add_repeats: bool = True,
) -> Csr:
    _check_row_count(shape)
    index = _index_type(*shape, len(values))
    rows, columns = rows.astype(index, copy=False), columns.astype(index, copy=False)
    order = _row_major_order(rows, columns, shape)
    rows, columns = rows[order], columns[order]
    is_new = np.ones(len(order), dtype=bool)
    if add_repeats:
        is_new[1:] = (rows[1:] != rows[:-1]) | (columns[1:] != columns[:-1])
    rows, columns = rows[is_new], columns[is_new]

    slots = np.empty(len(order), index)
    slots[order] = np.cumsum(is_new, dtype=index) - 1
    offsets = np.zeros(shape[0] + 1, index)
    np.cumsum(np.bincount(rows, minlength=shape[0]), out=offsets[1:])
    return Csr(offsets, columns, gathered(values, slots, len(columns), dtype), shape, slots)
