"""A GPU driver's behaviour, on the emulator. Its methods have the C functions' parameters.

It is as unforgiving as a driver may be: a stream's work is put off until something waits for
it, the calling thread must have chosen the right GPU, and capture forbids allocating and waiting.
"""

import ctypes
import itertools
import struct
import threading

import numpy as np

from sparsewave.bundle.code_object import read_code_object
from sparsewave.runtime.devices import ArgumentBuffer, OutOfMemoryError
from sparsewave.runtime.devices.device import Launch
from sparsewave.runtime.devices.emulator import EmulatorDevice
from tests.support.stand_in.library import Refusal, put

CHIP = "gfx942"
GPU_INDEX = 1
"""Not the one that a new thread starts on."""
MILLISECONDS_A_LAUNCH = 0.5

INVALID_VALUE, OUT_OF_MEMORY, WRONG_CONTEXT, INVALID_HANDLE, CAPTURING = 1, 2, 201, 400, 900


def _host(address, nbytes):
    return np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address))


class Driver:
    def __init__(self):
        self.emulator = EmulatorDevice(CHIP)
        self.thread = threading.local()
        self.objects = {}
        """Everything that has a handle and must be destroyed, by that handle."""
        self.allocations = {}
        self._handles = itertools.count(0x1000, 0x10)
        self._pending = {0: []}
        self._captures = {}
        self._clock = 0.0
        self._lock = threading.RLock()

    def chosen_gpu(self):
        return getattr(self.thread, "gpu", 0)

    def guarded(self, functions):
        """The functions, run one at a time and only on the right GPU."""

        def guard(function):
            def call(*arguments):
                if self.chosen_gpu() != GPU_INDEX:
                    raise Refusal(WRONG_CONTEXT)
                with self._lock:
                    function(*arguments)

            call.__wrapped__ = function
            return call

        return {name: guard(function) for name, function in functions.items()}

    def allocate(self, result, nbytes):
        self._refuse_during_capture()
        try:
            address = self.emulator.allocate(nbytes)
        except OutOfMemoryError:
            raise Refusal(OUT_OF_MEMORY) from None
        self.allocations[address] = nbytes
        put(result, address)

    def free(self, address):
        self.wait_for_all()
        del self.allocations[address]
        self.emulator.free(address)

    def memory_info(self, free, total):
        put(free, self.emulator.free_memory())
        put(total, self.emulator.capacity)

    def copy(self, destination, source, nbytes, stream):
        if not self._is_on_device(source):
            staged = _host(source, nbytes).copy()
            self._enqueue(stream, lambda: self.emulator.write(destination, staged))
        elif not self._is_on_device(destination):
            self._enqueue(stream, lambda: self.emulator.read(_host(destination, nbytes), source))
        else:
            self._enqueue(stream, lambda: self.emulator.copy(destination, source, nbytes, 0))

    def fill(self, address, byte: int, nbytes, stream):
        self._enqueue(stream, lambda: self.emulator.fill(address, byte & 0xFF, nbytes, 0))

    def register(self, address, nbytes, flags: int):
        if not flags & 2:
            raise Refusal(INVALID_VALUE)
        host = _host(address, nbytes)
        self.objects[address] = host, self.emulator.register(host)
        self.allocations[self.objects[address][1]] = nbytes

    def device_pointer(self, result, address):
        put(result, self.objects[address][1])

    def unregister(self, address):
        host, mapped = self.objects.pop(address)
        del self.allocations[mapped]
        self.emulator.unregister(host)

    def create(self, result, thing=None):
        handle = next(self._handles)
        self.objects[handle] = thing
        put(result, handle)
        return handle

    def destroy(self, handle):
        del self.objects[handle]

    def create_stream(self, result):
        self._pending[self.create(result)] = []

    def destroy_stream(self, stream):
        self.wait_for(stream)
        del self._pending[stream], self.objects[stream]

    def wait_for(self, stream):
        if stream in self._captures:
            raise Refusal(CAPTURING)
        pending = self._queue_of(stream)
        while pending:
            pending.pop(0)()

    def wait_for_all(self):
        self._refuse_during_capture()
        for stream in list(self._pending):
            self.wait_for(stream)

    def load(self, result, image):
        table, entry_size, entries = struct.unpack_from("<Q10xHH", ctypes.string_at(image, 64), 40)
        self.create(result, ctypes.string_at(image, table + entry_size * entries))

    def find_function(self, result, module, name):
        code, symbol = self.objects[module], ctypes.string_at(name).decode()
        self.create(
            result, (self.emulator.load(code, symbol), read_code_object(code).kernel(symbol))
        )

    def launch(self, function, grid, block, lds, stream, kernarg):
        loaded, info = self.objects[function]
        arguments = ArgumentBuffer(info.kernarg_size, ())
        arguments.data.raw = kernarg
        run = self.emulator.prepare(Launch(loaded, grid, block, arguments, lds))

        def work():
            run(0)
            self._clock += MILLISECONDS_A_LAUNCH

        self._enqueue(stream, work)

    def is_capturing(self, stream, result):
        put(result, stream in self._captures, ctypes.c_int)

    def begin_capture(self, stream):
        self._captures[stream] = []

    def end_capture(self, stream, result):
        self.create(result, self._captures.pop(stream))

    def instantiate(self, result, graph):
        self.create(result, self.objects[graph])

    def replay(self, executable, stream):
        self._queue_of(stream).extend(self.objects[executable])

    def create_event(self, result):
        self.create(result, {})

    def record(self, event, stream):
        state = self.objects[event]
        state["stream"] = stream
        self._enqueue(stream, lambda: state.update(time=self._clock))

    def wait_for_event(self, event):
        self.wait_for(self.objects[event]["stream"])

    def elapsed(self, result, start, stop):
        put(result, self.objects[stop]["time"] - self.objects[start]["time"], ctypes.c_float)

    def _is_on_device(self, address):
        return any(
            start <= address < start + size for start, size in list(self.allocations.items())
        )

    def _queue_of(self, stream):
        if stream not in self._pending:
            raise Refusal(INVALID_HANDLE)
        return self._captures.get(stream, self._pending[stream])

    def _enqueue(self, stream, work):
        self._queue_of(stream).append(work)

    def _refuse_during_capture(self):
        if self._captures:
            raise Refusal(CAPTURING)
