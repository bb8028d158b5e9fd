"""NVIDIA GPUs, through the driver API and the primary context that PyTorch and CuPy use too."""

import ctypes
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import lru_cache, partial
from typing import Any

from cuda.bindings import driver as cuda
from numpy.typing import NDArray

from sparsewave.bundle.chips import CHIPS, Target, Vendor
from sparsewave.bundle.kernel import Resources
from sparsewave.runtime.devices.device import DeviceError, Enqueue, Extent, Function, Launch
from sparsewave.runtime.devices.gpu import (
    MAPPED_TO_DEVICE,
    NON_BLOCKING_STREAM,
    DriverError,
    Gpu,
    checked,
)

_JIT_LOG_BYTES = 16384
_stream = lru_cache(cuda.CUstream)
"""The bindings would make one of a handle for each launch."""


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return checked(function, function(*arguments), "CUDA")


def count_devices() -> int:
    _call(cuda.cuInit, 0)
    return int(_call(cuda.cuDeviceGetCount))


def _target_of(capability: int, product: str) -> Target:
    """The newest chip of the table whose PTX this GPU runs."""
    known = [int(name[3:]) for name, chip in CHIPS.items() if chip.vendor is Vendor.NVIDIA]
    if capability < min(known):
        raise DeviceError(
            f"{product} is sm_{capability}, but kernels need sm_{min(known)} or newer"
        )
    return Target.of(f"sm_{max(number for number in known if number <= capability)}")


class CudaDevice(Gpu):
    def __init__(self, index: int) -> None:
        handle = _call(cuda.cuDeviceGet, index)
        product = _call(cuda.cuDeviceGetName, 256, handle).partition(b"\0")[0].decode()
        major, minor = (
            _call(cuda.cuDeviceGetAttribute, attribute, handle)
            for attribute in (
                cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
                cuda.CUdevice_attribute.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
            )
        )
        super().__init__("cuda", index, _target_of(10 * major + minor, product), product)
        self.index = index
        self._context = _call(cuda.cuDevicePrimaryCtxRetain, handle)
        self._context_address = int(self._context)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        current = int(cuda.cuCtxGetCurrent()[1] or 0)
        if current == self._context_address:
            return checked(function, function(*arguments), self)
        _call(cuda.cuCtxSetCurrent, self._context)
        try:
            return checked(function, function(*arguments), self)
        finally:
            if current:
                cuda.cuCtxSetCurrent(cuda.CUcontext(current))

    def _allocate(self, nbytes: int) -> int | None:
        return self._try_allocation(cuda.cuMemAlloc, nbytes)

    def free(self, address: int) -> None:
        self.call(cuda.cuMemFree, address)

    def free_memory(self) -> int:
        return int(self.call(cuda.cuMemGetInfo))

    def copy(self, destination: int, source: int, nbytes: int, stream: int) -> None:
        # With unified addressing, the driver tells host memory from device memory by itself.
        self.call(cuda.cuMemcpyAsync, destination, source, nbytes, stream)

    def fill(self, address: int, byte: int, nbytes: int, stream: int) -> None:
        self.call(cuda.cuMemsetD8Async, address, byte, nbytes, stream)

    def register(self, host: NDArray[Any]) -> int:
        access = 0 if host.flags.writeable else cuda.CU_MEMHOSTREGISTER_READ_ONLY
        self.call(cuda.cuMemHostRegister, host.ctypes.data, host.nbytes, MAPPED_TO_DEVICE | access)
        return int(self.call(cuda.cuMemHostGetDevicePointer, host.ctypes.data, 0))

    def unregister(self, host: NDArray[Any]) -> None:
        self.call(cuda.cuMemHostUnregister, host.ctypes.data)

    def create_stream(self) -> int:
        return int(self.call(cuda.cuStreamCreate, NON_BLOCKING_STREAM))

    def destroy_stream(self, stream: int) -> None:
        self.call(cuda.cuStreamDestroy, stream)

    def synchronize(self, stream: int | None = None) -> None:
        if stream is None:
            self.call(cuda.cuCtxSynchronize)
        else:
            self.call(cuda.cuStreamSynchronize, stream)

    def is_capturing(self, stream: int) -> bool:
        return int(self.call(cuda.cuStreamIsCapturing, stream)) != 0

    def _load(self, code: bytes, symbol: str) -> Function:
        log = bytearray(_JIT_LOG_BYTES)
        options = [
            cuda.CUjit_option.CU_JIT_ERROR_LOG_BUFFER,
            cuda.CUjit_option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES,
        ]
        try:
            module = self.call(cuda.cuModuleLoadDataEx, code + b"\0", 2, options, [log, len(log)])
        except DriverError as error:
            report = log.partition(b"\0")[0].decode(errors="replace")
            raise DeviceError(f"{error} on the PTX of {symbol}\n{report}".rstrip()) from None
        handle = self.call(cuda.cuModuleGetFunction, module, symbol.encode())
        registers, lds_bytes, scratch_bytes = (
            self.call(cuda.cuFuncGetAttribute, attribute, handle)
            for attribute in (
                cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_NUM_REGS,
                cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES,
                cuda.CUfunction_attribute.CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES,
            )
        )
        return Function(symbol, handle, Resources(registers, 0, lds_bytes, scratch_bytes))

    def _largest_grid(self, block: Extent) -> Extent:
        return 2**31 - 1, 65535, 65535

    def _prepare(self, launch: Launch) -> Enqueue:
        arguments = launch.arguments
        shape = launch.function.handle, *launch.grid, *launch.block, launch.dynamic_lds
        run = partial(cuda.cuLaunchKernel, *shape)

        def enqueue(stream: int) -> None:
            # Not the one buffer, whose size the driver would dispute.
            table = ctypes.addressof(arguments.pointers)
            # A launch is most of what a small product costs, so it goes around `call` if it can.
            if int(cuda.cuCtxGetCurrent()[1] or 0) != self._context_address:
                self.call(cuda.cuLaunchKernel, *shape, stream, table, 0)
            elif (outcome := run(_stream(stream), table, 0))[0]:
                checked(cuda.cuLaunchKernel, outcome, self)

        return enqueue

    @contextmanager
    def capture(self, stream: int, enqueue: Enqueue) -> Iterator[Enqueue]:
        relaxed = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        with ExitStack() as cleanup:
            self.call(cuda.cuStreamBeginCapture, stream, relaxed)
            try:
                enqueue(stream)
            finally:
                graph = self.call(cuda.cuStreamEndCapture, stream)
                cleanup.callback(self.call, cuda.cuGraphDestroy, graph)
            executable = self.call(cuda.cuGraphInstantiate, graph, 0)
            cleanup.callback(self.call, cuda.cuGraphExecDestroy, executable)
            yield lambda stream: self.call(cuda.cuGraphLaunch, executable, stream)

    def time(self, stream: int, enqueue: Enqueue) -> float:
        start, stop = self.call(cuda.cuEventCreate, 0), self.call(cuda.cuEventCreate, 0)
        try:
            self.call(cuda.cuEventRecord, start, stream)
            enqueue(stream)
            self.call(cuda.cuEventRecord, stop, stream)
            self.call(cuda.cuEventSynchronize, stop)
            return float(self.call(cuda.cuEventElapsedTime, start, stop)) / 1000
        finally:
            self.call(cuda.cuEventDestroy, start)
            self.call(cuda.cuEventDestroy, stop)
