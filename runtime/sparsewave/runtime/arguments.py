"""Writing a kernel's arguments, with as little as possible left to each call."""

import struct
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formulas import Formula, compiled, evaluate, leaves_of, operands_of
from sparsewave.bundle.kernel import Argument, Kernel, Program
from sparsewave.bundle.request import Request
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import ArgumentBuffer, Device
from sparsewave.runtime.devices.device import Enqueue, Launch

Value = DeviceArray | int | float

_MISFITS = (struct.error, OverflowError, TypeError)
_FORMATS = {"ptr": "Q", "f16": "e", "f32": "f", "f64": "d"}
_INTEGER_FORMATS = {1: "b", 2: "h", 4: "i", 8: "q"}
_GRIDS_KEPT = 1024


class _Template(NamedTuple):
    """All of a kernel's arguments in one step: `pack(*pick(contents + constants))`."""

    pack: Callable[..., None]
    pick: Callable[[list[Any]], tuple[Any, ...]]
    constants: list[bytes]


class KernelCall:
    """One kernel of a program, with its argument buffer."""

    def __init__(self, device: Device, kernel: Kernel) -> None:
        self.kernel, self._device = kernel, device
        self._function = device.load_kernel(kernel)
        self._buffer = ArgumentBuffer(kernel.kernarg_size, [a.offset for a in kernel.arguments])

    def inflexible_leaves(self) -> set[Formula]:
        """Those that cannot be left free, since more than packing is done with them."""
        worked_out = [a.value for a in self.kernel.arguments if not _is_plain(a)]
        return {leaf for each in (*worked_out, self.kernel.blocks) for leaf in leaves_of(each)}

    def template(self, operands: Mapping[str, Value], free: Sequence[Formula]) -> _Template:
        image = bytearray(self.kernel.kernarg_size)
        for argument in self.kernel.arguments:
            image[argument.offset : argument.offset + argument.size] = _encoded(argument, operands)
        constants: list[bytes] = []
        layout, picks, end = "", [], 0
        for argument in (a for a in self.kernel.arguments if a.value in free):
            if argument.offset > end:
                layout += f"{argument.offset - end}s"
                picks.append(len(free) + len(constants))
                constants.append(bytes(image[end : argument.offset]))
            layout, end = layout + _format_of(argument), argument.offset + argument.size
            picks.append(free.index(argument.value))
        # The last pick is spare, so that there are always enough for `itemgetter` to give a tuple.
        pack = self.packer(f"{layout}{len(image) - end}s0s")
        return _Template(pack, itemgetter(*picks, -1, -1), [*constants, bytes(image[end:])])

    def packer(self, layout: str) -> Callable[..., None]:
        return partial(struct.Struct(f"<{layout}").pack_into, self._buffer.data, 0)

    def prepare(self, blocks: int) -> Enqueue | None:
        """The launch, unless the grid is empty."""
        launch = Launch(
            self._function, (blocks, 1, 1), (self.kernel.block_size, 1, 1), self._buffer
        )
        return self._device.prepare(launch) if blocks else None


class Binding:
    """A program's launches, worked out but for the addresses and scalars that are `free`.

    It shares the calls' buffers, so it is not for two threads at once.
    """

    def __init__(
        self, calls: Sequence[KernelCall], operands: Mapping[str, Value], free: Sequence[Formula]
    ) -> None:
        self._templates = [call.template(operands, free) for call in calls]
        launches = (call.prepare(evaluate(call.kernel.blocks, operands)) for call in calls)
        self._enqueues = [enqueue for enqueue in launches if enqueue]

    def launch(self, contents: list[Any], stream: int) -> bool:
        """In the order of `free`. If one does not fit, nothing is launched, and this is False."""
        try:
            for pack, pick, constants in self._templates:
                pack(*pick(contents + constants))
        except _MISFITS:
            return False
        for enqueue in self._enqueues:
            enqueue(stream)
        return True


class UncheckedLauncher:
    """For one kernel's operands, whose shapes change with every call. The caller answers for them.

    It takes no bf16 scalar, and is not for two threads at once.
    """

    def __init__(self, device: Device, request: Request, program: Program) -> None:
        (kernel,) = program.kernels
        call, layout, end = KernelCall(device, kernel), "", 0
        for argument in kernel.arguments:
            layout += f"{argument.offset - end}x{_format_of(argument)}"
            end = argument.offset + argument.size
        formulas = [*(argument.value for argument in kernel.arguments), kernel.blocks]
        self._values = compiled(formulas, [operand.name for operand in request.operands])
        self._pack, self._prepare = call.packer(layout), lru_cache(_GRIDS_KEPT)(call.prepare)

    def launch(self, operands: Sequence[Value], stream: int) -> None:
        """`operands` are in the request's order."""
        arguments = self._values(*operands)
        enqueue = self._prepare(arguments.pop())
        try:
            self._pack(*arguments)
        except _MISFITS as error:
            raise InputError(f"a scalar or a size does not fit its type: {error}") from None
        if enqueue:
            enqueue(stream)


def _is_plain(argument: Argument) -> bool:
    return argument.type != "bf16" and leaves_of(argument.value) == [argument.value]


def _format_of(argument: Argument) -> str:
    return _FORMATS.get(argument.type) or _INTEGER_FORMATS[argument.size]


def _encoded(argument: Argument, operands: Mapping[str, Value]) -> bytes:
    value = evaluate(argument.value, operands)
    try:
        if argument.type == "bf16":
            return np.array(value, dtype_of("bf16")).tobytes()
        return struct.pack(f"<{_format_of(argument)}", value)
    except _MISFITS:
        names = " and ".join(sorted(operands_of(argument.value)))
        raise InputError(f"the value {value!r}, from {names}, does not fit its type") from None
