"""Launches the kernels of an HSACO bundle by name, as lrrt does."""

import itertools
import numbers
import os
import threading
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formats.tiling import WIDEST_ACCESS
from sparsewave.bundle.kernel import Argument, Kernel, Program
from sparsewave.bundle.manifest.applications import AUTO, COLUMNS, NONZEROS, OFFSETS, ROWS, SQUARE
from sparsewave.bundle.manifest.contents import BundledKernel, Contents
from sparsewave.bundle.manifest.folder import read_bundle
from sparsewave.bundle.request import Operand, Request, scalar
from sparsewave.runtime.arrays import DeviceArray, dlpack
from sparsewave.runtime.devices import DEFAULT_STREAM, Device, open_device
from sparsewave.runtime.execution.launcher import Launcher
from sparsewave.runtime.matrices import structure


class Bundle:
    """A verified bundle, loaded on a device.

    bundle = Bundle.load("layer.bundle")
    for name, n in bundle.launches:
        bundle.launch(name, n, **buffers)
    """

    def __init__(self, contents: Contents, device: Device) -> None:
        self._signature, self._device = contents.signature, device
        self._kernels = {kernel.stage.name: kernel for kernel in contents.kernels}
        self._launchers = {name: _launcher(k, device) for name, k in self._kernels.items()}
        self._launching = threading.Lock()

    @staticmethod
    def load(path: str | os.PathLike[str], device: str = "auto") -> "Bundle":
        """Raises a ValueError that names the field, if the bundle does not verify."""
        contents = read_bundle(path)
        return Bundle(contents, open_device(device, contents.chip))

    @property
    def launches(self) -> list[tuple[str, int | None]]:
        """Each kernel's name and its n, in launch order. None where the manifest does not say."""
        return [(name, kernel.n) for name, kernel in self._kernels.items()]

    def to_device(self, array: ArrayLike) -> DeviceArray:
        """A copy of a host array, in its own type, that stays on the bundle's device."""
        return DeviceArray.from_numpy(self._device, array)

    def launch(self, kernel_name: str, n: int, **buffers: Any) -> None:
        """Runs a kernel on the default stream. The buffers of the bundle's others are ignored.

        A NumPy array is copied to the device, and back if the kernel writes it. Device arrays are
        used in place, and what they hold is not checked.
        """
        if kernel_name not in self._kernels:
            known = ", ".join(self._kernels)
            raise InputError(f"the bundle has no kernel '{kernel_name}'; its kernels: {known}")
        kernel = self._kernels[kernel_name]
        _check_n(kernel, n)
        _check_names(kernel, buffers)
        given = {name: buffers[name] for name in kernel.stage.arguments}
        written = self._signature.application.written_by(kernel.stage)
        for name in written:
            if isinstance(given[name], np.ndarray) and not given[name].flags.writeable:
                raise InputError(f"{name} is read-only, but {kernel_name} writes it")
        arrays = {name: self._on_device(name, array) for name, array in given.items()}
        self._check_matrix(given, arrays, self._signature.sizes.get(ROWS, int(n)))
        _check_addresses(kernel, arrays, written)
        with self._launching:
            self._launchers[kernel_name]({**arrays, "n": n})
        for name in written:
            if isinstance(given[name], np.ndarray):
                given[name][...] = arrays[name].to_numpy()

    def _on_device(self, name: str, array: Any) -> DeviceArray:
        if isinstance(array, DeviceArray):
            if array.stream != DEFAULT_STREAM:
                array.layout.device.synchronize()
                array.stream = DEFAULT_STREAM
            return array
        if isinstance(array, np.ndarray) and array.dtype.kind in "iufV":
            return self.to_device(array)
        place = dlpack.device_name_of(array)
        if place != self._device.name:
            found = f"is on {place}" if place else f"is a {type(array).__name__}"
            raise InputError(
                f"{name} must be a NumPy array of numbers or an array on {self._device}, "
                f"but {found}"
            )
        return DeviceArray.from_dlpack(array, self._device, DEFAULT_STREAM)

    def _check_matrix(
        self, given: Mapping[str, Any], arrays: Mapping[str, DeviceArray], rows: int
    ) -> None:
        """Kernels index memory unchecked, so this checks all that the host can see."""
        application, sizes = self._signature.application, self._signature.sizes

        def lengths_along(dimension: str) -> dict[str, int]:
            named = (
                name for name in arrays if application.buffers[name].dimensions[:1] == (dimension,)
            )
            return {name: arrays[name].shape[0] for name in named if arrays[name].shape}

        if len(set((counts := lengths_along(NONZEROS)).values())) > 1:
            found = ", ".join(f"{name} has {count}" for name, count in counts.items())
            raise InputError(f"each nonzero needs one element of every array, but {found}")
        for dimension, needed in () if ROWS in sizes else ((ROWS, rows), (OFFSETS, rows + 1)):
            for name, length in lengths_along(dimension).items():
                if length != needed:
                    raise InputError(
                        f"{name} has shape {arrays[name].shape}, but n = {rows} needs {needed} "
                        "along its first axis"
                    )
        offsets, columns = given["rowOffsets"], given.get("columnIndices")
        if isinstance(offsets, np.ndarray) and counts:
            structure.checked_offsets("rowOffsets", offsets, rows, "row", max(counts.values()))
        for name, length in lengths_along(SQUARE).items():
            if length < rows:
                raise InputError(f"{name} has shape {arrays[name].shape}, but n is {rows}")
        widths = [*lengths_along(COLUMNS).values(), *lengths_along(SQUARE).values()]
        if application.matrix_columns in sizes:
            widths.append(sizes[application.matrix_columns])
        if isinstance(columns, np.ndarray) and widths:
            structure.checked_indices("columnIndices", columns, min(widths), "column")


