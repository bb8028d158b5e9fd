"""Launching the product with no plan."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from sparsewave.bundle.elements import accumulator_of, dtype_of, element_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray, are_aligned
from sparsewave.runtime.devices import Device
from sparsewave.runtime.kernels.source import LazySource
from sparsewave.runtime.launcher import UncheckedLauncher
from sparsewave.runtime.planning.plan import Types
from sparsewave.runtime.unplanned import schedule

Arrays = tuple[DeviceArray, DeviceArray, DeviceArray]
"""A matrix's offsets, columns and values."""

_LEAST_ELEMENTS = 2**14


class _Kernel(NamedTuple):
    launcher: UncheckedLauncher
    cuts: schedule.Cuts
    partial_bytes: int
    """For each ticket: two vectors of sums."""


class Multiplier:
    """For one stream, and one thread at a time."""

    def __init__(self, device: Device, stream: int) -> None:
        self._device, self._stream = device, stream
        self._kernels: dict[Hashable, _Kernel] = {}
        self._tickets = DeviceArray.empty(device, (0,), np.int32)
        self._partials = DeviceArray.empty(device, (0,), np.uint8)
        self._outgrown: list[DeviceArray] = []
        """Graphs may still use them."""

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
        key = output.dtype, entries.dtype, width, are_aligned(b, c)
        launcher, cuts, partial_bytes = self._kernels.get(key) or self._load(*key, source)
        tile_steps, needed = cuts.of(rows + entries.shape[0])
        tickets, partials = self._tickets, self._partials
        if needed > tickets.layout.shape[0]:
            tickets = self._tickets = self._grown(tickets, needed)
        if needed * partial_bytes > partials.layout.shape[0]:
            partials = self._partials = self._grown(partials, needed * partial_bytes)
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
        partial_bytes = 2 * tiling.vector * dtype_of(accumulator_of(types.value)).itemsize
        kernel = _Kernel(launcher, schedule.Cuts(tiling, width), partial_bytes)
        return self._kernels.setdefault((value, index, width, aligned), kernel)

    def _grown(self, old: DeviceArray, needed: int) -> DeviceArray:
        """Zeros, with room to spare, so that matrices of about one size allocate once."""
        if self._device.is_capturing(self._stream):
            raise InputError(
                "with no plan, the stream's workspace must grow, which it cannot while a graph "
                "is captured; make the same call on that stream once before"
            )
        length = max(needed + needed // 4, 2 * old.shape[0], _LEAST_ELEMENTS)
        new = DeviceArray.empty(self._device, (length,), old.dtype)
        self._device.fill(new.address, 0, new.nbytes, self._stream)
        self._outgrown.append(old)
        return new
