"""An emulator that passes for a GPU with a clock, for tests of what takes timings."""

import contextlib

import numpy as np

from sparsewave.runtime.devices.emulator import EmulatorDevice
from sparsewave.runtime.devices.gpu import Gpu, checked

SECONDS_A_LAUNCH = 1e-3


class ClockedEmulator(EmulatorDevice, Gpu):
    """Work moves its clock by a fixed time. While it is being timed, work does nothing else."""

    def __init__(self):
        super().__init__("gfx1101")
        self.clock, self._timing = 0.0, 0

    def work(self, seconds, action):
        self.clock += seconds
        if not self._timing:
            action()

    def _prepare(self, launch):
        enqueue = super()._prepare(launch)
        return lambda stream: self.work(SECONDS_A_LAUNCH, lambda: enqueue(stream))

    def call(self, function, *arguments):
        return checked(function, function(*arguments), self)

    @contextlib.contextmanager
    def capture(self, stream, enqueue):
        seconds = self.time(stream, enqueue)
        yield lambda _: self.work(seconds, lambda: None)

    def time(self, stream, enqueue):
        start, self._timing = self.clock, self._timing + 1
        enqueue(stream)
        self._timing -= 1
        return self.clock - start

    def fetch(self, address, count, dtype):
        array = np.empty(count, dtype)
        self.read(array, address)
        return array
