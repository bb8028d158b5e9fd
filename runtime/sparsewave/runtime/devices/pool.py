"""Keeps the memory that set-up lets go of, since a driver takes long to free and allocate."""

import threading
from typing import NamedTuple

from sparsewave.runtime.devices.device import Allocator, Device
from sparsewave.runtime.memo import fork_safe

MOST_IDLE_BYTES = 2**31
_SHARE_OF_MEMORY = 16
_MOST_IDLE_BLOCKS = 256
_LEAST_BYTES = 512


class _Idle(NamedTuple):
    size: int
    waits: int
    """How often the pool had begun to wait for the device when the block came back."""


class Pool(Allocator):
    """A block may still be in use on any stream when it comes back, so its reuse waits for all."""

    def __init__(self, device: Device) -> None:
        self._device = device
        self._most = min(device.free_memory() // _SHARE_OF_MEMORY, MOST_IDLE_BYTES)
        # The lock is reentrant, because collection may free an array at any point.
        self._lock = fork_safe(threading.RLock())
        self._sizes: dict[int, int] = {}
        self._idle: dict[int, _Idle] = {}
        """By address, with the oldest first."""
        self._waits = self._waits_ended = self.idle_bytes = 0

    def allocate(self, nbytes: int) -> int:
        # Sizes go up in eighths of a power of two, so that arrays of about one size share blocks.
        size = nbytes + -nbytes % max((1 << nbytes.bit_length()) // 16, _LEAST_BYTES)
        with self._lock:
            for address, block in list(self._idle.items()):
                if block.size == size and self._take(address):
                    if block.waits >= self._waits_ended:
                        self._waits += 1
                        self._device.synchronize()
                        self._waits_ended = self._waits
                    return address
        address = self._device.allocate(size)
        self._sizes[address] = size
        return address

    def free(self, address: int) -> None:
        with self._lock:
            self._idle[address] = _Idle(self._sizes[address], self._waits)
            self.idle_bytes += self._sizes[address]
            if self._sizes[address] > self._most:
                self._release(address)
            while self.idle_bytes > self._most or len(self._idle) > _MOST_IDLE_BLOCKS:
                self._release(next(iter(self._idle)))

    def release(self) -> None:
        """Gives all idle memory back to the driver."""
        with self._lock:
            while self._idle:
                self._release(next(iter(self._idle)))

    def _take(self, address: int) -> bool:
        block = self._idle.pop(address, None)
        self.idle_bytes -= block.size if block else 0
        return block is not None

    def _release(self, address: int) -> None:
        if self._take(address):
            del self._sizes[address]
            self._device.free(address)
