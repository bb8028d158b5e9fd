"""Makes a zero-copy view of a caller's CSR arrays, from whatever library they come."""

from collections.abc import Iterable
from typing import Any, SupportsIndex

from numpy.typing import DTypeLike

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray, dlpack
from sparsewave.runtime.arrays.interop import cached_device, cached_view, exchanged_view
from sparsewave.runtime.arrays.streams import handle_of, implied_stream
from sparsewave.runtime.calls.conversions import promote
from sparsewave.runtime.devices import Device, open_device
from sparsewave.runtime.kernels.source import LazySource
from sparsewave.runtime.matrices.values import value_type
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.runtime.patterns.views import view_of


def csr_view(
    arrays: tuple[Any, Any, Any],
    shape: Iterable[SupportsIndex],
    dtype: DTypeLike | None,
    device: str,
    stream: Any,
    kernels: LazySource,
) -> Matrix:
    opened = device_of("row_offsets", arrays[0]) if device == "auto" else open_device(device)
    if opened.kind == "opencl":
        raise InputError(f"plan=False is for HIP, CUDA and the emulator, not for {opened}")
    handle = implied_stream(opened, arrays) if stream is None else handle_of(stream)
    offsets = shared("row_offsets", arrays[0], opened, handle)
    columns = shared("column_indices", arrays[1], opened, handle)
    values = shared("values", arrays[2], opened, handle)
    if values.layout.dtype.kind != "f" and values is not columns and values is not offsets:
        promote("values", arrays[2], dtype, handle)
    if dtype is not None and value_type(dtype) != values.dtype:
        raise InputError(f"values has type {values.dtype}, and is not converted to {dtype}")
    return view_of(offsets, columns, values, shape, kernels, handle)


def shared(name: str, given: Any, device: Device, stream: int) -> DeviceArray:
    array = given if isinstance(given, DeviceArray) else cached_view(given, stream)
    if array is not None and array.layout.device is device:
        if array.bounds is None:
            raise InputError(f"{name} is closed")
        return array
    if (found := device_of(name, given)) is not device:
        raise InputError(f"{name} is on {found}, but the matrix is on {device}")
    return exchanged_view(name, given, device, stream)


def device_of(name: str, given: Any) -> Device:
    if isinstance(given, DeviceArray):
        return given.layout.device
    if device := cached_device(given):
        return device
    if (place := dlpack.device_name_of(given)) is None:
        raise InputError(f"plan=False takes arrays that are on a device, and {name} is not")
    return open_device(place)
