"""A matrix's values, wherever they were given, and their rearrangements."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import DEFAULT_STREAM, Device
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.kernels.source import LazySource


class Order:
    """For each slot of a rearranged copy, the position of its value, or -1 for a zero."""

    def __init__(self, positions: NDArray[Any], device: Device) -> None:
        self.positions = positions
        self._device = device

    @cached_property
    def on_device(self) -> DeviceArray:
        return DeviceArray.from_numpy(self._device, self.positions)


class StoredValues:
    """Values that are ready for any stream. They cross to the other side only when needed there."""

    def __init__(
        self, array: NDArray[Any] | DeviceArray, device: Device, kernels: LazySource
    ) -> None:
        self._array, self.dtype = array, array.dtype
        self._device, self._kernels = device, kernels
        self._on_device = array if isinstance(array, DeviceArray) else None

    @property
    def on_device(self) -> DeviceArray:
        if self._on_device is None:
            self._on_device = DeviceArray.from_numpy(self._device, self._array)
        return self._on_device

    def on_host(self) -> NDArray[Any]:
        return self._array.to_numpy() if isinstance(self._array, DeviceArray) else self._array

    def arranged(self, order: Order) -> "StoredValues":
        array: NDArray[Any] | DeviceArray
        if isinstance(self._array, DeviceArray):
            array = Setup(self._device, self._kernels).gather(self._array, order.on_device)
            self._device.synchronize(DEFAULT_STREAM)
        else:
            array = np.append(self._array, np.zeros(1, self._array.dtype))[order.positions]
        return StoredValues(array, self._device, self._kernels)
