"""The memory that a program's kernels can reach.

A program only ever holds the host's address of a registered buffer, even in a "device view". The
device's own address for it, which may differ, is put in at each launch.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from sparsewave.runner.memrefs import bytes_at
from sparsewave.runner.process import ProgramError
from sparsewave.runtime.devices import Device

_SHARED_ALIGNMENT = 256


@dataclass(frozen=True)
class _Registration:
    host: NDArray[np.uint8]
    device_address: int


class HostProgramMemory:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._registered: dict[range, _Registration] = {}
        self._allocated: dict[int, range] = {}
        self._shared: dict[int, NDArray[np.uint8]] = {}

    def register(self, address: int, nbytes: int) -> None:
        """Lets kernels reach host memory. Views that overlap become one registration."""
        if nbytes <= 0:
            return
        start, stop = address, address + nbytes
        for span in [s for s in self._registered if s.start < stop and start < s.stop]:
            start, stop = min(start, span.start), max(stop, span.stop)
            self.unregister(span.start)
        host = bytes_at(start, stop - start)
        host.flags.writeable = _is_writable(start)
        self._registered[range(start, stop)] = _Registration(host, self._device.register(host))

    def unregister(self, address: int) -> None:
        for span in [span for span in self._registered if address in span]:
            self._device.unregister(self._registered.pop(span).host)

    def allocate(self, nbytes: int, host_shared: bool) -> int:
        if nbytes == 0:
            return 0
        if not host_shared:
            address = self._device.allocate(nbytes)
            self._allocated[address] = range(address, address + nbytes)
            return address
        storage = np.empty(nbytes + _SHARED_ALIGNMENT, np.uint8)
        address = storage.ctypes.data + -storage.ctypes.data % _SHARED_ALIGNMENT
        self._shared[address] = storage
        self.register(address, nbytes)
        return address

    def free(self, address: int) -> None:
        if address in self._shared:
            self.unregister(address)
            del self._shared[address]
        elif self._allocated.pop(address, None):
            self._device.free(address)
        elif address:
            raise ProgramError(f"gpu.dealloc of {address:#x}, which is no live gpu.alloc")

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        if nbytes == 0:
            return
        staged = np.empty(nbytes, np.uint8)
        if self._is_on_device(source, nbytes):
            self._device.read(staged, source)
        else:
            staged[:] = bytes_at(source, nbytes)
        self.write(destination, staged)

    def write(self, destination: int, data: NDArray[np.uint8]) -> None:
        if self._is_on_device(destination, data.nbytes):
            self._device.write(destination, data)
        else:
            bytes_at(destination, data.nbytes)[:] = data

    def for_device(self, pointer: int) -> int:
        """The address at which a kernel looks for what is at `pointer`."""
        for span, registration in self._registered.items():
            if pointer in span:
                return registration.device_address + pointer - span.start
        return pointer

    def _is_on_device(self, address: int, nbytes: int) -> bool:
        span = next((span for span in self._allocated.values() if address in span), None)
        if span and address + nbytes > span.stop:
            raise ProgramError(
                f"{nbytes} bytes at offset {address - span.start} "
                f"do not fit in a device buffer of {len(span)} bytes"
            )
        return span is not None


def _is_writable(address: int) -> bool:
    """A program's constants lie in pages that are not."""
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        span, permissions, *_ = line.split()
        start, stop = (int(bound, 16) for bound in span.split(b"-"))
        if start <= address < stop:
            return b"w" in permissions
    raise ProgramError(f"cannot register {address:#x}, which is not host memory")
