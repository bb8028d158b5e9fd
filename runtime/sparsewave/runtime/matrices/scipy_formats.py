"""The entries of a SciPy matrix of any format.

SciPy's converters trust a matrix's index arrays, which anyone may have written to, and corrupt
memory when they are wrong. So each format is read here from arrays that have been checked.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.matrices.structure import (
    check_same_length,
    checked_indices,
    checked_offsets,
    expand_offsets,
)

Coordinates = tuple[ArrayLike, ArrayLike, ArrayLike]
"""Rows, columns and values, still to be checked against the shape."""


def check_sparse(matrix: Any) -> None:
    from scipy.sparse import issparse

    if not issparse(matrix):
        raise InputError(f"expected a SciPy sparse array or matrix, not {type(matrix).__name__}")
    if len(matrix.shape) != 2:
        raise InputError(f"a matrix has two dimensions, but this array has shape {matrix.shape}")


def coordinates(matrix: Any) -> Coordinates:
    if matrix.format not in _READERS:
        raise InputError(f"the sparse format '{matrix.format}' is unsupported; convert it to CSR")
    return _READERS[matrix.format](matrix)


def _from_csc(matrix: Any) -> Coordinates:
    rows = checked_indices("indices", matrix.indices, matrix.shape[0], "row")
    offsets = checked_offsets("indptr", matrix.indptr, matrix.shape[1], "column", len(rows))
    return rows, expand_offsets(offsets), matrix.data


def block_coordinates(
    indptr: Any, indices: Any, blocks: Any, shape: tuple[int, int]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """Returns the row and the column of each element of BSR's `blocks`, which it does not read."""
    height, width = blocks.shape[1:] if blocks.ndim == 3 else (0, 0)
    if not height or not width or shape[0] % height or shape[1] % width:
        raise InputError(f"data of shape {tuple(blocks.shape)} does not tile a matrix of {shape}")
    lefts = checked_indices("indices", indices, shape[1] // width, "block column")
    check_same_length(indices=lefts, data=blocks)
    offsets = checked_offsets("indptr", indptr, shape[0] // height, "block row", len(blocks))
    rows, columns = np.broadcast_arrays(
        expand_offsets(offsets)[:, None, None] * height + np.arange(height)[:, None],
        lefts.astype(np.int64)[:, None, None] * width + np.arange(width),
    )
    return rows.ravel(), columns.ravel()


def _from_bsr(matrix: Any) -> Coordinates:
    blocks = np.asarray(matrix.data)
    return *block_coordinates(matrix.indptr, matrix.indices, blocks, matrix.shape), blocks.ravel()


def _from_dia(matrix: Any) -> Coordinates:
    bands, offsets = np.asarray(matrix.data), np.asarray(matrix.offsets)
    if bands.ndim != 2 or offsets.shape != bands.shape[:1] or offsets.dtype.kind not in "iu":
        raise InputError(
            f"data of shape {bands.shape} needs one integer offset a diagonal, "
            f"but offsets has shape {offsets.shape} and type {offsets.dtype}"
        )
    # The format cannot tell a stored zero from padding, so zeros are dropped, as SciPy drops them.
    band, columns = np.nonzero(bands[:, : matrix.shape[1]])
    rows = columns - offsets.astype(np.int64)[band]
    inside = (rows >= 0) & (rows < matrix.shape[0])
    return rows[inside], columns[inside], bands[band, columns][inside]


def _from_lil(matrix: Any) -> Coordinates:
    check_same_length(rows=matrix.rows, data=matrix.data)
    lengths = np.fromiter(map(len, matrix.rows), np.int64)
    uneven = np.flatnonzero(lengths != np.fromiter(map(len, matrix.data), np.int64))
    if uneven.size:
        row = uneven[0]
        raise InputError(
            f"rows[{row}] has {lengths[row]} elements, but data[{row}] has {len(matrix.data[row])}"
        )
    columns = list(itertools.chain.from_iterable(matrix.rows))
    values = np.array(list(itertools.chain.from_iterable(matrix.data)), matrix.dtype)
    return np.repeat(np.arange(len(lengths)), lengths), columns, values


def _from_dok(matrix: Any) -> Coordinates:
    places = list(matrix.keys())
    values = np.array(list(matrix.values()), matrix.dtype)
    return [row for row, _ in places], [column for _, column in places], values


_READERS: dict[str, Callable[[Any], Coordinates]] = {
    "coo": lambda matrix: (matrix.row, matrix.col, matrix.data),
    "csc": _from_csc,
    "bsr": _from_bsr,
    "dia": _from_dia,
    "lil": _from_lil,
    "dok": _from_dok,
}
