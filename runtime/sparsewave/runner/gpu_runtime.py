"""MLIR's GPU runtime wrappers, on any device.

Each call ends its work before it returns. That is one of the orders that streams and events
allow, so those are mere tokens, and a fault is reported by the launch that caused it.
"""

import ctypes
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsewave.bundle.errors import SparseWaveError
from sparsewave.runner.binaries import Binary, KernelLayout
from sparsewave.runner.callbacks import POINTER, SIZE, Callback
from sparsewave.runner.memory import HostProgramMemory
from sparsewave.runner.memrefs import MemrefDescriptor
from sparsewave.runner.process import ProgramError
from sparsewave.runtime.devices import DEFAULT_STREAM, ArgumentBuffer, Device
from sparsewave.runtime.devices.device import Function, Launch

_INT = ctypes.c_int32
_TOKEN = 1


@dataclass(frozen=True)
class _Kernel:
    function: Function
    layout: KernelLayout


class GpuRuntime:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._memory = HostProgramMemory(device)
        # A handle is a place in one of these lists, counted from 1. MLIR 19 loads the module
        # anew for every launch.
        self._modules: list[Binary] = []
        self._kernels: list[_Kernel] = []
        self._load_module = functools.cache(self._add_module)
        self._load_kernel = functools.cache(self._add_kernel)

    def callbacks(self) -> dict[str, Callback]:
        memory, stream, event = self._memory, POINTER, POINTER
        memref = (SIZE, POINTER, SIZE)  # Its rank, its descriptor, and the bytes of an element.
        launch = (POINTER, *[SIZE] * 6, _INT, stream, POINTER, POINTER, SIZE)
        return {
            "mgpuModuleLoad": Callback(self._load_binary, (POINTER, SIZE), POINTER),
            "mgpuModuleLoadJIT": Callback(self._load_text, (ctypes.c_char_p, _INT), POINTER),
            "mgpuModuleUnload": Callback(_nothing, [POINTER]),
            "mgpuModuleGetFunction": Callback(
                self._load_kernel, (POINTER, ctypes.c_char_p), POINTER
            ),
            "mgpuLaunchKernel": Callback(self._launch, launch),
            "mgpuStreamCreate": Callback(lambda: _TOKEN, (), stream),
            "mgpuStreamDestroy": Callback(_nothing, [stream]),
            "mgpuStreamSynchronize": Callback(_nothing, [stream]),
            "mgpuStreamWaitEvent": Callback(_nothing, (stream, event)),
            "mgpuEventCreate": Callback(lambda: _TOKEN, (), event),
            "mgpuEventDestroy": Callback(_nothing, [event]),
            "mgpuEventSynchronize": Callback(_nothing, [event]),
            "mgpuEventRecord": Callback(_nothing, (event, stream)),
            "mgpuMemAlloc": Callback(self._allocate, (POINTER, stream, ctypes.c_uint8), POINTER),
            "mgpuMemFree": Callback(lambda address, _: memory.free(address), (POINTER, stream)),
            "mgpuMemcpy": Callback(self._copy, (POINTER, POINTER, SIZE, stream)),
            **{
                f"mgpuMemset{8 * ctypes.sizeof(word)}": Callback(
                    functools.partial(self._fill, np.dtype(word)), (POINTER, word, SIZE, stream)
                )
                for word in (ctypes.c_uint16, ctypes.c_uint32)
            },
            "mgpuMemHostRegister": Callback(memory.register, (POINTER, SIZE)),
            "mgpuMemHostUnregister": Callback(memory.unregister, [POINTER]),
            "mgpuMemHostRegisterMemRef": Callback(self._register, memref),
            "mgpuMemHostUnregisterMemRef": Callback(self._unregister, memref),
            "mgpuSetDefaultDevice": Callback(_choose_device, [_INT]),
        }

    def _load_binary(self, code: int, size: int) -> int:
        return self._load_module(ctypes.string_at(code, size))

    def _load_text(self, code: bytes, opt_level: int) -> int:
        return self._load_module(code)

    def _add_module(self, code: bytes) -> int:
        self._modules.append(Binary.read(code))
        return len(self._modules)

    def _add_kernel(self, module: int, name: bytes) -> int:
        binary, symbol = self._modules[module - 1], name.decode(errors="replace")
        layout = binary.layout(symbol)
        self._kernels.append(_Kernel(self._device.load(binary.code, symbol), layout))
        return len(self._kernels)

    def _launch(self, handle: int, *call: int) -> None:
        kernel = self._kernels[handle - 1]
        x, y, z, threads_x, threads_y, threads_z, dynamic_lds, _, table, _, count = call
        arguments = self._pack(kernel, list((POINTER * count).from_address(table)))
        block = (threads_x, threads_y, threads_z)
        enqueue = self._device.prepare(
            Launch(kernel.function, (x, y, z), block, arguments, dynamic_lds)
        )
        try:
            enqueue(DEFAULT_STREAM)
            self._device.synchronize()
        except SparseWaveError as fault:
            raise ProgramError(
                f"device fault: {fault}\nnote: a kernel reaches only what was given to "
                "gpu.host_register or came from gpu.alloc, and cannot write a constant"
            ) from None

    def _pack(self, kernel: _Kernel, places: Sequence[int]) -> ArgumentBuffer:
        slots, size = kernel.layout
        if len(places) != len(slots):
            raise ProgramError(
                f"kernel '{kernel.function.symbol}' takes {len(slots)} arguments, "
                f"but its launch passes {len(places)}"
            )
        buffer = ArgumentBuffer(size, [slot.offset for slot in slots])
        for slot, place in zip(slots, places, strict=True):
            ctypes.memmove(ctypes.addressof(buffer.data) + slot.offset, place, slot.size)
            if slot.may_point:
                pointer = POINTER.from_buffer(buffer.data, slot.offset)
                pointer.value = self._memory.for_device(pointer.value)
        return buffer

    def _allocate(self, nbytes: int, stream: int, host_shared: int) -> int:
        return self._memory.allocate(nbytes, bool(host_shared & 1))

    def _copy(self, destination: int, source: int, nbytes: int, stream: int) -> None:
        self._memory.copy(destination, source, nbytes)

    def _fill(
        self, word: np.dtype[Any], destination: int, value: int, count: int, stream: int
    ) -> None:
        self._memory.write(destination, np.full(count, value, word).view(np.uint8))

    def _register(self, rank: int, descriptor: int, element_bytes: int) -> None:
        memref = MemrefDescriptor.ranked(rank, descriptor)
        self._memory.register(memref.base, memref.extent * element_bytes)

    def _unregister(self, rank: int, descriptor: int, element_bytes: int) -> None:
        self._memory.unregister(MemrefDescriptor.ranked(rank, descriptor).base)


def _nothing(*_: int) -> None:
    pass


def _choose_device(index: int) -> None:
    if index != 0:
        raise ProgramError(f"the program asks for GPU {index}, but sees only the one of --device")
