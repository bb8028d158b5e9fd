"""What outlives the matrices, so that a new one allocates and loads nothing."""

import mmap
import threading
from collections.abc import Hashable
from typing import Any

import numpy as np

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.layouts.segments import Tiling
from sparsewave.bundle.request import Request
from sparsewave.runtime.arrays import DeviceArray, Layout
from sparsewave.runtime.devices import Device
from sparsewave.runtime.kernels.source import KernelSource
from sparsewave.runtime.launcher import UncheckedLauncher
from sparsewave.runtime.loaded_plan import queue_key
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.planning.plan import Types
from sparsewave.runtime.unplanned import schedule

_LEAST_WORKSPACE_BYTES = 2**16
_LARGEST_INDEX_BYTES = 8


class _Workspace:
    """Uninitialised memory that grows. Graphs may still use what it outgrew, so it keeps that."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._arrays: list[DeviceArray] = []
        self._nbytes = 0

    def at_least(self, nbytes: int) -> DeviceArray:
        if nbytes > self._nbytes:
            size = max(1 << nbytes.bit_length(), _LEAST_WORKSPACE_BYTES)
            self._arrays.append(DeviceArray.empty(self._device, (size,), np.uint8))
            self._nbytes = size
        return self._arrays[-1]


class Queue:
    """One stream's launchers and workspace. The lock keeps two threads' calls apart."""

    def __init__(self, device: Device, kernels: KernelSource) -> None:
        self._device, self._kernels = device, kernels
        self._lock = threading.Lock()
        self._launchers: dict[Hashable, UncheckedLauncher] = {}
        self._first_rows, self._partials = _Workspace(device), _Workspace(device)
        # The verdict is on the host, which saves a copy; in a page of its own, which is pinned.
        self._verdict = np.frombuffer(mmap.mmap(-1, mmap.PAGESIZE), np.int32)
        self._mapped_verdict: DeviceArray | None = None

    def is_sound(self, offsets: DeviceArray, columns: DeviceArray, count: int, stream: int) -> bool:
        """Whether they make a matrix with `count` columns. Waits for the stream."""
        with self._lock:
            key = offsets.dtype
            check = self._launchers.get(key) or self._load(
                key, schedule.check_request(element_of(key), self._device.target)
            )
            verdict = self._mapped_verdict or self._map_verdict()
            self._verdict[0] = 0
            operands = {"offsets": offsets, "columns": columns, "verdict": verdict}
            check({**operands, "column_count": count}, stream)
            self._device.synchronize(stream)
            return not self._verdict[0]

    def multiply(self, operands: dict[str, Any], tiling: Tiling, stream: int) -> None:
        """Enqueues `merged_spmm`. The stretch and the workspace are added to `operands`."""
        columns, c = operands["columns"], operands["c"]
        (rows, width), value = c.shape, c.dtype
        steps, panels = rows + columns.shape[0], tiling.panels_across(width)
        stretch = operands["stretch"] = schedule.stretch_for(steps, tiling.lanes, panels)
        tiles = -(-steps // (stretch * tiling.groups_per_block))
        sums = 2 * tiles * panels * tiling.panel
        with self._lock:
            operands["first_rows"] = self._first_rows.at_least(tiles * _LARGEST_INDEX_BYTES)
            operands["partials"] = self._partials.at_least(sums * max(value.itemsize, 4))
            key = value, columns.dtype, tiling.lanes, tiling.vector
            if (launcher := self._launchers.get(key)) is None:
                types = Types(element_of(value), element_of(columns.dtype))
                launcher = self._load(
                    key, schedule.spmm_request(types, tiling, self._device.target)
                )
            launcher(operands, stream)

    def _load(self, key: Hashable, request: Request) -> UncheckedLauncher:
        self._launchers[key] = UncheckedLauncher(self._device, self._kernels.program(request))
        return self._launchers[key]

    def _map_verdict(self) -> DeviceArray:
        layout = Layout(self._device, self._verdict.dtype, self._verdict.shape, (1,))
        self._mapped_verdict = DeviceArray(layout, self._device.register(self._verdict), None)
        return self._mapped_verdict


_queues: Memo[Hashable, Queue] = Memo()


def queue_of(device: Device, kernels: KernelSource, stream: int) -> Queue:
    key = device, kernels, queue_key(stream)
    return _queues.get(key) or _queues.once(key, lambda: Queue(device, kernels))
