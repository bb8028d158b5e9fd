"""Launching a program, with its operands bound by name."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

from sparsewave.bundle.elements import FLOATS, dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formulas import Formula, evaluate
from sparsewave.bundle.kernel import Program
from sparsewave.bundle.request import Operand, Request
from sparsewave.runtime.arguments import Binding, KernelCall, Value
from sparsewave.runtime.arrays import DeviceArray, row_major_strides
from sparsewave.runtime.devices import DEFAULT_STREAM, Device


class Launcher:
    """Runs a program again and again. Only new layouts have it check and work things out anew.

    It keeps the `fixed` operands, which calls then leave out. It is not for two threads at once.
    """

    def __init__(
        self,
        device: Device,
        request: Request,
        program: Program,
        fixed: Mapping[str, Value] | None = None,
    ) -> None:
        if program.target.chip != device.target.chip:
            raise InputError(
                f"the kernel is for {program.target.chip.name}, "
                f"but {device} is a {device.target.chip.name}"
            )
        self._device = device
        self._request = request
        self._calls = [KernelCall(device, kernel) for kernel in program.kernels]
        self._fixed = fixed or {}
        given = [operand for operand in request.operands if operand.name not in self._fixed]
        self._arrays = [operand.name for operand in given if operand.shape is not None]
        self._scalars = [operand.name for operand in given if operand.shape is None]
        self._leaves: dict[str | None, Formula] = {
            **{name: ("address", name) for name in self._arrays},
            **{name: ("scalar", name) for name in self._scalars},
        }
        inflexible = set[Formula]().union(*(call.inflexible_leaves() for call in self._calls))
        self._inflexible = [leaf for leaf in self._leaves.values() if leaf in inflexible]
        self._binding: Binding | None = None
        self._form: list[object] | None = None

    def __call__(self, operands: Mapping[str, Value], stream: int = DEFAULT_STREAM) -> None:
        """Enqueues the kernels. Names that the request lacks are ignored."""
        form, contents = self._read(operands)
        if self._binding and form == self._form and self._binding.launch(contents, stream):
            return
        free = [None if leaf in self._inflexible else name for name, leaf in self._leaves.items()]
        self._binding, self._form = self.bind(operands, free), form
        self._binding.launch(contents, stream)  # They fit, or binding would have said so.

    def can_leave_free(self, names: Sequence[str | None]) -> bool:
        return not any(self._leaves.get(name) in self._inflexible for name in names)

    def bind(self, given: Mapping[str, Any], names: Sequence[str | None]) -> Binding:
        """For operands laid out like these. Its contents are those of `names`, or else ignored."""
        operands = {**given, **self._fixed}
        for operand in self._request.operands:
            if operand.name not in operands:
                raise InputError(f"{self._request.operation} needs the operand {operand.name}")
            operands[operand.name] = _with_heads(operand, operands[operand.name])
            _check(operand, operands[operand.name], self._device)
        return Binding(self._calls, operands, [self._leaves.get(name, ()) for name in names])

    def _read(self, operands: Mapping[str, Any]) -> tuple[list[object] | None, list[Any]]:
        """What a binding rests on, which holds on to no memory; and the addresses and scalars."""
        form: list[object] = []
        contents = []
        try:
            for name in self._arrays:
                array = operands[name]
                form.append(array.bounds and array.layout)
                contents.append(array.address)
            # By their spelling, since 0.0 equals -0.0.
            form += [repr(evaluate(leaf, operands)) for leaf in self._inflexible]
            return form, contents + [operands[name] for name in self._scalars]
        except (LookupError, AttributeError):
            return None, []  # Binding says what is wrong.


def _with_heads(operand: Operand, value: Any) -> Any:
    """Where a kernel takes rows x heads x columns, a contiguous matrix stands for one head."""
    is_matrix = isinstance(value, DeviceArray) and value.is_contiguous and len(value.shape) == 2
    if is_matrix and len(operand.shape or ()) == 3:
        return value.reshaped((value.shape[0], 1, value.shape[1]))
    return value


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
