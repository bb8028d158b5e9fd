"""The kernels that multiply with no plan, and the workspace of the one that needs it."""

from functools import cached_property

import numpy as np

from sparsewave.bundle.elements import accumulator_of, dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.request import Request
from sparsewave.runtime.arguments import UncheckedLauncher
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import Device
from sparsewave.runtime.kernels.source import LazySource
from sparsewave.runtime.planning.plan import Types
from sparsewave.runtime.unplanned import schedule

_LEAST_ELEMENTS = 2**14


class Kernels:
    """For one pair of types and one width. Each is loaded when a matrix first needs it."""

    def __init__(
        self, device: Device, source: LazySource, types: Types, width: int, aligned: bool
    ) -> None:
        self._device, self._source, self._types = device, source, types
        self._tiling = tiling = schedule.tiling_for(dtype_of(types.value).itemsize, width, aligned)
        self.teams, self.cuts = schedule.Teams(tiling, width), schedule.Cuts(tiling, width)
        self.partial_bytes = 2 * tiling.vector * dtype_of(accumulator_of(types.value)).itemsize
        """For each ticket: two vectors of sums."""

    @cached_property
    def rowwise(self) -> UncheckedLauncher:
        return self._load(schedule.rowwise_request(self._types, self._tiling, self._device.target))

    @cached_property
    def merged(self) -> UncheckedLauncher:
        return self._load(schedule.merged_request(self._types, self._tiling, self._device.target))

    def _load(self, request: Request) -> UncheckedLauncher:
        return UncheckedLauncher(self._device, request, self._source().program(request))


class Workspace:
    """Where the pieces of split rows meet. For one stream, and one thread at a time."""

    def __init__(self, device: Device, stream: int) -> None:
        self._device, self._stream = device, stream
        self._tickets = DeviceArray.empty(device, (0,), np.int32)
        self._partials = DeviceArray.empty(device, (0,), np.uint8)
        self._outgrown: list[DeviceArray] = []
        """Graphs may still use them."""

    def holding(self, tickets: int, partial_bytes: int) -> tuple[DeviceArray, DeviceArray]:
        """At least so many tickets, and that many bytes of partial sums for each."""
        if tickets > self._tickets.layout.shape[0]:
            self._tickets = self._grown(self._tickets, tickets)
        if tickets * partial_bytes > self._partials.layout.shape[0]:
            self._partials = self._grown(self._partials, tickets * partial_bytes)
        return self._tickets, self._partials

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
