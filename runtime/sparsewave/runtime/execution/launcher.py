"""Launches a program, with its operands bound by name."""

import numbers
from collections.abc import Mapping

from sparsewave.bundle.elements import FLOATS, dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formulas import Formula, leaves_of
from sparsewave.bundle.kernel import Program
from sparsewave.bundle.request import Operand, Request
from sparsewave.runtime.arrays import DeviceArray, row_major_strides
from sparsewave.runtime.devices import DEFAULT_STREAM, Device
from sparsewave.runtime.execution.arguments import BoundKernel, KernelArguments, Operands


class Launcher:
    """Runs a program again and again. It is not for two threads at once."""

    def __init__(self, device: Device, request: Request, program: Program) -> None:
        if program.target.chip.name != device.target.chip.name:
            raise InputError(
                f"the kernel is for {program.target.chip.name}, "
                f"but {device} is a {device.target.chip.name}"
            )
        self._device, self._request = device, request
        self._kernels = [KernelArguments(device, kernel) for kernel in program.kernels]
        values = (argument.value for kernel in program.kernels for argument in kernel.arguments)
        sizes = {
            leaf[1]: leaf[2] for value in values for leaf in leaves_of(value) if leaf[0] == "buffer"
        }
        self._buffers = {
            name: DeviceArray.empty(device, (size,), "u1") for name, size in sizes.items()
        }

    def __call__(self, operands: Operands, stream: int = DEFAULT_STREAM) -> None:
        """Checks the operands against the request, and launches. Other names are ignored."""
        for operand in self._request.operands:
            if operand.name not in operands:
                raise InputError(f"{self._request.name} needs the operand {operand.name}")
            _check(operand, operands[operand.name], self._device)
        self.launch(operands, stream)

    def launch(self, operands: Operands, stream: int) -> None:
        """Enqueues the kernels. The caller answers for the operands."""
        if self._buffers:
            operands = {**operands, **self._buffers}
        for enqueue in [kernel.write(operands) for kernel in self._kernels]:
            if enqueue:
                enqueue(stream)

    def bind(
        self, operands: Operands, free: Mapping[Formula, int], count: int
    ) -> list[BoundKernel] | None:
        """Returns the kernels as `KernelArguments.bind` does, or None if one of them refuses."""
        bound = [
            kernel.bind({**operands, **self._buffers}, free, count) for kernel in self._kernels
        ]
        return None if None in bound else [each for each in bound if each]


def _check(operand: Operand, value: object, device: Device) -> None:
    name = operand.name
    if operand.shape is None:
        real = operand.element in FLOATS
        if not isinstance(value, numbers.Real if real else numbers.Integral):
            kind = "a real number" if real else "an integer"
            raise InputError(f"{name} must be {kind}, not {value!r}")
        return
    if not isinstance(value, DeviceArray):
        raise InputError(f"{name} must be an array on {device}, not a {type(value).__name__}")
    value.open_bounds()
    if value.layout.device is not device:
        raise InputError(f"{name} is on {value.device}, but the kernel is on {device}")
    if value.dtype != dtype_of(operand.element):
        raise InputError(f"{name} holds {value.dtype}, but the kernel takes {operand.element}")
    if len(value.shape) != len(operand.shape) or any(
        wanted not in (None, extent)
        for wanted, extent in zip(operand.shape, value.shape, strict=True)
    ):
        raise InputError(f"{name} has shape {value.shape}, but the kernel takes {operand.shape}")
    strides = row_major_strides(value.shape) if operand.strides is None else operand.strides
    if value.nbytes and any(
        extent > 1 and wanted not in (None, stride)
        for wanted, stride, extent in zip(strides, value.strides, value.shape, strict=True)
    ):
        raise InputError(f"{name} has strides {value.strides}, but the kernel takes {strides}")
