"""The stand-in driver under HIP's names and under CUDA's. Both run AMD code."""

import ctypes
from functools import partial

from sparsewave.bundle.chips import Target
from sparsewave.runtime.devices import open_device
from tests.support.stand_in.driver import CHIP, GPU_INDEX, INVALID_VALUE
from tests.support.stand_in.library import Refusal, load_library, put, words_at

put_int = partial(put, kind=ctypes.c_int)

PTX_COMPLAINT = b"ptxas fatal: syntax error"
_INVALID_PTX = 218
_CONTEXT = 0xC0DE0
_GCN_ARCH_NAME_OFFSET = 1160
"""In `hipDeviceProp_tR0600`, which starts with the name."""


def _launcher(driver, kernarg_of):
    def launch(
        function, x: int, y: int, z: int, a: int, b: int, c: int, lds: int, stream, each, extra
    ):
        kernarg = kernarg_of(driver.objects[function][1], each, extra)
        driver.launch(function, (x, y, z), (a, b, c), lds, stream, kernarg)

    return launch


def _put_text(address, text):
    ctypes.memmove(address, text + b"\0", len(text) + 1)


def open_hip(folder, driver):
    def properties(result):
        _put_text(result, b"Stand-in")
        _put_text(result + _GCN_ARCH_NAME_OFFSET, f"{CHIP}:sramecc+:xnack-".encode())

    def choose(index: int):
        driver.thread.gpu = index

    def copy(destination, source, nbytes, kind: int, stream):
        assert kind == 4, "the direction is left to the driver"
        driver.copy(destination, source, nbytes, stream)

    def kernarg_of(info, each, extra):
        buffer_tag, buffer, size_tag, size, end = words_at(extra, 5)
        if (
            each
            or (buffer_tag, size_tag, end) != (1, 2, 3)
            or words_at(size, 1) != [info.kernarg_size]
        ):
            raise Refusal(INVALID_VALUE)
        return ctypes.string_at(buffer, info.kernarg_size)

    on_any_gpu = {
        "hipGetDeviceCount": lambda result: put_int(result, GPU_INDEX + 1),
        "hipGetDevicePropertiesR0600": properties,
        "hipGetDevice": lambda result: put_int(result, driver.chosen_gpu()),
        "hipSetDevice": choose,
        "hipGetLastError": lambda: None,
    }
    functions = {
        "hipMalloc": driver.allocate,
        "hipFree": driver.free,
        "hipMemGetInfo": driver.memory_info,
        "hipMemcpyAsync": copy,
        "hipMemsetAsync": driver.fill,
        "hipHostRegister": driver.register,
        "hipHostGetDevicePointer": driver.device_pointer,
        "hipHostUnregister": driver.unregister,
        "hipStreamCreateWithFlags": driver.create_stream,
        "hipDeviceSynchronize": driver.wait_for_all,
        "hipModuleLoadData": driver.load,
        "hipModuleLaunchKernel": _launcher(driver, kernarg_of),
        **_named_alike("hip", driver),
    }
    driver.library = load_library(folder, "libamdhip64.so", on_any_gpu | driver.guarded(functions))
    return open_device(f"hip:{GPU_INDEX}")


def open_cuda(folder, driver):
    def find(name, result):
        function = getattr(driver.library, ctypes.string_at(name).decode(), None)
        put(result, ctypes.cast(function, ctypes.c_void_p).value or 0)

    def attribute(result, which: int):
        put_int(result, {75: 12, 76: 1}[which])  # A compute capability beyond the table.

    def choose(context):
        driver.thread.gpu = context - _CONTEXT

    def load(result, image, count: int, options, values):
        given = dict(
            zip((ctypes.c_int * count).from_address(options), words_at(values, count), strict=True)
        )
        if ctypes.string_at(image, 4) != b"\x7fELF":
            _put_text(given[5], PTX_COMPLAINT[: given[6] & 0xFFFFFFFF])
            raise Refusal(_INVALID_PTX)
        driver.load(result, image)

    def function_attribute(result, which: int, function):
        used = driver.objects[function][1].resources
        put_int(result, {1: used.lds_bytes, 3: used.scratch_bytes, 4: used.registers}[which])

    def kernarg_of(info, each, extra):
        kernarg = bytearray(info.kernarg_size)
        for slot, pointer in zip(info.arguments, words_at(each, len(info.arguments)), strict=True):
            kernarg[slot.offset : slot.offset + slot.size] = ctypes.string_at(pointer, slot.size)
        return bytes(kernarg)

    on_any_gpu = {
        "cuGetProcAddress_v2": find,
        "cuInit": lambda: None,
        "cuDeviceGetCount": lambda result: put_int(result, GPU_INDEX + 1),
        "cuDeviceGet": lambda result: put_int(result, GPU_INDEX),
        "cuDeviceGetName": lambda result: _put_text(result, b"Stand-in"),
        "cuDeviceGetAttribute": attribute,
        "cuDevicePrimaryCtxRetain": lambda result: put(result, _CONTEXT + GPU_INDEX),
        "cuCtxGetCurrent": lambda result: put(result, _CONTEXT + driver.chosen_gpu()),
        "cuCtxSetCurrent": choose,
    }
    functions = {
        "cuMemAlloc": driver.allocate,
        "cuMemFree": driver.free,
        "cuMemGetInfo": driver.memory_info,
        "cuMemcpyAsync": driver.copy,
        "cuMemsetD8Async": driver.fill,
        "cuMemHostRegister": driver.register,
        "cuMemHostGetDevicePointer": driver.device_pointer,
        "cuMemHostUnregister": driver.unregister,
        "cuStreamCreate": driver.create_stream,
        "cuCtxSynchronize": driver.wait_for_all,
        "cuModuleLoadDataEx": load,
        "cuFuncGetAttribute": function_attribute,
        "cuLaunchKernel": _launcher(driver, kernarg_of),
        **_named_alike("cu", driver),
    }
    driver.library = load_library(folder, "libcuda.so.1", on_any_gpu | driver.guarded(functions))
    device = open_device(f"cuda:{GPU_INDEX}")
    driver.reported_target, device.target = device.target, Target.of(CHIP)
    return device


def _named_alike(prefix, driver):
    functions = {
        "StreamDestroy": driver.destroy_stream,
        "StreamSynchronize": driver.wait_for,
        "StreamIsCapturing": driver.is_capturing,
        "StreamBeginCapture": driver.begin_capture,
        "StreamEndCapture": driver.end_capture,
        "ModuleGetFunction": driver.find_function,
        "GraphInstantiateWithFlags": driver.instantiate,
        "GraphLaunch": driver.replay,
        "GraphDestroy": driver.destroy,
        "GraphExecDestroy": driver.destroy,
        "EventCreate": driver.create_event,
        "EventRecord": driver.record,
        "EventSynchronize": driver.wait_for_event,
        "EventElapsedTime": driver.elapsed,
        "EventDestroy": driver.destroy,
    }
    return {prefix + name: function for name, function in functions.items()}
