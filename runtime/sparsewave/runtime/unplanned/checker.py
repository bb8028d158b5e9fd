"""Checking a structure on the device, in little more time than a launch takes."""

import mmap
from functools import cached_property
from typing import Any

import numpy as np

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.layouts import verdicts
from sparsewave.runtime.arguments import UncheckedLauncher
from sparsewave.runtime.arrays import DeviceArray, Layout
from sparsewave.runtime.devices import Device, DeviceError
from sparsewave.runtime.kernels.source import LazySource
from sparsewave.runtime.unplanned import schedule

_PENDING, _SOUND = bytes([verdicts.PENDING]), bytes([verdicts.SOUND])
_POLLS = range(1000)
"""Enough for most matrices on an idle stream. The driver's wait ends microseconds later."""


class Checker:
    """For one stream, and one thread at a time."""

    def __init__(self, device: Device, stream: int) -> None:
        self._device, self._stream = device, stream
        self._launchers: dict[np.dtype[Any], UncheckedLauncher] = {}
        # The verdicts are on the host, which saves a copy; in a page of their own, which is pinned.
        self._page = mmap.mmap(-1, mmap.PAGESIZE)
        self._running_blocks = 0

    def start(
        self, offsets: DeviceArray, columns: DeviceArray, count: int, source: LazySource
    ) -> None:
        """Asks whether they make a matrix with `count` columns."""
        layout = offsets.layout
        launcher = self._launchers.get(layout.dtype) or self._load(layout.dtype, source)
        if self._running_blocks:  # An interrupted check's verdicts must not pass for this one's.
            self._device.synchronize(self._stream)
        blocks = schedule.check_blocks(layout.shape[0], columns.layout.shape[0])
        self._running_blocks, self._page[:blocks] = blocks, _PENDING * blocks
        launcher.launch((offsets, columns, count, blocks, self._verdicts), self._stream)

    def longest_row(self) -> int | None:
        """Rounded up to a power of two; None for a fault. Waits for the stream's earlier work."""
        page, blocks = self._page, self._running_blocks
        for _ in _POLLS:
            if page.find(_PENDING, 0, blocks) < 0:
                break
        else:
            self._device.synchronize(self._stream)
            if page.find(_PENDING, 0, blocks) >= 0:
                raise DeviceError(f"{self._device} did not run the check of the matrix's arrays")
        self._running_blocks = 0
        # Most blocks see no offsets, and dropping their verdicts is faster than comparing them.
        worst = max(page[:blocks].translate(None, _SOUND) or _SOUND)
        return None if worst == verdicts.FAULTY else 1 << worst - verdicts.SOUND

    def _load(self, index: np.dtype[Any], source: LazySource) -> UncheckedLauncher:
        request = schedule.check_request(element_of(index), self._device.target)
        launcher = UncheckedLauncher(self._device, request, source().program(request))
        return self._launchers.setdefault(index, launcher)

    @cached_property
    def _verdicts(self) -> DeviceArray:
        page = np.frombuffer(self._page, np.int8)
        layout = Layout(self._device, page.dtype, page.shape, (1,))
        return DeviceArray(layout, self._device.register(page), page)
