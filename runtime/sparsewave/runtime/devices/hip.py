"""AMD GPUs, through hip-python."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from hip import hip
from numpy.typing import NDArray

from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.devices import hip_runtime
from sparsewave.runtime.devices.device import DeviceError, Enqueue, Function, Launch
from sparsewave.runtime.devices.gpu import MAPPED_TO_DEVICE, NON_BLOCKING_STREAM, Gpu, checked


def _call(function: Callable[..., Any], *arguments: Any, where: object = "HIP") -> Any:
    outcome = function(*arguments)
    if outcome[0]:
        hip.hipGetLastError()  # Or PyTorch would later report the failure as its own.
    return checked(function, outcome, where)


def count_devices() -> int:
    hip_runtime.bind()
    return int(_call(hip.hipGetDeviceCount))


class HipDevice(Gpu):
    def __init__(self, index: int) -> None:
        properties = _call(hip.hipGetDeviceProperties, index)
        try:
            target = Target.of(properties.gcnArchName)
        except InputError as error:
            raise DeviceError(f"hip:{index} ({properties.name}) has an {error}") from None
        super().__init__("hip", index, target, properties.name)
        self.index = index
        self.is_integrated = bool(properties.integrated)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        current = _call(hip.hipGetDevice)
        if current == self.index:
            return _call(function, *arguments, where=self)
        _call(hip.hipSetDevice, self.index)
        try:
            return _call(function, *arguments, where=self)
        finally:
            hip.hipSetDevice(current)

    def _allocate(self, nbytes: int) -> int | None:
        return self._try_allocation(hip.hipMalloc, nbytes)

    def free(self, address: int) -> None:
        self.call(hip.hipFree, address)

    def free_memory(self) -> int:
        return int(self.call(hip.hipMemGetInfo))

    def copy(self, destination: int, source: int, nbytes: int, stream: int) -> None:
        by_address = hip.hipMemcpyKind.hipMemcpyDefault
        self.call(hip.hipMemcpyAsync, destination, source, nbytes, by_address, stream)

    def fill(self, address: int, byte: int, nbytes: int, stream: int) -> None:
        self.call(hip.hipMemsetAsync, address, byte, nbytes, stream)

    def register(self, host: NDArray[Any]) -> int:
        self.call(hip.hipHostRegister, host.ctypes.data, host.nbytes, MAPPED_TO_DEVICE)
        return int(self.call(hip.hipHostGetDevicePointer, host.ctypes.data, 0))

    def unregister(self, host: NDArray[Any]) -> None:
        self.call(hip.hipHostUnregister, host.ctypes.data)

    def create_stream(self) -> int:
        return int(self.call(hip.hipStreamCreateWithFlags, NON_BLOCKING_STREAM))

    def destroy_stream(self, stream: int) -> None:
        self.call(hip.hipStreamDestroy, stream)

    def synchronize(self, stream: int | None = None) -> None:
        if stream is None:
            self.call(hip.hipDeviceSynchronize)
        else:
            self.call(hip.hipStreamSynchronize, stream)

    def is_capturing(self, stream: int) -> bool:
        return int(self.call(hip.hipStreamIsCapturing, stream)) != 0

    def _load(self, code: bytes, symbol: str) -> Function:
        resources = self._amd_resources(code, symbol)
        # HIP may go on reading `code`; `Device.load` keeps it alive.
        module = self.call(hip.hipModuleLoadData, code)
        handle = self.call(hip.hipModuleGetFunction, module, symbol.encode())
        return Function(symbol, handle, resources)

    def _prepare(self, launch: Launch) -> Enqueue:
        data = launch.arguments.data
        extra = (ctypes.c_uint64 * 6)()  # The list that HIP reads, then the size that it points to.
        extra[:] = [
            hip.HIP_LAUNCH_PARAM_BUFFER_POINTER,
            ctypes.addressof(data),
            hip.HIP_LAUNCH_PARAM_BUFFER_SIZE,
            ctypes.addressof(extra) + 5 * 8,
            hip.HIP_LAUNCH_PARAM_END,
            len(data),
        ]
        shape = (*launch.grid, *launch.block, launch.dynamic_lds)

        def enqueue(stream: int) -> None:
            handle, listed = launch.function.handle, ctypes.addressof(extra)
            self.call(hip.hipModuleLaunchKernel, handle, *shape, stream, None, listed)

        return enqueue

    @contextmanager
    def capture(self, stream: int, enqueue: Enqueue) -> Iterator[Enqueue]:
        relaxed = hip.hipStreamCaptureMode.hipStreamCaptureModeRelaxed
        with ExitStack() as cleanup:
            self.call(hip.hipStreamBeginCapture, stream, relaxed)
            try:
                enqueue(stream)
            finally:
                graph = self.call(hip.hipStreamEndCapture, stream)
                cleanup.callback(self.call, hip.hipGraphDestroy, graph)
            executable = self.call(hip.hipGraphInstantiateWithFlags, graph, 0)
            cleanup.callback(self.call, hip.hipGraphExecDestroy, executable)
            yield lambda stream: self.call(hip.hipGraphLaunch, executable, stream)

    def time(self, stream: int, enqueue: Enqueue) -> float:
        start, stop = self.call(hip.hipEventCreate), self.call(hip.hipEventCreate)
        try:
            self.call(hip.hipEventRecord, start, stream)
            enqueue(stream)
            self.call(hip.hipEventRecord, stop, stream)
            self.call(hip.hipEventSynchronize, stop)
            return float(self.call(hip.hipEventElapsedTime, start, stop)) / 1000
        finally:
            self.call(hip.hipEventDestroy, start)
            self.call(hip.hipEventDestroy, stop)
