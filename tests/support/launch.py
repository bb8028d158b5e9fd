"""Runs any request on NumPy arrays, on any device."""

import ctypes

import numpy as np
from numpy.lib.array_utils import byte_bounds

from sparsewave.bundle.chips import Vendor
from sparsewave.runtime.arrays import DeviceArray, Layout
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution.launcher import Launcher
from sparsewave.sparse.compilation import default_source


def launch(request, device=None, program=None, **operands):
    """Runs `request` as if on the arrays themselves: what the kernels write appears in them.

    Strides, overlaps and misalignment are kept. Each array is an allocation of exactly its own
    span, so the emulator catches a stray access. The device defaults to the request's chip,
    emulated, and the program to the compiled one. Returns the program.
    """
    chip = request.target.chip
    device = open_device(
        device or ("cuda" if chip.vendor is Vendor.NVIDIA else f"emulator:{chip.name}")
    )
    program = program or default_source().program(request)
    arrays = {name: value for name, value in operands.items() if isinstance(value, np.ndarray)}
    mirrored = mirror(device, arrays)
    Launcher(device, request, program)(operands | mirrored)
    device.synchronize()
    for name, array in arrays.items():
        if array.flags.writeable:
            array[...] = mirrored[name].to_numpy()
    return program


def mirror(device, arrays):
    """A device array for each named host array, laid out alike."""
    mirrored = {
        name: DeviceArray.empty(device, a.shape, a.dtype)
        for name, a in arrays.items()
        if not a.size
    }
    filled = {name: array for name, array in arrays.items() if array.size}
    for low, high, names in _overlapping(filled):
        base = filled[names[0]].base
        lead = (low - base.ctypes.data) % 16 if isinstance(base, np.ndarray) else 0
        image = np.zeros(lead + high - low, np.uint8)
        image[lead:] = np.frombuffer(ctypes.string_at(low, high - low), np.uint8)
        memory = DeviceArray.from_numpy(device, image)
        for name in names:
            array = filled[name]
            strides = tuple(stride // array.itemsize for stride in array.strides)
            address = memory.address + lead + array.ctypes.data - low
            layout = Layout(device, array.dtype, array.shape, strides)
            mirrored[name] = DeviceArray(layout, address, memory)
    return mirrored


def _overlapping(arrays):
    """The spans of memory that the arrays cover, each with the names of those in it."""
    spans = []
    for (low, high), name in sorted((byte_bounds(array), name) for name, array in arrays.items()):
        if spans and low < spans[-1][1]:
            spans[-1] = (spans[-1][0], max(high, spans[-1][1]), [*spans[-1][2], name])
        else:
            spans.append((low, high, [name]))
    return spans
