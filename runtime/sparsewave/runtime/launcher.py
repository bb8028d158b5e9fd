"""Launching a program, with its operands bound by name."""

import numbers
import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from sparsewave.bundle.elements import FLOATS, dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formulas import Formula, compiled, evaluate, leaves_of, operands_of
from sparsewave.bundle.kernel import Argument, Kernel, Program
from sparsewave.bundle.request import Operand, Request
from sparsewave.runtime.arrays import DeviceArray, row_major_strides
from sparsewave.runtime.devices import DEFAULT_STREAM, ArgumentBuffer, Device
from sparsewave.runtime.devices.device import Enqueue, Launch

Value = DeviceArray | int | float
_Store = Callable[[Any], None]

_FORMATS = {"ptr": "<Q", "f16": "<e", "f32": "<f", "f64": "<d"}
_INTEGER_FORMATS = {1: "<b", 2: "<h", 4: "<i", 8: "<q"}
_GRIDS_KEPT = 1024


def _format_of(argument: Argument) -> str:
    return _FORMATS.get(argument.type) or _INTEGER_FORMATS[argument.size]


def _store_of(argument: Argument, buffer: ArgumentBuffer) -> _Store:
    def packer(layout: str) -> _Store:
        return partial(struct.Struct(layout).pack_into, buffer.data, argument.offset)

    if argument.type == "bf16":
        store_bytes = packer("2s")
        return lambda value: store_bytes(np.array(value, dtype_of("bf16")).tobytes())
    return packer(_format_of(argument))


class _KernelCall:
    """One kernel of a program, with its argument buffer."""

    def __init__(self, device: Device, kernel: Kernel) -> None:
        self.kernel = kernel
        self.function = device.load_kernel(kernel)
        self.buffer = ArgumentBuffer(kernel.kernarg_size, [a.offset for a in kernel.arguments])
        self.stores = [(a.value, _store_of(a, self.buffer)) for a in kernel.arguments]

    def pack(self, device: Device, operands: Mapping[str, Value]) -> Enqueue | None:
        """Writes every argument. Returns the launch, unless the grid is empty."""
        for formula, store in self.stores:
            _store_checked(store, evaluate(formula, operands), formula)
        return self.prepare(device, evaluate(self.kernel.blocks, operands))

    def prepare(self, device: Device, blocks: int) -> Enqueue | None:
        grid, block = (blocks, 1, 1), (self.kernel.block_size, 1, 1)
        return device.prepare(Launch(self.function, grid, block, self.buffer)) if blocks else None


class UncheckedLauncher:
    """For one kernel's operands, whose shapes change with every call. The caller answers for them.

    It takes no bf16 scalar, and is not for two threads at once.
    """

    def __init__(self, device: Device, request: Request, program: Program) -> None:
        (kernel,) = program.kernels
        call, layout = _KernelCall(device, kernel), "<"
        for argument in kernel.arguments:
            layout += f"{argument.offset - struct.calcsize(layout)}x{_format_of(argument)[1:]}"
        formulas = [*(argument.value for argument in kernel.arguments), kernel.blocks]
        self._values = compiled(formulas, [operand.name for operand in request.operands])
        self._pack = partial(struct.Struct(layout).pack_into, call.buffer.data, 0)
        self._prepare = lru_cache(_GRIDS_KEPT)(partial(call.prepare, device))

    def __call__(self, operands: Sequence[Value], stream: int) -> None:
        """`operands` are in the request's order."""
        arguments = self._values(*operands)
        enqueue = self._prepare(arguments.pop())
        try:
            self._pack(*arguments)
        except (struct.error, OverflowError) as error:
            raise InputError(f"a scalar or a size does not fit its type: {error}") from None
        if enqueue:
            enqueue(stream)


def _store_checked(store: _Store, value: Any, formula: Formula) -> None:
    try:
        store(value)
    except (struct.error, OverflowError, TypeError):
        names = " and ".join(sorted(operands_of(formula)))
        raise InputError(f"the value {value!r}, from {names}, does not fit its type") from None


@dataclass(slots=True)
class _Slot:
    """An operand as last packed. It holds no array, so it keeps no memory alive."""

    name: str
    stores: list[_Store]
    """Of the arguments that are simply its address, or its value."""
    can_patch: bool
    """Whether nothing else depends on that address or value."""
    layout: object = None
    content: object = None


class Launcher:
    """Runs a program again and again, rewriting only the arguments that changed.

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
        self._calls = [_KernelCall(device, kernel) for kernel in program.kernels]
        self._fixed = fixed or {}
        given = [operand for operand in request.operands if operand.name not in self._fixed]
        self._arrays = self._slots("address", [o.name for o in given if o.shape is not None])
        self._scalars = self._slots("scalar", [o.name for o in given if o.shape is None])
        self._enqueues: list[Enqueue] | None = None

    def __call__(self, operands: Mapping[str, Value], stream: int = DEFAULT_STREAM) -> None:
        """Enqueues the kernels. Names that the request lacks are ignored."""
        enqueues = self._enqueues
        if enqueues is None or not self._patch(operands):
            enqueues = self._pack(operands)
        for enqueue in enqueues:
            enqueue(stream)

    def _slots(self, kind: str, names: Sequence[str]) -> list[_Slot]:
        stores: dict[Formula, list[_Store]] = {(kind, name): [] for name in names}
        derived_from = {leaf for call in self._calls for leaf in leaves_of(call.kernel.blocks)}
        for formula, store in (use for call in self._calls for use in call.stores):
            if formula in stores:
                stores[formula].append(store)
            else:
                derived_from.update(leaves_of(formula))
        return [_Slot(name, stores[kind, name], (kind, name) not in derived_from) for name in names]

    def _patch(self, operands: Mapping[str, Any]) -> bool:
        """The fast path: new addresses and scalars, in arrays laid out as before."""
        try:
            for slot in self._arrays:
                array = operands[slot.name]
                if array.layout != slot.layout or array.bounds is None:
                    return False
                if array.address != slot.content and not _rewrite(slot, array.address):
                    return False
            for slot in self._scalars:
                value = operands[slot.name]  # Even an equal one is written: 0.0 equals -0.0.
                if not (value is slot.content or _rewrite(slot, value) or value == slot.content):
                    return False
        except (LookupError, AttributeError, TypeError, ValueError, OverflowError, struct.error):
            return False  # The slow path says what is wrong.
        return True

    def _pack(self, given: Mapping[str, Any]) -> list[Enqueue]:
        self._enqueues, operands = None, {**given, **self._fixed}
        for operand in self._request.operands:
            if operand.name not in operands:
                raise InputError(f"{self._request.operation} needs the operand {operand.name}")
            operands[operand.name] = _with_heads(operand, operands[operand.name])
            _check(operand, operands[operand.name], self._device)
        enqueues = [call.pack(self._device, operands) for call in self._calls]
        for slot in self._arrays:
            slot.layout, slot.content = given[slot.name].layout, given[slot.name].address
        for slot in self._scalars:
            slot.content = given[slot.name]
        self._enqueues = [enqueue for enqueue in enqueues if enqueue is not None]
        return self._enqueues


def _rewrite(slot: _Slot, content: object) -> bool:
    if slot.can_patch:
        for store in slot.stores:
            store(content)
        slot.content = content
    return slot.can_patch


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
