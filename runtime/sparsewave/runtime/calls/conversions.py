"""Changes of a dense array's type. None alters a number in silence."""

import contextlib
import weakref
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from sparsewave.bundle.errors import InputError, warn
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.matrices.values import (
    check_real,
    chosen_type,
    holding,
    matrix_type,
    natural_type,
    rounded,
    value_type,
)
from sparsewave.runtime.patterns.matrix import Matrix

_warned: weakref.WeakSet[object] = weakref.WeakSet()


def is_integral(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu"


def array_type(dtype: DTypeLike) -> np.dtype[Any]:
    """Returns the integer, boolean, float or complex type that `dtype` names."""
    with contextlib.suppress(TypeError, ValueError):
        if is_integral(np.dtype(dtype)):
            return np.dtype(np.dtype(dtype).name)  # By name, for the machine's byte order.
    try:
        return matrix_type(dtype)
    except InputError as error:
        raise InputError(f"unless it is bool or an integer type, {error}") from None


def converted(host: NDArray[Any], dtype: DTypeLike | None) -> NDArray[Any]:
    """Returns `host` in `dtype`, or else in its own. An integer type must hold every element."""
    if dtype is None:
        dtype = host.dtype if is_integral(host.dtype) else natural_type(host.dtype)
    if (dtype := array_type(dtype)) == host.dtype:
        return host
    if not is_integral(dtype):
        return rounded("array", host, chosen_type(host.dtype, dtype))
    check_real("array", host)
    with np.errstate(invalid="ignore"):
        result = host.astype(dtype)
    if (changed := result != host).any():
        raise InputError(f"the array holds {host[changed][0]}, which {dtype} cannot")
    return result


def narrowed(name: str, host: NDArray[Any], matrix: Matrix) -> NDArray[Any]:
    """Returns an operand in the matrix's precision. For each matrix, the first altered warns."""
    if host.dtype == (dtype := holding(matrix.dtype, host.dtype)):
        return host
    result = rounded(name, host, dtype)
    if matrix not in _warned and not np.array_equal(result, host, equal_nan=True):
        warn(
            f"{name} is rounded from {host.dtype} to the matrix's {dtype}, so products and "
            "solvers are only that precise; make the matrix with "
            f'dtype="{holding(np.dtype(float), dtype)}", or convert {name} to {dtype} yourself'
        )
        _warned.add(matrix)
    return result


def fetched(name: str, integers: DeviceArray, stream: int) -> NDArray[Any]:
    """Returns integers on the host, where they can be converted or made contiguous."""
    if integers.layout.device.is_capturing(stream):
        raise InputError(
            f"{name} holds {integers.dtype}, which cannot be converted while a graph is captured; "
            "give to_device the matrix's dtype, or pass a contiguous array"
        )
    integers.layout.device.synchronize(stream)
    return integers.to_numpy()


def promote(name: str, given: object, wanted: DTypeLike | None, stream: int) -> None:
    """Turns integers from `to_device` into floats for good, for a use that a copy cannot serve.

    They take the type that `upload` gives to integers, unless another is `wanted`, in which case
    they stay. So does an array that another library shares, since that library would not follow.
    """
    if isinstance(given, DeviceArray) and is_integral(given.dtype) and given.is_private:
        dtype = natural_type(given.dtype)
        if wanted is None or value_type(wanted) == dtype:
            floats = fetched(name, given, stream).astype(dtype)
            given.become(DeviceArray.from_numpy(given.layout.device, floats))
