"""A matrix's values: which types are taken, and how they become the type that kernels read."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sparsewave.bundle.elements import FLOATS, dtype_of
from sparsewave.bundle.errors import InputError, warn
from sparsewave.runtime.matrices.structure import checked_vector

_BY_NAME = {name: dtype_of(name) for name in FLOATS}
VALUE_TYPES = {dtype.name: dtype for dtype in _BY_NAME.values()}


def value_type(dtype: DTypeLike) -> np.dtype[Any]:
    """The float type that `dtype` names, in NumPy's spelling (`float32`) or MLIR's (`f32`)."""
    # NumPy reads "f16" as a float of 16 bytes, so MLIR's names come first.
    if isinstance(dtype, str) and dtype in _BY_NAME:
        return _BY_NAME[dtype]
    try:
        name = np.dtype(dtype).name
    except (TypeError, ValueError):
        name = str(dtype)
    if name not in VALUE_TYPES:
        raise InputError(f"dtype must be one of {', '.join(VALUE_TYPES)}, not {name}")
    return VALUE_TYPES[name]


def natural_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A float type as it is; for other types, float32 where that is exact and float64 otherwise."""
    wider = dtype_of("f32" if np.can_cast(dtype, np.float32) else "f64")
    return VALUE_TYPES.get(dtype.name, wider)


def check_real(name: str, values: NDArray[Any]) -> None:
    if values.dtype.kind == "c":
        raise InputError(f"{name} has type {values.dtype}, but complex values are unsupported")
    if values.dtype.kind not in "biuf" and values.dtype.name not in VALUE_TYPES:
        raise InputError(f"{name} must hold real numbers, not {values.dtype}")


def checked_values(name: str, given: ArrayLike) -> NDArray[Any]:
    values = checked_vector(name, given)
    check_real(name, values)
    return values


class ValueOverflowError(InputError):
    """A finite value that would become infinite in the type asked for."""

    def __init__(self, place: str, position: int, amount: str, dtype: np.dtype[Any]) -> None:
        advice = "" if dtype == np.float64 else "; use a wider dtype"
        self.problem = f"{amount}, which overflows {dtype.name}{advice}"
        self.position = position
        super().__init__(f"{place} {self.problem}")


def rounded(name: str, values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A copy of `values` in `dtype`. Infinities stay, but none is made."""
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        result = values.astype(dtype, order="C")
    if values.dtype != dtype:
        overflows = np.isfinite(values) & ~np.isfinite(result)
        if overflows.any():
            position = int(np.argmax(overflows))
            place = ", ".join(map(str, np.unravel_index(position, values.shape)))
            amount = f"is {values.flat[position]!s}"
            raise ValueOverflowError(f"{name}[{place}]", position, amount, dtype)
    return result


def stored(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A matrix's values in `dtype`, with a warning if that loses nonzeros."""
    result = rounded("values", values, dtype)
    _warn_of_underflow(values, result)
    return result


def gathered(
    values: NDArray[Any], slots: NDArray[Any], count: int, dtype: np.dtype[Any]
) -> NDArray[Any]:
    """`count` values in `dtype`, each the sum of those that `slots` sends to it, rounded once."""
    if len(slots) == count:
        result = np.empty(count, dtype)
        result[slots] = stored(values, dtype)
        return result
    terms = rounded("values", values, dtype_of("f64"))
    sums = np.bincount(slots, weights=terms, minlength=count)
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        result = sums.astype(dtype)
    overflows = ~np.isfinite(result)
    overflows[slots[~np.isfinite(terms)]] = False
    if overflows.any():
        slot = np.argmax(overflows)
        first, *repeats = map(int, np.flatnonzero(slots == slot)[:2])
        amount = f"{'and its repeats add up to' if repeats else 'is'} {sums[slot]}"
        raise ValueOverflowError(f"values[{first}]", first, amount, dtype)
    _warn_of_underflow(sums, result)
    return result


def _warn_of_underflow(exact: NDArray[Any], result: NDArray[Any]) -> None:
    if np.can_cast(exact.dtype, result.dtype):
        return
    if lost := np.count_nonzero(exact != 0) - np.count_nonzero(result != 0):
        cure = "scale the matrix" if result.dtype == np.float64 else 'use dtype="float64"'
        warn(
            f"{result.dtype} rounds {lost:,} of the matrix's nonzeros to zero; {cure} to keep them"
        )
