"""hipSPARSE, through hip-python."""

import ctypes
from typing import Any

from sparsewave.benchmarks.peers.generic_api import GenericApi
from sparsewave.runtime.devices import DeviceError
from sparsewave.runtime.devices.gpu import Gpu

_ENUMERATIONS = ("IndexType", "IndexBase", "Operation", "Order", "SpMVAlg", "SpMMAlg", "SDDMMAlg")


class Hipsparse(GenericApi):
    name = "hipSPARSE"

    def __init__(self, device: Gpu) -> None:
        self._device = device
        try:
            from hip import hip, hipsparse

            self._bindings = hipsparse
            self.handle = self.create("")
        except (ImportError, RuntimeError) as error:
            raise DeviceError(
                f"hipSPARSE cannot be loaded ({error}); "
                "it needs ROCm and pip install 'hip-python[libraries]'"
            ) from None
        kinds = (getattr(hipsparse, f"hipsparse{kind}_t") for kind in _ENUMERATIONS)
        self.constants = {
            name.partition("_")[2]: member
            for kind in (hip.hipDataType, *kinds)
            for name, member in kind.__members__.items()
        }
        number = ctypes.c_int()
        self.call("GetVersion", self.handle, ctypes.addressof(number))
        self.version = (
            f"{number.value // 100_000}.{number.value // 100 % 1000}.{number.value % 100}"
        )

    def call(self, function: str, *arguments: Any) -> Any:
        with self.stopwatch:
            return self._device.call(getattr(self._bindings, f"hipsparse{function}"), *arguments)

    def create(self, kind: str, *arguments: Any) -> Any:
        return self.call(f"Create{kind}", *arguments)

    def buffer_size(self, routine: str, *arguments: Any) -> int:
        size = ctypes.c_size_t()
        self.call(f"{routine}_bufferSize", *arguments, ctypes.addressof(size))
        return size.value
