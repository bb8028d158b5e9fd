"""What a traced function reads: the call's operands, and the values that it captures."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsewave.bundle.computation import Expression
from sparsewave.bundle.computation.expression import COLUMN, ENTRY, ROW, cast, constant, load
from sparsewave.bundle.elements import dtype_of
from sparsewave.runtime.tracing import axes
from sparsewave.runtime.tracing.errors import TraceError
from sparsewave.runtime.tracing.promotion import ELEMENTS, Type, type_of_number
from sparsewave.runtime.tracing.traced import Traced, is_compiled_in

COORDINATES = (ROW, COLUMN, ENTRY)
"""These may index an operand. They range over a matrix's rows, columns and entries."""

View = Callable[[str, Any], Any]
"""Returns a captured array as something that has a `shape` and a NumPy `dtype`."""

_ELEMENTS = {dtype_of(element): element for element in ELEMENTS}
_STALE = "this traced value was kept from another call, where it belongs"


class Inputs:
    """The inputs of one trace. An expression names each by its place in `values`."""

    def __init__(self, sizes: Sequence[int], view: View | None) -> None:
        """`sizes` has the extent of each of `COORDINATES`."""
        self.sizes, self._view = sizes, view
        self.values: list[Any] = []
        self.names: list[str] = []
        self.arrays: dict[int, TracedArray] = {}

    def skip(self) -> None:
        """Keeps the place of an operand that is None."""
        self.values.append(None)
        self.names.append("None")

    def add(self, name: str, value: Any) -> Traced:
        """Returns what stands for an array, or for a number that is passed to each launch."""
        place = len(self.values)
        self.values.append(value.item() if isinstance(value, np.generic) else value)
        self.names.append(name)
        if not hasattr(value, "dtype"):
            type = type_of_number(value)
        elif value.dtype in _ELEMENTS:
            type = Type(_ELEMENTS[value.dtype])
        else:
            raise TraceError(
                f"{name} holds {value.dtype}; convert it to floats, int32, int64 or bool"
            )
        if isinstance(value, int | float | np.generic):
            return Traced(
                Expression("scalar", type.arithmetic, detail=str(place)), (), type, self.lift
            )
        return self.arrays.setdefault(place, TracedArray(self, place, type))

    def lift(self, value: Any) -> Traced:
        if isinstance(value, Traced):
            if value.lift != self.lift:
                raise TraceError(_STALE)
            return value
        if isinstance(value, np.generic):
            return self.add(str(value), value)
        if not isinstance(value, int | float):
            if not hasattr(value, "__dlpack__") and not isinstance(value, list | tuple):
                raise TraceError(f"a number or an array is needed, not {value!r}")
            return self.capture("a captured array", value)
        if not is_compiled_in(value):
            return self.add(repr(value), value)
        type = type_of_number(value)
        return Traced(constant(value, type.element), (), type, self.lift)

    def capture(self, name: str, array: Any) -> Traced:
        if self._view is None:
            raise TraceError(_STALE)
        return self.add(name, self._view(name, array))

    def release(self) -> None:
        """Lets go of the call, since traced values form a cycle that would hold device memory."""
        self.values.clear()
        self._view = None


class TracedArray(Traced):
    """An operand. It notes how its first axis is used, so that later calls can be checked."""

    def __init__(self, inputs: Inputs, place: int, type: Type) -> None:
        self.name, self._place = inputs.names[place], place
        shape = tuple(inputs.values[place].shape)
        super().__init__(self._element(type, axes.trailing(len(shape))), shape, type, inputs.lift)
        self.coordinates: set[int] = set()
        """The places in `COORDINATES` of what indexes it."""
        self.is_whole = False
        """Whether the trace depends on the extent of its first axis."""

    @property
    def expression(self) -> Expression:
        self.is_whole = True
        return self._expression

    @property
    def shape(self) -> axes.Shape:
        self.is_whole = True
        return self._shape

    @property
    def row_shape(self) -> axes.Shape:
        return self._shape[1:]

    def __getitem__(self, index: Any) -> Traced:
        first, *rest = index if isinstance(index, tuple) and index else [index]
        is_coordinate = isinstance(first, Traced) and first.expression.operator == "cast"
        if not is_coordinate or (coordinate := first.expression.operands[0]) not in COORDINATES:
            return super().__getitem__(index)
        if not self._shape:
            raise TraceError(f"{self.name} has no dimensions, so it takes no index")
        self.coordinates.add(COORDINATES.index(coordinate))
        element = self._element(self.type, [coordinate, *axes.trailing(self.ndim - 1)])
        return Traced(element, self.row_shape, self.type, self.lift)[*rest]

    def _element(self, type: Type, indices: list[Expression]) -> Expression:
        """A kernel takes an array of no dimensions as a vector of one element."""
        return cast(load(str(self._place), type.element, indices or [axes.FIRST]), type.arithmetic)
