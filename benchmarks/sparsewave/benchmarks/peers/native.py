"""Kernels that are not SparseWave's: C++ for the vendor's run-time compiler, NVRTC or hipRTC."""

import functools
import struct
from collections.abc import Callable
from typing import Any

from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import ArgumentBuffer, DeviceError
from sparsewave.runtime.devices.device import Enqueue, Launch
from sparsewave.runtime.devices.gpu import Gpu, checked


def launcher(
    device: Gpu, source: str, symbol: str, blocks: int, threads: int, *arguments: DeviceArray | int
) -> Enqueue:
    """The kernel takes pointers and `long long`s. The caller keeps the arrays alive."""
    words = [each if isinstance(each, int) else each.address for each in arguments]
    buffer = ArgumentBuffer(8 * len(words), range(0, 8 * len(words), 8))
    struct.pack_into(f"{len(words)}Q", buffer.data, 0, *words)
    function = device.load(_machine_code(device, source), symbol)
    return device.prepare(Launch(function, (blocks, 1, 1), (threads, 1, 1), buffer))


@functools.cache
def _machine_code(device: Gpu, source: str) -> bytes:
    try:
        if device.kind == "hip":
            return _hiprtc(source, device.target.chip.name)
        return _nvrtc(source, _architecture(device))
    except (ImportError, RuntimeError) as error:
        package = "ROCm" if device.kind == "hip" else "nvidia-cuda-nvrtc"
        reason = str(error).partition("\n")[0]
        raise DeviceError(f"no run-time compiler ({reason}); install {package}") from None


def _nvrtc(source: str, architecture: str) -> bytes:
    from cuda.bindings import nvrtc as rtc

    program = _call(rtc.nvrtcCreateProgram, source.encode(), b"peer.cu", 0, [], [])
    try:
        _call(rtc.nvrtcCompileProgram, program, 1, [f"-arch={architecture}".encode()])
        code = b" " * _call(rtc.nvrtcGetCUBINSize, program)
        _call(rtc.nvrtcGetCUBIN, program, code)
        return bytes(code)
    finally:
        rtc.nvrtcDestroyProgram(program)


def _architecture(device: Gpu) -> str:
    """The card's own, which may be newer than its target: machine code does not carry over."""
    from cuda.bindings import driver

    attributes = driver.CUdevice_attribute
    major, minor = (
        device.call(driver.cuDeviceGetAttribute, attribute, device.index)
        for attribute in (
            attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            attributes.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    return f"sm_{major}{minor}"


def _hiprtc(source: str, chip: str) -> bytes:
    from hip import hiprtc as rtc

    program = _call(rtc.hiprtcCreateProgram, source.encode(), b"peer.hip", 0, [], [])
    try:
        _call(rtc.hiprtcCompileProgram, program, 1, [f"--offload-arch={chip}".encode()])
        code = bytearray(_call(rtc.hiprtcGetCodeSize, program))
        _call(rtc.hiprtcGetCode, program, code)
        return bytes(code)
    finally:
        rtc.hiprtcDestroyProgram(program.createRef())


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return checked(function, function(*arguments), "the run-time compiler")
