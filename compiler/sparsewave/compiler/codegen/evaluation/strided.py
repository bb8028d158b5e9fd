"""Dense operands whose strides are known only at launch."""

import copy
import itertools
import operator
from collections.abc import Sequence
from functools import reduce

from sparsewave.compiler.codegen.evaluation.panels import DenseOperand, Panel
from sparsewave.compiler.codegen.primitives.ranges import divide
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import Condition, both, cond
from sparsewave.compiler.ir.builder.values import Value, placeholder
from sparsewave.compiler.ir.operations import known_integer


def dense_operand(array: Array, is_tuned: bool) -> DenseOperand:
    """Returns the wrapper that suits the array's layout."""
    if array.unmerged() is not array or (is_tuned and array.has_dynamic_strides_but_one()):
        return StridedOperand(array, is_tuned)
    return DenseOperand(array, is_tuned)


class StridedOperand(DenseOperand):
    """An operand whose first stride, and whose extent on axis 1, fit 32 bits.

    Its axis 1 may be merged from several, each with a stride of its own. That is how the heads of
    a batch are found, and how heads share their keys: through a stride of 0.
    """

    def __init__(self, array: Array, is_tuned: bool) -> None:
        super().__init__(array, is_tuned)
        source, rank = array.unmerged(), array.handle.type.rank
        self._array, strides = source.spanned(), source.strides()
        end = 2 + len(strides) - rank
        self._first, self._middle, self._later = strides[0], strides[1:end], strides[end:]
        self._extents = [source.size(axis) for axis in range(2, end)]
        self.has_adjacent_features = known_integer(strides[-1].handle) == 1
        self._head: tuple[Value, Value] | None = None

    def at_head(self, head: Value) -> DenseOperand:
        if not self._extents:
            return self
        known = copy.copy(self)
        known._head = head, self._start_of(head)
        return known

    def load_panel(self, outer: Sequence[Value], panel: Panel, guard: Condition) -> list[Value]:
        """Elements that are not adjacent stay scalars, since packing them would wait for them."""
        if self.has_adjacent_features or (self._extents and not self._later):
            return super().load_panel(outer, panel, guard)
        size, step = panel.tiling.vector, [*self._middle, *self._later][-1]

        def scalars(index: Value, offset: int, exists: Condition) -> list[Value]:
            [start] = self._place([*outer, index], offset)
            # From multiples of the step, LLVM would keep an offset for each in registers.
            places = list(itertools.accumulate([step] * (size - 1), operator.add, initial=start))
            zeros = [placeholder(self._array.element)] * size
            return cond(both(guard, exists), lambda: list(map(self._array.load, places)), zeros)

        accesses = panel.accesses(self.width, is_load=True)
        return [scalar for access in accesses for scalar in scalars(*access)]

    def _place(self, indices: Sequence[Value], offset: int) -> tuple[Value, ...]:
        if offset and not self.has_adjacent_features:
            indices, offset = [*indices[:-1], indices[-1] + offset], 0
        first, second, *later = indices
        start = self._head[1] if self._head and self._head[0] is second else self._start_of(second)
        within = reduce(operator.add, map(operator.mul, later, self._later), start)
        place = first * self._first.to(types.integer(32)).to_index() + within
        return (place + offset if offset else place,)

    def _start_of(self, number: Value) -> Value:
        """Returns how many elements on that index of axis 1 starts."""
        parts, word = [], types.integer(32)
        for extent, stride in zip(self._extents[::-1], self._middle[::-1], strict=False):
            number, inner = divide(number.to(word), extent.to(word))
            parts.append(inner.to_index() * stride)
        return reduce(operator.add, parts, number.to_index() * self._middle[0])
