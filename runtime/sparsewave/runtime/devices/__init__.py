"""One interface, and a thin file for each thing that runs kernels."""

from sparsewave.runtime.devices.device import (
    DEFAULT_STREAM,
    ArgumentBuffer,
    Device,
    DeviceError,
    OutOfMemoryError,
)
from sparsewave.runtime.devices.selection import EmulatorWarning, open_device

__all__ = [
    "DEFAULT_STREAM",
    "ArgumentBuffer",
    "Device",
    "DeviceError",
    "EmulatorWarning",
    "OutOfMemoryError",
    "open_device",
]
