"""The checks of a caller's shape and index arrays. Kernels index memory unchecked; these do not.

Each check takes the name under which the caller knows the array, and returns the array uncopied.
"""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsewave.bundle.errors import InputError

_LARGEST_INDEX = np.iinfo(np.int64).max


def checked_shape(shape: Iterable[SupportsIndex]) -> tuple[int, int]:
    try:
        rows, columns = map(operator.index, shape)
    except (TypeError, ValueError):
        raise InputError(f"shape must be two integers, rows and columns, not {shape!r}") from None
    if rows < 0 or columns < 0:
        raise InputError(f"shape {(rows, columns)} has a negative dimension")
    if rows >= _LARGEST_INDEX or columns >= _LARGEST_INDEX:
        raise InputError(f"shape {(rows, columns)} is past the reach of 64-bit indices")
    return rows, columns


def checked_array(name: str, given: ArrayLike) -> NDArray[Any]:
    if isinstance(given, np.ma.MaskedArray) and np.ma.count_masked(given):
        raise InputError(f"{name} has masked elements; fill or remove them first")
    try:
        return np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} cannot be read as an array: {error}") from None


def checked_vector(name: str, given: ArrayLike) -> NDArray[Any]:
    array = checked_array(name, given)
    if array.ndim != 1:
        raise InputError(f"{name} must have one dimension, but has shape {array.shape}")
    return array


def check_row_count(shape: tuple[int, int]) -> None:
    """Every row costs memory, even an empty one, so a tiny input could exhaust it."""
    if shape[0] > (most := np.iinfo(np.int32).max):
        raise InputError(
            f"a matrix or a transpose may have {most:,} rows, but this one has {shape[0]:,}; "
            "renumber the rows to leave out the empty ones, or split it"
        )


def index_type(*counts: int) -> str:
    return "i32" if max(counts) < 2**31 else "i64"


def check_same_length(**arrays: Any) -> None:
    if len({array.shape[0] for array in arrays.values()}) > 1:
        lengths = ", ".join(f"{name} has {array.shape[0]}" for name, array in arrays.items())
        raise InputError(f"each entry needs one element of every array, but {lengths}")


def checked_indices(name: str, given: ArrayLike, count: int, axis: str) -> NDArray[Any]:
    """Indices into the `count` rows or columns that `axis` names."""
    indices = checked_integers(name, given)
    if indices.size and (indices.min() < 0 or int(indices.max()) >= count):
        place = int(np.argmax((indices < 0) | (indices >= count)))
        index = int(indices[place])
        problem = "negative" if index < 0 else f"not below the {axis} count, {count}"
        hint = "; indices start at 0" if index == count else ""
        raise InputError(f"{name}[{place}] is {index}, which is {problem}{hint}")
    return indices


def checked_offsets(name: str, given: ArrayLike, count: int, axis: str, end: int) -> NDArray[Any]:
    """Offsets that divide `end` entries among the `count` rows or columns that `axis` names."""
    offsets = checked_integers(name, given)
    if len(offsets) != count + 1:
        raise InputError(
            f"{name} has {len(offsets)} elements, but {count} {axis}s need {count + 1}"
        )
    if offsets[0] != 0:
        raise InputError(f"{name}[0] is {offsets[0]}, but offsets start at 0")
    steps_back = offsets[1:] < offsets[:-1]
    if steps_back.any():
        place = int(np.argmax(steps_back)) + 1
        raise InputError(
            f"{name}[{place}] is {offsets[place]}, a step back from {offsets[place - 1]}"
        )
    if offsets[-1] != end:
        raise InputError(
            f"{name}[{count}] is {offsets[-1]}, but offsets end at the value count, {end}"
        )
    return offsets


def expand_offsets(offsets: NDArray[Any]) -> NDArray[np.int64]:
    """The row of each entry: [0, 2, 2, 3] gives [0, 0, 2]."""
    lengths = np.diff(offsets).astype(np.int64, copy=False)
    return np.repeat(np.arange(len(lengths), dtype=np.int64), lengths)


def checked_integers(name: str, given: ArrayLike) -> NDArray[Any]:
    array = checked_vector(name, given)
    if not array.size:
        return array.astype(np.int64)  # NumPy makes floats of an empty list.
    if array.dtype.kind not in "iu":
        raise InputError(f"{name} must hold integers, not {array.dtype}: {name}[0] is {array[0]}")
    return array
