"""Which stream a call runs on."""

from collections.abc import Iterable
from typing import Any

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.arrays.interop import current_stream_of
from sparsewave.runtime.devices import DEFAULT_STREAM, Device


def handle_of(stream: Any) -> int:
    """Returns the driver's handle for a stream of PyTorch, CuPy or cuda.core, or for a handle."""
    if isinstance(stream, int) and 0 <= stream < 2**64:
        return stream
    for attribute in ("cuda_stream", "ptr"):
        if hasattr(stream, attribute):
            return int(getattr(stream, attribute))
    if hasattr(stream, "__cuda_stream__"):
        return int(stream.__cuda_stream__()[1])
    raise InputError(f"stream must be a stream or its integer handle, not {stream!r}")


def implied_stream(device: Device, operands: Iterable[object]) -> int:
    """Returns the current stream of an operand's library, or else the default one.

    A caller who names no stream is owed the order of its calls, so this waits for our own arrays
    that were last used on another.
    """
    stream, last_used = DEFAULT_STREAM, []
    for operand in operands:
        if isinstance(operand, DeviceArray):
            last_used.append(operand.stream)
        elif operand is not None and type(operand) is not float:
            stream = current_stream_of(operand) or stream
    if last_used.count(stream) < len(last_used) and not device.is_capturing(stream):
        device.synchronize()
    return stream