def _launcher(kernel: BundledKernel, device: Device) -> Launcher:
    signature, names, info = kernel.signature, kernel.stage.arguments, kernel.info
    operands = [Operand(name, signature.element(name), signature.shape(name)) for name in names]
    arguments = tuple(
        Argument("ptr", slot.offset, slot.size, ("address", name))
        for name, slot in zip(names, info.arguments, strict=True)
    )
    divisor, multiplier = kernel.grid
    blocks = ("mul", ("ceildiv", ("scalar", "n"), divisor), multiplier // kernel.block_size)
    target = Target.of(kernel.code_object.chip, info.wave_size)
    launch = Kernel(
        kernel.symbol, kernel.code, arguments, info.kernarg_size, kernel.block_size, blocks, None
    )
    request = Request(kernel.stage.name, (*operands, scalar("n", "i64")), target)
    return Launcher(device, request, Program(target, (launch,)))


def _check_n(kernel: BundledKernel, n: object) -> None:
    """Shapes are compiled in, so a smaller n would only leave part of the output unwritten."""
    if not isinstance(n, numbers.Integral) or int(n) < 1 or kernel.n not in (None, int(n)):
        counted = "elements" if kernel.counts_elements else "rows"
        expected = "" if kernel.n is None else f", {kernel.n}"
        raise InputError(
            f"n for {kernel.stage.name} is the output's {counted}{expected}, not {n!r}"
        )


def _check_names(kernel: BundledKernel, buffers: Mapping[str, object]) -> None:
    takes = f"{kernel.stage.name} takes {', '.join(kernel.stage.arguments)}"
    for name in buffers:
        if name not in kernel.signature.application.buffers:
            raise InputError(f"the bundle has no buffer '{name}'; {takes}")
    for name in kernel.stage.arguments:
        if name not in buffers:
            raise InputError(f"the buffer '{name}' is missing; {takes}")


def _check_addresses(
    kernel: BundledKernel, arrays: Mapping[str, DeviceArray], written: list[str]
) -> None:
    for output, name in itertools.product(written, arrays):
        (low, high), (start, end) = both = arrays[output].open_bounds(), arrays[name].open_bounds()
        is_in_place = both[0] == both[1] and kernel.signature.application.may_share(name, output)
        if name != output and max(low, start) < min(high, end) and not is_in_place:
            raise InputError(f"{output} overlaps {name}, which {kernel.stage.name} reads")
    for name, array in arrays.items() if kernel.mapping == AUTO else ():
        if array.address % WIDEST_ACCESS and name not in ("rowOffsets", "columnIndices", "values"):
            raise InputError(
                f"under the mapping auto, {name} must start at a multiple of {WIDEST_ACCESS} bytes"
            )
