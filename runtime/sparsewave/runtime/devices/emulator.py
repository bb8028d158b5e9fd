"""The emulator as a device. Work is done by the time it is enqueued, whatever the stream."""

import itertools
import os
import threading
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsewave.bundle.chips import Target, Vendor
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.kernel import Kernel
from sparsewave.runtime import emulator
from sparsewave.runtime.devices.device import DEFAULT_STREAM, Device, Enqueue, Function, Launch
from sparsewave.runtime.memo import fork_safe


class EmulatorDevice(Device):
    def __init__(self, chip: str) -> None:
        target = Target.of(chip)
        if target.chip.vendor is not Vendor.AMD:
            raise InputError(f"the emulator runs AMD code only, and {chip} is not an AMD chip")
        super().__init__("emulator", chip, target, f"emulated {chip}")
        self._memory = emulator.Memory()
        # The lock is reentrant, because collection may free an array at any point.
        self._busy = fork_safe(threading.RLock())
        self._streams = itertools.count(16)
        self._registered: dict[int, int] = {}
        self._sizes: dict[int, int] = {}
        self._assemblies: dict[bytes, str] = {}
        self.capacity = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
        """Half the host's memory, so that running out is an error, not the process's end."""
        self.seed, self.cohorts = 0, 1
        """They decide how waves interleave: see `LoadedKernel.launch`."""

    def _allocate(self, nbytes: int) -> int | None:
        with self._busy:
            if nbytes > self.free_memory():
                return None
            try:
                address = self._memory.allocate(nbytes)
            except emulator.EmulationError:
                return None
            self._sizes[address] = nbytes
            return address

    def free(self, address: int) -> None:
        with self._busy:
            self._memory.free(address)
            del self._sizes[address]

    def free_memory(self) -> int:
        with self._busy:
            return self.capacity - sum(self._sizes.values())

    def write(self, address: int, host: NDArray[Any], stream: int = DEFAULT_STREAM) -> None:
        with self._busy:
            self._memory.write(address, host)

    def read(self, host: NDArray[Any], address: int, stream: int = DEFAULT_STREAM) -> None:
        with self._busy:
            data = self._memory.read(address, host.nbytes)
        host[...] = np.frombuffer(data, host.dtype).reshape(host.shape)

    def copy(self, destination: int, source: int, nbytes: int, stream: int) -> None:
        with self._busy:
            self._memory.write(destination, self._memory.read(source, nbytes))

    def fill(self, address: int, byte: int, nbytes: int, stream: int) -> None:
        self.write(address, np.full(nbytes, byte, np.uint8))

    def register(self, host: NDArray[Any]) -> int:
        with self._busy:
            address = self._registered[host.ctypes.data] = self._memory.map(host)
            return address

    def unregister(self, host: NDArray[Any]) -> None:
        with self._busy:
            self._memory.free(self._registered.pop(host.ctypes.data))

    def create_stream(self) -> int:
        return next(self._streams)

    def destroy_stream(self, stream: int) -> None:
        pass

    def synchronize(self, stream: int | None = None) -> None:
        pass

    def load_kernel(self, kernel: Kernel) -> Function:
        if kernel.assembly:
            self._assemblies[kernel.code] = kernel.assembly
        return super().load_kernel(kernel)

    def _load(self, code: bytes, symbol: str) -> Function:
        resources = self._amd_resources(code, symbol)
        module = emulator.load(code, self._assemblies.get(code))
        return Function(symbol, module.kernel(symbol), resources)

    def _prepare(self, launch: Launch) -> Enqueue:
        def enqueue(stream: int) -> None:
            kernarg = launch.arguments.data.raw
            with self._busy:
                launch.function.handle.launch(
                    self._memory,
                    launch.grid,
                    launch.block,
                    kernarg,
                    launch.dynamic_lds,
                    seed=self.seed,
                    cohorts=self.cohorts,
                )

        return enqueue
