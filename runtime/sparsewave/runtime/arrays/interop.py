"""Reads other libraries' arrays by their own attributes, since DLPack takes longer than a launch.

DLPack still reads the first of each kind, and whatever is unusual.
"""

import sys
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays.array import DeviceArray, Layout
from sparsewave.runtime.arrays.torch_formats import is_tensor
from sparsewave.runtime.devices import DEFAULT_STREAM, Device

Metadata = tuple[Any, ...]
"""All that a call depends on but the address. The last is the stream that orders the array."""
MetadataReader = Callable[[Any], tuple[Metadata, int] | None]
"""Returns an array's metadata and address, or None if only DLPack can read it."""


class _Library(NamedTuple):
    read: MetadataReader
    """Its metadata are the type, the GPU's number, the shape, the strides and the stream."""
    current_stream: Callable[[Any], int]
    owner: Callable[[Any], object]
    """What keeps an array's memory, whatever becomes of the array."""
    counts_bytes: bool
    """Whether its strides count bytes."""
    kinds: dict[Metadata, tuple[Device, np.dtype[Any]]]
    """What DLPack made of a type and a GPU's number."""


def torch_stream_reader(torch: Any) -> Callable[[int], int]:
    """Returns what gives PyTorch's current stream on the GPU of a number."""
    # The public way makes an object, which takes twenty times as long.
    return getattr(torch._C, "_cuda_getCurrentRawStream", None) or (
        lambda number: torch.cuda.current_stream(number).cuda_stream
    )


def _torch(torch: Any) -> _Library:
    stream_on = torch_stream_reader(torch)

    def read(tensor: Any) -> tuple[Metadata, int] | None:
        if not tensor.is_cuda or tensor.requires_grad or tensor.is_neg():
            return None
        number = tensor.get_device()
        try:
            metadata = tensor.dtype, number, tensor.shape, tensor.stride(), stream_on(number)
            return metadata, tensor.data_ptr()
        except RuntimeError:  # It is sparse, or stands for another.
            return None

    def current_stream(tensor: Any) -> int:
        return int(stream_on(tensor.get_device())) if tensor.is_cuda else DEFAULT_STREAM

    owner = torch.Tensor.untyped_storage
    return _Library(read, current_stream, owner, counts_bytes=False, kinds={})


def _cupy(cupy: Any) -> _Library:
    stream_on = cupy.cuda.get_current_stream

    def read(array: Any) -> tuple[Metadata, int]:
        memory = array.data
        number = memory.device_id
        return (array.dtype, number, array.shape, array.strides, stream_on(number).ptr), memory.ptr

    def current_stream(array: Any) -> int:
        return int(stream_on(array.data.device_id).ptr)

    return _Library(read, current_stream, lambda array: array, counts_bytes=True, kinds={})


def _own_metadata(array: DeviceArray) -> tuple[Metadata, int] | None:
    return array.bounds and ((array.layout, array.stream), array.address)


_MAKERS = {("torch", "Tensor"): _torch, ("cupy", "ndarray"): _cupy}
_libraries: dict[type, _Library] = {}
"""By the very class of their arrays, since a subclass may mean anything by its attributes."""

METADATA_READERS: dict[type, MetadataReader] = {DeviceArray: _own_metadata}
"""There is one for each class that a call has met."""


def current_stream_of(array: object) -> int:
    """Returns the current stream of the array's library."""
    for ancestor in type(array).__mro__:
        if library := _libraries.get(ancestor) or _learn(ancestor):
            return library.current_stream(array)
    return DEFAULT_STREAM


def cached_view(array: Any, stream: int) -> DeviceArray | None:
    """Returns what `exchanged_view` would, if that has seen the like and no stream need wait."""
    library = _libraries.get(type(array))
    if library is None or (seen := library.read(array)) is None:
        return None
    (dtype, number, shape, strides, current_stream), address = seen
    kind = library.kinds.get((dtype, number))
    if kind is None or current_stream != stream:
        return None
    model = _model(kind, shape, strides, library.counts_bytes)
    return model and model.moved(address, library.owner(array), stream)


def exchanged_view(name: str, array: Any, device: Device, stream: int) -> DeviceArray:
    """Returns a view of an array on `device`, which its library readies for `stream`."""
    if is_tensor(array) and array.is_neg():  # PyTorch's DLPack would drop the sign.
        raise InputError(f"{name} is a negated view, which cannot be shared; use its resolve_neg()")
    view = DeviceArray.from_dlpack(array, device, stream)
    library = _libraries.get(type(array)) or _learn(type(array))
    # A complex tensor may be a conjugated view, which only DLPack refuses.
    if library and view.dtype.kind != "c" and (seen := library.read(array)):
        library.kinds[seen[0][:2]] = device, view.dtype
    return view


def cached_device(array: Any) -> Device | None:
    library = _libraries.get(type(array))
    if library and (seen := library.read(array)) and (kind := library.kinds.get(seen[0][:2])):
        return kind[0]
    return None


@lru_cache
def _model(
    kind: tuple[Device, np.dtype[Any]], shape: Metadata, strides: Metadata, counts_bytes: bool
) -> DeviceArray | None:
    """Returns such an array at address 0, if its strides are whole elements."""
    unit = kind[1].itemsize if counts_bytes else 1
    steps = tuple(stride // unit for stride in strides)
    if any(stride % unit for stride in strides):
        return None
    return DeviceArray(Layout(*kind, tuple(shape), steps), 0, None)


def _learn(kind: type) -> _Library | None:
    package = kind.__module__.partition(".")[0]
    if (make := _MAKERS.get((package, kind.__name__))) is None:
        return None
    library = _libraries[kind] = make(sys.modules[package])
    METADATA_READERS[kind] = library.read
    return library
