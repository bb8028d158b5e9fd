"""A caller's CSR arrays, used where they are."""

from collections.abc import Iterable
from typing import Any, SupportsIndex

from numpy.typing import DTypeLike

from sparsewave.bundle.errors import InputError
from sparsewave.runtime import dlpack
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import Device, open_device
from sparsewave.runtime.matrices.values import value_type
from sparsewave.runtime.unplanned.matrix import UnplannedMatrix
from sparsewave.sparse.compilation import default_source
from sparsewave.sparse.conversions import promote
from sparsewave.sparse.libraries import exchanged_view, familiar_device, familiar_view
from sparsewave.sparse.streams import handle_of, implied_stream


def borrow(
    arrays: tuple[Any, Any, Any],
    shape: Iterable[SupportsIndex],
    dtype: DTypeLike | None,
    device: str,
    stream: Any,
) -> UnplannedMatrix:
    opened = _device_of("row_offsets", arrays[0]) if device == "auto" else open_device(device)
    if opened.kind == "opencl":
        raise InputError(f"plan=False is for HIP, CUDA and the emulator, not for {opened}")
    handle = implied_stream(opened, arrays) if stream is None else handle_of(stream)
    offsets = _shared("row_offsets", arrays[0], opened, handle)
    columns = _shared("column_indices", arrays[1], opened, handle)
    values = _shared("values", arrays[2], opened, handle)
    if values is not columns and values is not offsets:
        promote("values", arrays[2], dtype, handle)
    if dtype is not None and value_type(dtype) != values.dtype:
        raise InputError(f"values has type {values.dtype}, and is not converted to {dtype}")
    return UnplannedMatrix(offsets, columns, values, shape, default_source, handle)


def multiply_directly(
    matrix: UnplannedMatrix, B: Any, out: Any, alpha: Any, beta: Any, stream: Any
) -> bool:
    """Enqueues the SpMM if its operands can be used as they are, and says whether it did.

    A matrix used once has no earlier call to repeat, and `Call` would take as long as the launch.
    """
    if out is None or not type(alpha) is type(beta) is float:
        return False
    stream = implied_stream(matrix.device, (B, out)) if stream is None else handle_of(stream)
    b = B if type(B) is DeviceArray else familiar_view(B, stream)
    c = out if type(out) is DeviceArray else familiar_view(out, stream)
    if not (b and c and b.bounds and c.bounds):
        return False
    (rows, columns), (device, dtype, shape, _), result = matrix.shape, b.layout, c.layout
    fits = (
        device is result.device is matrix.device
        and dtype == result.dtype == matrix.dtype
        and len(shape) == 2
        and (shape[0], result.shape) == (columns, (rows, shape[1]))
    )
    if not (fits and b.is_contiguous and c.is_contiguous) or b.overlaps(c):
        return False
    b.stream = c.stream = stream
    matrix.multiply(b, c, alpha, beta, stream)
    return True


def _shared(name: str, given: Any, device: Device, stream: int) -> DeviceArray:
    array = given if isinstance(given, DeviceArray) else familiar_view(given, stream)
    if array is not None and array.layout.device is device:
        if array.bounds is None:
            raise InputError(f"{name} is closed")
        return array
    if (found := _device_of(name, given)) is not device:
        raise InputError(f"{name} is on {found}, but the matrix is on {device}")
    return exchanged_view(name, given, device, stream)


def _device_of(name: str, given: Any) -> Device:
    if isinstance(given, DeviceArray):
        return given.layout.device
    if device := familiar_device(given):
        return device
    if (place := dlpack.device_name_of(given)) is None:
        raise InputError(f"plan=False takes arrays that are on a device, and {name} is not")
    return open_device(place)
