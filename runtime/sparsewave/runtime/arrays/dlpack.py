"""DLPack, through which array libraries share device memory.

No deleter is written in Python, where it could run at shutdown or amid an exception. A borrowed
capsule is kept unconsumed, so that its own destructor releases it, and NumPy makes the lent ones.
"""

import ctypes
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import numpy as np

from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.devices import DEFAULT_STREAM, Device

NO_SYNCHRONIZATION = -1
_CUDA_DEFAULT_STREAM = 1  # DLPack forbids 0 for CUDA, and 1 for ROCm.

_HOST_TYPES = frozenset({1, 3, 11})  # Plain, and pinned by CUDA or by ROCm.
_TYPE_OF_KIND = {"cuda": 2, "hip": 10, "emulator": 12}
_KIND_OF_TYPE = {number: kind for kind, number in _TYPE_OF_KIND.items()} | {13: "cuda"}  # Managed.

_DTYPES: dict[tuple[int, int], np.dtype[Any]] = {
    **{(0, bits): np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{(1, bits): np.dtype(f"uint{bits}") for bits in (8, 16, 32, 64)},
    **{(2, bits): np.dtype(f"float{bits}") for bits in (16, 32, 64)},
    (4, 16): dtype_of("bf16"),
    **{(5, bits): np.dtype(f"complex{bits}") for bits in (64, 128)},
    (6, 8): np.dtype(bool),
}
_CODES = {dtype: code for (code, _), dtype in _DTYPES.items()}
_VERSIONED_HEADER_BYTES = 32


class _DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


@dataclass(frozen=True)
class Tensor:
    address: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None
    """In elements; None for row-major."""
    owner: object


def place_of(device: Device) -> tuple[int, int]:
    """An emulator is an extension device, numbered by its chip."""
    if device.kind not in _TYPE_OF_KIND:
        raise BufferError(f"an array on {device} cannot be shared; to_numpy() makes a copy")
    place = device.name.partition(":")[2]
    return _TYPE_OF_KIND[device.kind], int(place[3:], 16) if place[:3] == "gfx" else int(place)


def device_name_of(foreign: object) -> str | None:
    """The device string of an array that speaks DLPack; None for anything on the host."""
    if not hasattr(foreign, "__dlpack_device__"):
        return None
    device_type, number = map(int, foreign.__dlpack_device__())
    if device_type in _HOST_TYPES:
        return None
    kind = _KIND_OF_TYPE.get(device_type, f"dlpack-device-{device_type}")
    return f"{kind}:gfx{number:x}" if kind == "emulator" else f"{kind}:{number}"


def native_stream(stream: int | None, device: Device) -> int:
    """The driver's handle for a stream as DLPack numbers it."""
    if stream is None or (device.kind == "cuda" and stream == _CUDA_DEFAULT_STREAM):
        return DEFAULT_STREAM
    return stream


def borrow(foreign: Any, device: Device, stream: int) -> Tensor:
    if device.kind == "cuda" and stream == DEFAULT_STREAM:
        stream = _CUDA_DEFAULT_STREAM
    torch = sys.modules.get("torch")  # It exports only the tensors of its current GPU.
    on_its_gpu = nullcontext()
    if torch and isinstance(foreign, torch.Tensor):
        on_its_gpu = torch.cuda.device_of(foreign)
    try:
        with on_its_gpu:
            capsule = foreign.__dlpack__(stream=stream)
    except (BufferError, RuntimeError) as error:
        raise InputError(f"a {type(foreign).__name__} cannot be shared: {error}") from None
    tensor = _tensor_in(capsule)
    dtype = _DTYPES.get((tensor.code, tensor.bits))
    if dtype is None or tensor.lanes != 1:
        raise InputError(f"no kernel takes elements of type {getattr(foreign, 'dtype', 'unknown')}")
    shape = tuple(tensor.shape[: tensor.ndim]) if tensor.ndim else ()
    strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else None
    return Tensor(tensor.data + tensor.byte_offset, dtype, shape, strides, capsule)


def lend(tensor: Tensor, device: Device, max_version: tuple[int, int] | None) -> object:
    """A capsule that keeps the tensor's owner alive for as long as its consumer needs."""
    size = tensor.dtype.itemsize
    interface = {
        "version": 3,
        "data": (tensor.address or size, False),  # NumPy never reads it, but refuses null.
        "typestr": "<c16" if size == 16 else f"<u{size}",
        "shape": tensor.shape,
        "strides": tensor.strides and tuple(stride * size for stride in tensor.strides),
    }
    stand_in = np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor.owner))
    try:
        capsule = stand_in.__dlpack__(max_version=max_version)
    except TypeError:  # NumPy 2.0 makes only unversioned capsules, which every consumer takes.
        capsule = stand_in.__dlpack__()
    described = _tensor_in(capsule)
    described.data, described.code = tensor.address, _CODES[tensor.dtype]
    described.device_type, described.device_id = place_of(device)
    return capsule


def _tensor_in(capsule: object) -> _DLTensor:
    name = _capsule_name(capsule)
    header = _VERSIONED_HEADER_BYTES if name == b"dltensor_versioned" else 0
    return _DLTensor.from_address(_capsule_pointer(capsule, name) + header)
