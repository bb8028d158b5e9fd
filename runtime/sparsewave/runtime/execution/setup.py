"""Set-up on a device: where its arrays come from, and the scan and the sort that it builds on."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsewave.bundle.elements import FLOATS, dtype_of, element_of
from sparsewave.bundle.formats.sorting import DIGIT_BITS
from sparsewave.runtime.arrays import DeviceArray, Layout
from sparsewave.runtime.devices import DEFAULT_STREAM, Device
from sparsewave.runtime.execution import dense
from sparsewave.runtime.execution.queues import queue_of
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.kernels.source import LazySource

_IOTA = Routine("iota", numbers="K[:]")
_CONVERT_INTEGERS = Routine("convert", source="J[:]", converted="K[:]")
_CONVERT_FLOATS = Routine("convert", source="U[:]", converted="V[:]")
_SCAN, _SCAN_IN_BLOCK = (Routine(name, counts="K[:]") for name in ("scan", "scan_in_block"))
_SORT_BY_RANKS = Routine("sort_by_ranks", keys="K[:]", sorted_keys="K[:]", order="I[:]")
_SORT_BY_DIGIT = Routine(
    "sort_by_digit", "keys moved_keys: K[:]", "order moved_order: I[:]", "shift: index"
)

_FEW_COUNTS, _FEW_KEYS = 16384, 4096
"""Up to these lengths, one launch of a simpler kernel takes the place of several."""


@functools.lru_cache(256)
def _vector(device: Device, element: str, count: int) -> Layout:
    return Layout(device, dtype_of(element), (count,), (1,))


class Setup:
    """Enqueues work on one stream. Its arrays are ready for other streams after a `wait`.

    PyTorch's set-up puts that wait off until another stream appears.
    """

    def __init__(self, device: Device, kernels: LazySource, stream: int = DEFAULT_STREAM) -> None:
        self.device, self.kernels, self._stream = device, kernels, stream

    @property
    def stream(self) -> int:
        return self._stream

    def allocate(self, layout: Layout) -> DeviceArray:
        return DeviceArray.allocate(layout, self.device.pool)

    def empty(self, count: int, element: str = "i64") -> DeviceArray:
        return self.allocate(_vector(self.device, element, count))

    def zeros(self, count: int, element: str = "i64") -> DeviceArray:
        array = self.empty(count, element)
        if count:
            self.device.fill(array.address, 0, array.nbytes, self.stream)
        return array

    def counts(self, items: int, element: str = "i64") -> DeviceArray:
        """Returns an array in which a kernel can `set_count` for each item, for `total`."""
        return self.empty(items + 1, element) if items else self.zeros(1, element)

    def upload(self, host: NDArray[Any]) -> DeviceArray:
        array = self.empty(len(host), element_of(host.dtype))
        if len(host):
            self.device.write(array.address, np.ascontiguousarray(host), self.stream)
        return array

    def download(self, array: DeviceArray, first: int = 0) -> NDArray[Any]:
        """Waits for a vector's elements from `first` on, which counts from the end if negative."""
        _, dtype, (count,), _ = array.layout
        wanted = range(count)[first:]
        host = np.empty(len(wanted), dtype)
        if wanted:
            self.device.read(host, array.address + wanted.start * dtype.itemsize, self.stream)
        return host

    def read(self, array: DeviceArray, first: int = 0) -> list[Any]:
        """Returns what `download` does, as Python's numbers."""
        return list(self.download(array, first).tolist())

    def run(self, routine: Routine, /, **operands: Any) -> None:
        routine.launch(queue_of(self.device, self.stream), self.kernels, operands)

    def wait(self) -> None:
        self.device.synchronize(self.stream)

    def iota(self, count: int, element: str) -> DeviceArray:
        numbers = self.empty(count, element)
        self.run(_IOTA, numbers=numbers)
        return numbers

    def gather(self, source: DeviceArray, indices: DeviceArray) -> DeviceArray:
        """Returns `source[indices]`, with zero for a negative index."""
        gathered = self.empty(indices.shape[0], element_of(source.dtype))
        dense.gather(self.kernels, source, indices, gathered, self.stream)
        return gathered

    def converted(self, source: DeviceArray, element: str) -> DeviceArray:
        """Returns integers or floats in another such type, or `source` if it has that type."""
        if source.dtype == dtype_of(element):
            return source
        converted = self.empty(source.shape[0], element)
        routine = _CONVERT_FLOATS if element in FLOATS else _CONVERT_INTEGERS
        self.run(routine, source=source, converted=converted)
        return converted

    def scan(self, counts: DeviceArray) -> None:
        """Adds to each count all those before it. After a leading 0, that gives the starts."""
        self.run(_SCAN_IN_BLOCK if counts.shape[0] <= _FEW_COUNTS else _SCAN, counts=counts)

    def total(self, counts: DeviceArray) -> int:
        """Scans the counts, and waits for their sum."""
        self.scan(counts)
        return int(self.read(counts, -1)[0])

    def sort(self, keys: DeviceArray, limit: int, index: str) -> tuple[DeviceArray, DeviceArray]:
        """Returns keys from 0 to below `limit` in stable order, and each one's former position."""
        (count,), element = keys.shape, element_of(keys.dtype)
        if count <= _FEW_KEYS:
            sorted_keys, order = self.empty(count, element), self.empty(count, index)
            self.run(_SORT_BY_RANKS, keys=keys, sorted_keys=sorted_keys, order=order)
            return sorted_keys, order
        order = self.empty(0, index)
        buffers = [(self.empty(count, element), self.empty(count, index)) for _ in range(2)]
        for shift in range(0, max(limit - 1, 1).bit_length(), DIGIT_BITS):
            moved_keys, moved_order = buffers[shift // DIGIT_BITS % 2]
            moved = {"moved_keys": moved_keys, "moved_order": moved_order}
            self.run(_SORT_BY_DIGIT, keys=keys, order=order, shift=shift, **moved)
            keys, order = moved_keys, moved_order
        return keys, order
