"""Judges an output on the device: all of it for poison, and a sample against float64."""

import weakref
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsewave.bundle.errors import SparseWaveError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import DEFAULT_STREAM, Device
from sparsewave.runtime.reference import Comparison
from sparsewave.runtime.samples import Sample

_WINDOW_BYTES = 2**24
NAN_BYTE = 0xFF
"""A float of any type that is made of these is NaN."""


class WrongResultError(SparseWaveError):
    """Nothing that gives one is timed."""


def poison(array: DeviceArray, byte: int) -> None:
    device = array.layout.device
    device.synchronize()
    device.fill(array.address, byte, array.nbytes, DEFAULT_STREAM)
    device.synchronize()


class Checker:
    """Outputs run to gigabytes, so they pass through one window of pinned memory."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._window = np.zeros(_WINDOW_BYTES, np.uint8)
        device.register(self._window)
        weakref.finalize(self, device.unregister, self._window).atexit = False

    def check(self, sample: Sample, output: DeviceArray) -> Comparison:
        comparison = sample.expected.compare(self._fetch(sample, output))
        if not comparison.is_right:
            raise WrongResultError(f"wrong result: of those checked, {comparison}")
        return comparison

    def _fetch(self, sample: Sample, output: DeviceArray) -> NDArray[Any]:
        count, *item = output.shape
        row_bytes = output.nbytes // count
        window = self._window if row_bytes <= _WINDOW_BYTES else np.empty(row_bytes, np.uint8)
        step = len(window) // row_bytes
        self._device.synchronize()
        parts = []
        for first in range(0, count, step):
            rows = min(step, count - first)
            raw = window[: rows * row_bytes]
            self._device.read(raw, output.address + first * row_bytes)
            piece = raw.view(output.dtype).reshape(rows, *item)
            if not np.isfinite(piece).all():
                place = first + np.argwhere(~np.isfinite(piece))[0, 0]
                raise WrongResultError(f"wrong result: [{place}] is unwritten or not finite")
            low, high = np.searchsorted(sample.checked, (first, first + rows))
            parts.append(piece[sample.checked[low:high] - first])
        return np.concatenate(parts)
