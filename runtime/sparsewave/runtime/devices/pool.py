"""Keeps the memory that set-up lets go of, since a driver takes long to free and allocate."""

import threading
from collections import defaultdict

from sparsewave.runtime.devices.device import Allocator, Device
from sparsewave.runtime.memo import fork_safe

MOST_IDLE_BYTES = 2**31
_SHARE_OF_MEMORY = 16
_MOST_IDLE_BLOCKS = 256
_LEAST_BYTES = 512


class Pool(Allocator):
    """A block may still be in use on any stream when it comes back, so its reuse waits for all.

    Garbage collection may call `free` in the middle of any method. So the lock is reentrant, loops
    run over copies, and a block belongs to whoever `_take`s it.
    """

    def __init__(self, device: Device) -> None:
        self._device = device
        self._most = min(device.free_memory() // _SHARE_OF_MEMORY, MOST_IDLE_BYTES)
        self._lock = fork_safe(threading.RLock())
        self._sizes: dict[int, int] = {}
        self._idle: dict[int, int] = {}
        """For each idle block's address, its number in the order in which blocks came back."""
        self._idle_of_size: defaultdict[int, list[int]] = defaultdict(list)
        self._returned = self.idle_bytes = 0
        self._settled = 0
        """The blocks up to this number came back before the last wait, so no kernel uses them."""

    def allocate(self, nbytes: int) -> int:
        # Sizes go up in eighths of a power of two, so that arrays of about one size share blocks.
        size = nbytes + -nbytes % max((1 << nbytes.bit_length()) // 16, _LEAST_BYTES)
        with self._lock:
            for address in self._idle_of_size[size].copy():
                if self._idle.get(address, 0) > self._settled:
                    returned = self._returned
                    self._device.synchronize()
                    self._settled = returned
                if self._take(address):
                    return address
        # A block that is too large to be kept will serve no other array, so it is not rounded up.
        address = self._device.allocate(size if size <= self._most else nbytes)
        self._sizes[address] = size
        return address

    def free(self, address: int) -> None:
        with self._lock:
            size = self._sizes[address]
            self._idle_of_size[size].append(address)
            self._returned += 1
            self._idle[address] = self._returned
            self.idle_bytes += size
            if size > self._most:
                self._release(address)
            if self.idle_bytes > self._most or len(self._idle) > _MOST_IDLE_BLOCKS:
                self.release(self._most)

    def release(self, kept_bytes: int = 0) -> None:
        """Gives idle memory back to the driver, the oldest first."""
        with self._lock:
            for address in list(self._idle):
                if self.idle_bytes <= kept_bytes and len(self._idle) <= _MOST_IDLE_BLOCKS:
                    break
                self._release(address)

    def _take(self, address: int) -> bool:
        if self._idle.pop(address, None) is None:
            return False
        size = self._sizes[address]
        self.idle_bytes -= size
        self._idle_of_size[size].remove(address)
        return True

    def _release(self, address: int) -> None:
        if self._take(address):
            del self._sizes[address]
            self._device.free(address)
