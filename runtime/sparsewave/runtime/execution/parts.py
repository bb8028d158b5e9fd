"""Dense arrays by their *parts*: a real array has one, and a complex one has two."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from sparsewave.runtime.arrays import DeviceArray, Layout, row_major_strides
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.matrices.values import complex_type, count_parts, part_type

_COPY = Routine("copy_part", source="U[:,:]", read="index", destination="V[:,:]", written="index")
_SCALE = Routine("scale_complex", vector="V[:,:]", real="f64", imaginary="f64")


def allocated(setup: Setup, shape: tuple[int, ...], dtype: np.dtype[Any]) -> DeviceArray:
    array = setup.allocate(Layout(setup.device, dtype, shape, row_major_strides(shape)))
    array.stream = setup.stream
    return array


def copy(
    setup: Setup, source: DeviceArray, read: int, destination: DeviceArray, written: int
) -> None:
    """Copies one part of a contiguous array to one of another, of any float type."""
    setup.run(
        _COPY, source=_table(source), read=read, destination=_table(destination), written=written
    )


def split(setup: Setup, array: DeviceArray) -> list[DeviceArray]:
    """Returns a contiguous array's parts. A real array is its own."""
    if count_parts(array.dtype) == 1:
        return [array]
    parts = [allocated(setup, array.shape, part_type(array.dtype)) for _ in range(2)]
    for at, part in enumerate(parts):
        copy(setup, array, at, part, 0)
    return parts


def joined(setup: Setup, parts: Sequence[DeviceArray]) -> DeviceArray:
    """Is the inverse of `split`."""
    if len(parts) == 1:
        return parts[0]
    array = allocated(setup, parts[0].shape, complex_type(parts[0].dtype))
    for at, part in enumerate(parts):
        copy(setup, part, 0, array, at)
    return array


def converted(setup: Setup, array: DeviceArray, dtype: np.dtype[Any]) -> DeviceArray:
    """Returns a contiguous array in a type of as many parts or more; in its own type, itself."""
    if array.dtype == dtype:
        return array
    result, count = allocated(setup, array.shape, dtype), count_parts(array.dtype)
    if count < count_parts(dtype) and result.nbytes:
        setup.device.fill(result.address, 0, result.nbytes, setup.stream)
    for at in range(count):
        copy(setup, array, at, result, at)
    return result


def scale(setup: Setup, array: DeviceArray, factor: complex) -> None:
    """Multiplies a contiguous, complex array in place."""
    setup.run(_SCALE, vector=_table(array), real=factor.real, imaginary=factor.imag)


def _table(array: DeviceArray) -> DeviceArray:
    """Returns a view with a row for each element, and a column for each part."""
    return array.as_real().reshaped((math.prod(array.shape), count_parts(array.dtype)))
