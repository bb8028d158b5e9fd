"""Global memory: buffers that lie far apart, so that a stray access hits none."""

import threading
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.emulator.errors import EmulationError
from sparsewave.runtime.emulator.memory.storage import (
    AccessKind,
    Array,
    ByteStorage,
    Piece,
    poisoned,
)

_GAP = 1 << 37
"""More than a 32-bit index into 16-byte elements can span, either way."""
_ALIGNMENT = 256


@dataclass(frozen=True)
class _Buffer:
    start: int
    end: int
    storage: ByteStorage
    writable: bool

    @property
    def regions(self) -> range:
        return range(self.start // _GAP, self.end // _GAP + 1)


class Memory:
    """One device's address space. No address is used twice, so what is freed stays out of reach."""

    def __init__(self) -> None:
        self._buffers: dict[int, _Buffer] = {}
        """By each `_GAP`-sized region that it reaches into."""
        self._next = _GAP
        self._lock = threading.Lock()

    def allocate(self, nbytes: int) -> int:
        """Returns the address of a poisoned buffer. A large one costs only what is touched."""
        if nbytes < 0:
            raise InputError(f"cannot allocate {nbytes} bytes")
        try:
            return self._add(poisoned(int(nbytes)))
        except (OSError, OverflowError, MemoryError) as error:
            raise EmulationError(f"out of memory: cannot allocate {nbytes} bytes") from error

    def map(self, buffer: Any) -> int:
        """Lets kernels reach contiguous host memory in place, until its address is freed."""
        data = _bytes_of(buffer)
        return self._add(ByteStorage(data), skew=data.ctypes.data % _ALIGNMENT)

    def free(self, address: int) -> None:
        buffer = self._buffers.get(address // _GAP)
        if buffer is None or buffer.start != address:
            raise EmulationError(f"cannot free {address:#x}: no buffer starts there")
        for region in buffer.regions:
            del self._buffers[region]

    def read(self, address: int, nbytes: int) -> bytes:
        buffer = self._find(address, nbytes, AccessKind.READ)
        return buffer.storage.span(address - buffer.start, nbytes).tobytes()

    def write(self, address: int, data: Any) -> None:
        source = _bytes_of(np.ascontiguousarray(data) if isinstance(data, np.ndarray) else data)
        buffer = self._find(address, len(source), AccessKind.WRITE)
        buffer.storage.span(address - buffer.start, len(source))[:] = source

    def resolve(self, addresses: Array, size: int, access: AccessKind) -> list[Piece]:
        """Checks one instruction's accesses, and sorts them by buffer."""
        buffer = self._find(int(addresses.min()), size, access)
        if int(addresses.max()) + size <= buffer.end:
            return [Piece(buffer.storage, addresses - buffer.start)]
        pieces = []
        rest = np.arange(len(addresses))
        while len(rest):
            buffer = self._find(int(addresses[rest].min()), size, access)
            inside = addresses[rest] <= buffer.end - size
            chosen, rest = rest[inside], rest[~inside]
            pieces.append(Piece(buffer.storage, addresses[chosen] - buffer.start, chosen))
        return pieces

    def _add(self, storage: ByteStorage, skew: int = 0) -> int:
        size = len(storage.data)
        with self._lock:
            start = self._next + skew
            self._next += ((skew + size) // _GAP + 2) * _GAP
        buffer = _Buffer(start, start + size, storage, storage.data.flags.writeable)
        self._buffers.update(dict.fromkeys(buffer.regions, buffer))
        return start

    def _find(self, address: int, size: int, access: AccessKind) -> _Buffer:
        buffer = self._buffers.get(address // _GAP)
        if buffer is None or not buffer.start <= address <= address + size <= buffer.end:
            raise _fault(access, size, address, f"outside every buffer{self._near(address)}")
        if access is not AccessKind.READ and not buffer.writable:
            raise _fault(access, size, address, f"in the read-only buffer at {buffer.start:#x}")
        return buffer

    def _near(self, address: int) -> str:
        if not (buffers := list(self._buffers.values())):
            return ""
        nearest = min(buffers, key=lambda b: max(b.start - address, address - b.end))
        return (
            f": at offset {address - nearest.start} of the nearest, "
            f"which has {nearest.end - nearest.start} bytes at {nearest.start:#x}"
        )


def _fault(access: AccessKind, size: int, address: int, where: str) -> EmulationError:
    return EmulationError(f"the {access.value} of {size} bytes at {address % 2**64:#x} is {where}")


def _bytes_of(buffer: Any) -> Array:
    array = buffer if isinstance(buffer, np.ndarray) else np.asarray(memoryview(buffer))
    if not (array.flags.c_contiguous or array.flags.f_contiguous):
        raise InputError("the emulator takes only contiguous host memory")
    return array.ravel(order="K").view(np.uint8)
