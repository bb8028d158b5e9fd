"""Judges an output on the device: all of it for poison, and a sample against float64."""

import math
import weakref
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from sparsewave.benchmarks.problem import Problem
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import Device
from sparsewave.runtime.tuning.samples import WrongResultError
from sparsewave.tools.running.reference import Comparison

HUGE_BYTE = 0x7B
"""Poison for peers, which may read it: a float of any type that is made of these is finite."""

_WINDOW_BYTES = 2**24


class Checker:
    """Outputs run to gigabytes, so they pass through one window of pinned memory."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._window = np.zeros(_WINDOW_BYTES, np.uint8)
        device.register(self._window)
        weakref.finalize(self, device.unregister, self._window).atexit = False

    def check(self, sample: Problem, output: DeviceArray) -> Comparison:
        comparison = sample.expected.compare(self._fetch(sample, output))
        if not comparison.is_right:
            raise WrongResultError(f"wrong result: of those checked, {comparison}")
        return comparison

    def check_peer(self, problem: Problem, output: DeviceArray) -> None:
        """Half of the digits are enough: a peer must not be ruled out for rounding more."""
        sample = self._fetch(problem, output)
        if problem.operation.name == "sddmm":  # Peers sample the product and do not scale it.
            sample = sample.astype(np.float64) * problem.matrix.csr.values[problem.checked]
        error = np.abs(sample - problem.expected.exact)
        share = math.sqrt(ml_dtypes.finfo(output.dtype).eps)
        if wrong := np.count_nonzero(error > share * problem.expected.magnitude):
            raise WrongResultError(f"{wrong:,} of {error.size:,} sampled elements are wrong")

    def _fetch(self, sample: Problem, output: DeviceArray) -> NDArray[Any]:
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
