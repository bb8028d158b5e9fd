"""OpenCL devices, through pyopencl. Addresses are those of shared virtual memory."""

import ctypes
import itertools
import math
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from sparsewave.bundle.chips import PORTABLE_CHIP, SUBGROUP_CHIP, Target
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.kernel import Resources
from sparsewave.bundle.spirv import parameter_sizes
from sparsewave.runtime.devices.device import (
    DEFAULT_STREAM,
    Device,
    DeviceError,
    Enqueue,
    Function,
    Launch,
)

_ALIGNMENT = 128
"""That of OpenCL's largest type, and the most that a driver must grant."""
_SUBGROUP_EXTENSIONS = {"cl_intel_required_subgroup_size", "cl_khr_subgroup_shuffle"}


@contextmanager
def _checked(action: str) -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        raise DeviceError(f"cannot {action}: {error}") from None


def _devices() -> list[Any]:
    """Of all platforms, with the GPUs first."""
    try:
        platforms = cl.get_platforms()
    except cl.Error:  # How the loader says that no driver is installed.
        return []
    with _checked("list the OpenCL devices"):
        found = [device for platform in platforms for device in platform.get_devices()]
    return sorted(found, key=lambda device: not device.type & cl.device_type.GPU)


def _lacks(device: Any) -> list[str]:
    def has(attribute: str) -> Any:
        try:
            return getattr(device, attribute)
        except cl.Error:  # The driver is older than the question.
            return None

    needs = {
        "SPIR-V": has("il_version"),
        "shared virtual memory": has("svm_capabilities"),
        "64-bit addresses": device.address_bits == 64,
    }
    return [need for need, is_met in needs.items() if not is_met]


def _has_subgroups(device: Any) -> bool:
    """Of a wave's size. A CPU's are loops, which may all have to take the same path."""
    return bool(
        device.type & cl.device_type.GPU
        and _SUBGROUP_EXTENSIONS.issubset(device.extensions.split())
        and "SPIR-V_1.3" in device.il_version.split()
        and Target.of(SUBGROUP_CHIP).wave_size in device.sub_group_sizes_intel
    )


def _span(address: int, nbytes: int = 1) -> Any:
    """Names shared memory to pyopencl, without touching it."""
    return cl.SVM((ctypes.c_char * nbytes).from_address(address))


class OpenClDevice(Device):
    """All streams share one queue, which keeps every order that they could ask for."""

    def __init__(self, index: int) -> None:
        devices, failure = _devices(), f"cannot use opencl:{index}"
        if index >= len(devices):
            advice = "" if devices else "; install your GPU's OpenCL driver, or PoCL for the CPU"
            raise DeviceError(
                f"{failure}: the number of OpenCL devices in sight is {len(devices)}{advice}"
            )
        self._device = device = devices[index]
        if missing := _lacks(device):
            raise DeviceError(f"{failure}: {device.name} lacks {', '.join(missing)}")
        target = Target.of(SUBGROUP_CHIP if _has_subgroups(device) else PORTABLE_CHIP)
        super().__init__("opencl", index, target, device.name)
        with _checked(f"use {self}"):
            self._context = cl.Context([device])
            self._queue = cl.CommandQueue(self._context)
        self._allocations: dict[int, Any] = {}
        self._streams = itertools.count(1)
        self._launching = threading.Lock()  # A kernel object holds one set of arguments.

    def _allocate(self, nbytes: int) -> int | None:
        if nbytes > self._device.max_mem_alloc_size:
            return None
        try:
            memory = cl.SVMAllocation(
                self._context, nbytes, _ALIGNMENT, cl.svm_mem_flags.READ_WRITE
            )
        except cl.Error:  # OpenCL gives no reason.
            return None
        self._allocations[memory.svm_ptr] = memory
        return int(memory.svm_ptr)

    def free(self, address: int) -> None:
        self.synchronize()
        self._allocations.pop(address).release()

    def free_memory(self) -> int:
        """OpenCL does not tell what others use."""
        used = sum(memory.size for memory in list(self._allocations.values()))
        return int(self._device.global_mem_size - used)

    def write(self, address: int, host: NDArray[Any], stream: int = DEFAULT_STREAM) -> None:
        self._copy(address, host.ctypes.data, host.nbytes, is_blocking=True)

    def read(self, host: NDArray[Any], address: int, stream: int = DEFAULT_STREAM) -> None:
        self._copy(host.ctypes.data, address, host.nbytes, is_blocking=True)

    def copy(self, destination: int, source: int, nbytes: int, stream: int) -> None:
        self._copy(destination, source, nbytes, is_blocking=False)

    def _copy(self, destination: int, source: int, nbytes: int, is_blocking: bool) -> None:
        if nbytes:
            with _checked(f"copy on {self}"):
                spans = _span(destination, nbytes), _span(source, nbytes)
                cl.enqueue_copy(self._queue, *spans, is_blocking=is_blocking)

    def fill(self, address: int, byte: int, nbytes: int, stream: int) -> None:
        if nbytes:
            with _checked(f"fill memory on {self}"):
                cl.enqueue_svm_memfill(self._queue, _span(address, nbytes), np.uint8(byte))

    def register(self, host: NDArray[Any]) -> int:
        raise DeviceError(f"{self} cannot reach host memory; copy the array to the device")

    def unregister(self, host: NDArray[Any]) -> None:
        pass

    def create_stream(self) -> int:
        return next(self._streams)

    def destroy_stream(self, stream: int) -> None:
        pass

    def synchronize(self, stream: int | None = None) -> None:
        with _checked(f"finish the work on {self}"):
            self._queue.finish()

    def _load(self, code: bytes, symbol: str) -> Function:
        sizes = parameter_sizes(code, symbol)
        with _checked(f"build '{symbol}' for {self}"), warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            kernel = cl.Kernel(cl.Program(self._context, code).build(), symbol)
            lds, scratch = (self._ask(kernel, size) for size in ("LOCAL", "PRIVATE"))
        return Function(symbol, (kernel, sizes), Resources(0, 0, lds, scratch))

    def _ask(self, kernel: Any, memory: str) -> int:
        question = getattr(cl.kernel_work_group_info, f"{memory}_MEM_SIZE")
        return int(kernel.get_work_group_info(question, self._device))

    def _prepare(self, launch: Launch) -> Enqueue:
        symbol, (kernel, sizes) = launch.function.symbol, launch.function.handle
        limit = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
        if (block := math.prod(launch.block)) > limit:
            raise InputError(f"{symbol} has blocks of {block} threads, but {self} takes {limit}")
        threads = [blocks * size for blocks, size in zip(launch.grid, launch.block, strict=True)]
        slots = list(zip(launch.arguments.offsets, sizes, strict=True))

        def enqueue(stream: int) -> None:
            packed = launch.arguments.data.raw
            with self._launching, _checked(f"launch '{symbol}' on {self}"):
                for at, (offset, size) in enumerate(slots):
                    kernel.set_arg(at, _unpacked(packed[offset:], size))
                cl.enqueue_nd_range_kernel(self._queue, kernel, threads, launch.block)

        return enqueue


def _unpacked(packed: bytes, size: int | None) -> Any:
    if size is not None:
        return packed[:size]
    address = int.from_bytes(packed[:8], "little")
    return _span(address) if address else packed[:8]  # An empty array's is a null buffer.
