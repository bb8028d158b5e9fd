"""A matrix's values: which types are taken, and how they become the type that kernels read."""

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sparsewave.bundle.elements import FLOATS, dtype_of
from sparsewave.bundle.errors import InputError, warn
from sparsewave.runtime.matrices.structure import checked_vector

_BY_NAME = {name: dtype_of(name) for name in FLOATS}
VALUE_TYPES = {dtype.name: dtype for dtype in _BY_NAME.values()}
"""The types that kernels read."""
_MATRIX_TYPES = VALUE_TYPES | {name: np.dtype(name) for name in ("complex64", "complex128")}


def value_type(dtype: DTypeLike) -> np.dtype[Any]:
    """The float type that `dtype` names, in NumPy's spelling (`float32`) or MLIR's (`f32`)."""
    return _named(dtype, VALUE_TYPES)


def matrix_type(dtype: DTypeLike) -> np.dtype[Any]:
    """The float or complex type that `dtype` names."""
    return _named(dtype, _MATRIX_TYPES)


def _named(dtype: DTypeLike, types: dict[str, np.dtype[Any]]) -> np.dtype[Any]:
    # NumPy reads "f16" as a float of 16 bytes, so MLIR's names come first.
    if isinstance(dtype, str) and dtype in _BY_NAME:
        return _BY_NAME[dtype]
    if isinstance(dtype, np.dtype) and dtype in types.values():  # Its name is slow to work out.
        return dtype
    try:
        name = np.dtype(dtype).name
    except (TypeError, ValueError):
        name = str(dtype)
    if name not in types:
        raise InputError(f"dtype must be one of {', '.join(types)}, not {name}")
    return types[name]


def count_parts(dtype: np.dtype[Any]) -> int:
    return 2 if dtype.kind == "c" else 1


def part_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.empty(0, dtype).real.dtype if dtype.kind == "c" else dtype


def complex_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The narrowest complex type that holds a float or complex type."""
    return np.dtype(np.complex64 if part_type(dtype).itemsize <= 4 else np.complex128)


def holding(dtype: np.dtype[Any], values: np.dtype[Any]) -> np.dtype[Any]:
    """A float or complex type, made complex if the values are."""
    return complex_type(dtype) if values.kind == "c" else dtype


@functools.cache
def natural_type(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """A float or complex type as it is; for others, float32 where that is exact, or float64."""
    wider = dtype_of("f32" if np.can_cast(dtype, np.float32) else "f64")
    return _MATRIX_TYPES.get(dtype.name, holding(wider, dtype))


def chosen_type(values: np.dtype[Any], dtype: DTypeLike | None) -> np.dtype[Any]:
    """The type of a matrix with such values: `dtype` if it is given, which must hold them."""
    chosen = natural_type(values) if dtype is None else matrix_type(dtype)
    if chosen != holding(chosen, values):
        raise InputError(
            f"complex values are unsupported in {chosen}; the library takes them as "
            f'dtype="{complex_type(chosen)}"'
        )
    return chosen


def check_real(name: str, values: NDArray[Any], may_be_complex: bool = False) -> None:
    if values.dtype.kind == "c" and not may_be_complex:
        raise InputError(f"{name} has type {values.dtype}, but complex values are unsupported here")
    if values.dtype.kind not in "biufc" and values.dtype.name not in VALUE_TYPES:
        raise InputError(f"{name} must hold real numbers, not {values.dtype}")


def checked_values(name: str, given: ArrayLike, may_be_complex: bool = False) -> NDArray[Any]:
    values = checked_vector(name, given)
    check_real(name, values, may_be_complex)
    return values


class ValueOverflowError(InputError):
    """A finite value that would become infinite in the type asked for."""

    def __init__(self, place: str, position: int, amount: str, dtype: np.dtype[Any]) -> None:
        advice = "" if part_type(dtype) == np.float64 else "; use a wider dtype"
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
    if dtype.kind == "c":
        parts = (
            gathered(part, slots, count, part_type(dtype)) for part in (values.real, values.imag)
        )
        return joined_on_host(*parts)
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


def joined_on_host(real: NDArray[Any], imaginary: NDArray[Any]) -> NDArray[Any]:
    """Unlike `real + 1j * imaginary`, this leaves an infinite part as it is."""
    return np.stack([real, imaginary], -1).view(complex_type(real.dtype))[..., 0]


def _warn_of_underflow(exact: NDArray[Any], result: NDArray[Any]) -> None:
    if np.can_cast(exact.dtype, result.dtype):
        return
    if lost := np.count_nonzero(exact != 0) - np.count_nonzero(result != 0):
        widest = holding(dtype_of("f64"), result.dtype)
        cure = "scale the matrix" if result.dtype == widest else f'use dtype="{widest}"'
        warn(
            f"{result.dtype} rounds {lost:,} of the matrix's nonzeros to zero; {cure} to keep them"
        )
