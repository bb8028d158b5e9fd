"""Writes a kernel's arguments, with as little as possible left to each call."""

import struct
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any, NamedTuple

from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formulas import Formula, compiled, leaves_of, operands_of
from sparsewave.bundle.kernel import Argument, Kernel
from sparsewave.runtime.devices import ArgumentBuffer, Device
from sparsewave.runtime.devices.device import Enqueue, Launch

Operands = Mapping[str, Any]
"""A `DeviceArray` or a number for each name."""

MISFITS = (struct.error, OverflowError, TypeError)
"""What writing an argument raises if a value does not fit its type."""

_FORMATS = {"ptr": "Q", "f16": "e", "f32": "f", "f64": "d"}
_INTEGER_FORMATS = {1: "b", 2: "h", 4: "i", 8: "q"}
_GRIDS_KEPT = 1024


class BoundKernel(NamedTuple):
    """`write(*pick(contents + constants))` writes all of the arguments for `enqueue`."""

    write: Callable[..., None]
    pick: Callable[[list[Any]], tuple[Any, ...]]
    constants: list[bytes]
    enqueue: Enqueue | None


class KernelArguments:
    """One kernel, loaded, with its argument buffer. It is not for two threads at once."""

    def __init__(self, device: Device, kernel: Kernel) -> None:
        self._kernel, self._device, self._function = kernel, device, device.load_kernel(kernel)
        self._buffer = ArgumentBuffer(kernel.kernarg_size, [a.offset for a in kernel.arguments])
        self._evaluate = compiled([*(a.value for a in kernel.arguments), kernel.blocks])
        self._launch_of = lru_cache(_GRIDS_KEPT)(self._prepare)
        layout, end = "", 0
        for argument in kernel.arguments:
            layout += f"{argument.offset - end}x{_format_of(argument)}"
            end = argument.offset + argument.size
        self._layout = struct.Struct(f"<{layout}{kernel.kernarg_size - end}x")
        self._write = partial(self._layout.pack_into, self._buffer.data, 0)

    def write(self, operands: Operands) -> Enqueue | None:
        """Writes the arguments, and returns the launch unless the grid is empty."""
        values = self._evaluate(operands)
        blocks = values.pop()
        try:
            self._write(*values)
        except MISFITS:
            raise self._misfit(values) from None
        return self._launch_of(blocks)

    def bind(
        self, operands: Operands, free: Mapping[Formula, int], count: int
    ) -> BoundKernel | None:
        """Works out all but the `free` addresses and scalars, which `count` contents will give.

        `free` has the place of each among those. Returns None if the grid or an argument is
        computed from one of them, since a bound kernel only copies.
        """
        arguments, (*values, blocks) = self._kernel.arguments, self._evaluate(operands)
        computed = [self._kernel.blocks, *(a.value for a in arguments if a.value not in free)]
        if any(leaf in free for formula in computed for leaf in leaves_of(formula)):
            return None
        image, layout, end = self._layout.pack(*values), "<", 0
        picks: list[int] = []
        constants: list[bytes] = []
        for argument in (a for a in arguments if a.value in free):
            if argument.offset > end:
                layout += f"{argument.offset - end}s"
                picks.append(count + len(constants))
                constants.append(image[end : argument.offset])
            layout, end = layout + _format_of(argument), argument.offset + argument.size
            picks.append(free[argument.value])
        # The last pick is spare, so that there are always enough for `itemgetter` to give a tuple.
        write = partial(
            struct.Struct(f"{layout}{len(image) - end}s0s").pack_into, self._buffer.data, 0
        )
        pick = itemgetter(*picks, -1, -1)
        return BoundKernel(write, pick, [*constants, image[end:]], self._launch_of(blocks))

    def _prepare(self, blocks: int) -> Enqueue | None:
        block = self._kernel.block_size, 1, 1
        launch = Launch(self._function, (blocks, 1, 1), block, self._buffer)
        return self._device.prepare(launch) if blocks else None

    def _misfit(self, values: list[Any]) -> InputError:
        for argument, value in zip(self._kernel.arguments, values, strict=True):
            try:
                struct.pack(f"<{_format_of(argument)}", value)
            except MISFITS:
                break
        names = " and ".join(sorted(operands_of(argument.value)))
        return InputError(
            f"the value {value!r}, from {names}, does not fit its type, {argument.type}"
        )


def _format_of(argument: Argument) -> str:
    return _FORMATS.get(argument.type) or _INTEGER_FORMATS[argument.size]
