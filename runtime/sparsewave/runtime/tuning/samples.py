"""Random operands of any size, and poison for outputs."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from sparsewave.bundle.errors import SparseWaveError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import DEFAULT_STREAM, Device

NAN_BYTE = 0xFF
"""A float of any type that is made of these is NaN."""

_PERIOD = 1_048_573
"""A prime, so that at any width only rows this far apart are equal."""


def draw(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Returns the same every time. No element is near zero, where it would hide a dropped entry."""
    uniform = np.random.default_rng(list(name.encode())).uniform(-0.5, 0.5, shape)
    return np.asarray(uniform + np.copysign(0.5, uniform), dtype)


@dataclass(frozen=True)
class RandomArray:
    """A random operand. It repeats one long sequence, so gigabytes of it cost the host nothing."""

    shape: tuple[int, ...]
    period: NDArray[Any]

    @staticmethod
    def random(name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> "RandomArray":
        return RandomArray(shape, draw(name, (min(math.prod(shape), _PERIOD),), dtype))

    def rows(self, indices: NDArray[Any]) -> NDArray[Any]:
        width, length = math.prod(self.shape[1:]), len(self.period)
        windows = sliding_window_view(np.resize(self.period, length + width), width)
        starts = indices.astype(np.int64) * width % length
        return np.asarray(windows[starts].reshape(len(indices), *self.shape[1:]))

    def upload(self, device: Device) -> DeviceArray:
        array = DeviceArray.empty(device, self.shape, self.period.dtype)
        device.write(array.address, self.period)
        filled = self.period.nbytes
        while filled < array.nbytes:
            more = min(filled, array.nbytes - filled)
            device.copy(array.address + filled, array.address, more, DEFAULT_STREAM)
            filled += more
        device.synchronize()
        return array


class WrongResultError(SparseWaveError):
    """Nothing that gives one is timed."""


def poison(array: DeviceArray, byte: int) -> None:
    """Fills an output, so that an element which a kernel leaves unwritten shows."""
    device = array.layout.device
    device.synchronize()
    device.fill(array.address, byte, array.nbytes, DEFAULT_STREAM)
    device.synchronize()
