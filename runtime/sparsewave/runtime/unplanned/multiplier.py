"""Launching the product with no plan."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.layouts.segments import WIDEST_ACCESS
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import Device
from sparsewave.runtime.kernels.source import LazySource
from sparsewave.runtime.launcher import UncheckedLauncher
from sparsewave.runtime.planning.plan import Types
from sparsewave.runtime.unplanned import schedule

Arrays = tuple[DeviceArray, DeviceArray, DeviceArray]
"""A matrix's offsets, columns and values."""
_Kernel = tuple[schedule.Cuts, UncheckedLauncher]

_LEAST_TICKETS = 2**12
_PARTIAL_BYTES = 2 * 2 * WIDEST_ACCESS
"""For each ticket, two vectors of sums, which may be twice as wide as the values."""


class Multiplier:
    """For one stream, and one thread at a time."""

    def __init__(self, device: Device, stream: int) -> None:
        self._device, self._stream = device, stream
        self._kernels: dict[Hashable, _Kernel] = {}
        self._tickets = 0
        self._workspaces: list[tuple[DeviceArray, DeviceArray]] = []
        """Those that it outgrew too, since graphs may still use them."""

    def multiply(
        self,
        matrix: Arrays,
        b: DeviceArray,
        c: DeviceArray,
        alpha: float,
        beta: float,
        source: LazySource,
    ) -> None:
        offsets, columns, values = matrix
        entries, output = columns.layout, c.layout
        rows, width = output.shape
        key = output.dtype, entries.dtype, width, (b.address | c.address) % WIDEST_ACCESS == 0
        cuts, launcher = self._kernels.get(key) or self._load(*key, source)
        tile_steps, needed = cuts.of(rows + entries.shape[0])
        if needed > self._tickets:
            self._grow(needed)
        tickets, partials = self._workspaces[-1]
        operands = offsets, columns, values, b, alpha, beta, c, tile_steps, tickets, partials
        launcher(operands, self._stream)

    def _load(
        self,
        value: np.dtype[Any],
        index: np.dtype[Any],
        width: int,
        aligned: bool,
        source: LazySource,
    ) -> _Kernel:
        tiling = schedule.tiling_for(value.itemsize, width, aligned)
        types = Types(element_of(value), element_of(index))
        request = schedule.spmm_request(types, tiling, self._device.target)
        launcher = UncheckedLauncher(self._device, request, source().program(request))
        kernel = schedule.Cuts(tiling, width), launcher
        return self._kernels.setdefault((value, index, width, aligned), kernel)

    def _grow(self, needed: int) -> None:
        count = max(1 << needed.bit_length(), _LEAST_TICKETS)
        tickets = DeviceArray.empty(self._device, (count,), np.int32)
        partials = DeviceArray.empty(self._device, (count * _PARTIAL_BYTES,), np.uint8)
        self._device.fill(tickets.address, 0, tickets.nbytes, self._stream)
        self._workspaces.append((tickets, partials))
        self._tickets = count
