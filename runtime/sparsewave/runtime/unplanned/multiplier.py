"""Launching the product with no plan."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from sparsewave.bundle.elements import accumulator_of, dtype_of, element_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.request import Request
from sparsewave.runtime.arguments import UncheckedLauncher
from sparsewave.runtime.arrays import DeviceArray, are_aligned
from sparsewave.runtime.devices import Device
from sparsewave.runtime.kernels.source import LazySource
from sparsewave.runtime.planning.plan import Types
from sparsewave.runtime.unplanned import schedule

Arrays = tuple[DeviceArray, DeviceArray, DeviceArray]
"""A matrix's offsets, columns and values."""

_LEAST_ELEMENTS = 2**14


class _Kernels:
    """For one pair of types and one width. Each is loaded when a matrix first needs it."""

    def __init__(
        self,
        device: Device,
        source: LazySource,
        c: DeviceArray,
        index: np.dtype[Any],
        aligned: bool,
    ) -> None:
        self._device, self._source, width = device, source, c.shape[1]
        self._types = Types(element_of(c.dtype), element_of(index))
        self._tiling = tiling = schedule.tiling_for(c.dtype.itemsize, width, aligned)
        self.teams, self.cuts = schedule.Teams(tiling, width), schedule.Cuts(tiling, width)
        self.partial_bytes = (
            2 * tiling.vector * dtype_of(accumulator_of(self._types.value)).itemsize
        )
        """For each ticket: two vectors of sums."""

    @cached_property
    def rowwise(self) -> UncheckedLauncher:
        return self._load(schedule.rowwise_request(self._types, self._tiling, self._device.target))

    @cached_property
    def merged(self) -> UncheckedLauncher:
        return self._load(schedule.merged_request(self._types, self._tiling, self._device.target))

    def _load(self, request: Request) -> UncheckedLauncher:
        return UncheckedLauncher(self._device, request, self._source().program(request))


class Multiplier:
    """For one stream, and one thread at a time."""

    def __init__(self, device: Device, stream: int) -> None:
        self._device, self._stream = device, stream
        self._kernels: dict[Hashable, _Kernels] = {}
        self._tickets = DeviceArray.empty(device, (0,), np.int32)
        self._partials = DeviceArray.empty(device, (0,), np.uint8)
        self._outgrown: list[DeviceArray] = []
        """Graphs may still use them."""

    def multiply(
        self,
        matrix: Arrays,
        longest_row: int,
        b: DeviceArray,
        c: DeviceArray,
        alpha: float,
        beta: float,
        source: LazySource,
    ) -> None:
        offsets, columns, values = matrix
        (_, index, (entries,), _), (_, value, (rows, width), _) = columns.layout, c.layout
        aligned = are_aligned(b, c)
        key = value, index, width, aligned
        kernels = self._kernels.get(key) or self._kernels.setdefault(
            key, _Kernels(self._device, source, c, index, aligned)
        )
        product = offsets, columns, values, b, alpha, beta, c
        if teams := kernels.teams.of(rows, entries, longest_row):
            kernels.rowwise.launch(product + teams, self._stream)
            return
        tile_steps, needed = kernels.cuts.of(rows + entries)
        tickets, partials = self._tickets, self._partials
        if needed > tickets.layout.shape[0]:
            tickets = self._tickets = self._grown(tickets, needed)
        if needed * kernels.partial_bytes > partials.layout.shape[0]:
            partials = self._partials = self._grown(partials, needed * kernels.partial_bytes)
        kernels.merged.launch((*product, tile_steps, tickets, partials), self._stream)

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
