"""A lane's fragment of a dense axis, and its accesses to dense operands."""

import itertools
import operator
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import Condition, both, cond, when
from sparsewave.compiler.ir.builder.values import Value, constant, minimum, placeholder, vector_of

Fragment = list[Value]
"""A lane's scalars of one value: one for each of its elements of a panel, or one for all."""


def zipped(*fragments: Sequence[Value]) -> Iterator[tuple[Value, ...]]:
    """Zips fragments, and repeats the scalar of each that has only one."""
    length = max(map(len, fragments), default=1)
    return (tuple(each[at % len(each)] for each in fragments) for at in range(length))


class Access(NamedTuple):
    """One vector of a panel, which starts at `base + offset`."""

    base: Value
    offset: int
    exists: Condition


@dataclass(frozen=True, eq=False)
class Panel:
    """The stretch of an axis that a lane group covers at once, as one of its lanes sees it.

    Neighbouring lanes take neighbouring vectors, so that the group's accesses are contiguous.
    """

    tiling: Tiling
    first: Value
    """The index of this lane's first element."""
    extent: Value
    """The length of the whole axis."""
    clamps: bool = False
    """Whether a load past the end reads the last vector again, which needs no branch."""
    is_whole: bool = False
    """Whether all of it is known to be on the axis."""

    def accesses(self, extent: Value, is_load: bool) -> list[Access]:
        """Returns this lane's vectors in an array whose last axis has that extent."""
        tiling, extent, first = self.tiling, extent.to(self.first.type), self.first.to_index()
        offsets = range(0, tiling.panel, tiling.lanes * tiling.vector)
        if self.is_whole or (self.clamps and tiling.panel == 1):  # Neither can stick out.
            return [Access(first, at, None) for at in offsets]
        if self.clamps and is_load:
            last = extent - tiling.vector
            return [Access(minimum(self.first + at, last).to_index(), 0, None) for at in offsets]
        left = extent - self.first
        return [Access(first, at, left > at) for at in offsets]

    def indices(self) -> Fragment:
        accesses, vector = self.accesses(self.extent, is_load=True), self.tiling.vector
        return [index + (offset + at) for index, offset, _ in accesses for at in range(vector)]

    def masks(self) -> list[Condition]:
        """Returns, for each of `indices`, whether it is on the axis."""
        accesses = self.accesses(self.extent, is_load=True)
        return [access.exists for access in accesses for _ in range(self.tiling.vector)]


class DenseOperand:
    """A memref that a kernel loads from or stores to. Make it on the host side of the launch."""

    def __init__(self, array: Array, is_tuned: bool) -> None:
        """Wraps `array`. If `is_tuned`, its rows may have at most `WIDEST_ROW` elements."""
        rank = array.handle.type.rank
        inner = [array.size(axis) for axis in range(1, rank)]
        self.width = inner[-1] if inner else array.size() if rank else constant(1)
        self._is_tuned, self.has_adjacent_features = is_tuned, array.has_identity_layout()
        self._array, self._strides = array, []
        has_dynamic_strides = any(map(array.handle.type.is_dynamic_dim, range(1, rank)))
        if is_tuned and has_dynamic_strides and array.has_identity_layout():
            self._array = array.flattened()
            self._strides = list(itertools.accumulate(inner[::-1], operator.mul))[::-1]

    def at_head(self, head: Value) -> "DenseOperand":
        """Returns the operand for a lane, with whatever depends on only its head worked out."""
        return self

    def load(self, indices: Sequence[Value], guard: Condition) -> Value:
        """Returns one element, or zero where `guard` does not hold."""
        return self._guarded(guard, indices, 0, 1)

    def load_panel(self, outer: Sequence[Value], panel: Panel, guard: Condition) -> list[Value]:
        """Returns the lane's vectors on the last axis. What does not exist is zeros, and unread."""
        return [
            self._guarded(both(guard, exists), [*outer, index], offset, panel.tiling.vector)
            for index, offset, exists in panel.accesses(self.width, is_load=True)
        ]

    def store(self, indices: Sequence[Value], scalar: Value) -> None:
        self._array[self._place(indices, 0)] = scalar

    def store_panel(self, outer: Sequence[Value], panel: Panel, fragment: Fragment) -> None:
        scalars, size = itertools.cycle(fragment), panel.tiling.vector
        width = size if self.has_adjacent_features else 1
        for index, offset, exists in panel.accesses(self.width, is_load=False):
            with when(exists):
                for at in range(offset, offset + size, width):
                    vector = vector_of([next(scalars) for _ in range(width)])
                    place, stored = self._place([*outer, index], at), vector.to(self._array.element)
                    self._array.store(place, stored, streaming=self._is_tuned)

    def _guarded(self, guard: Condition, indices: Sequence[Value], at: int, width: int) -> Value:
        """The addresses are worked out ahead of the branch, where loads can share their parts."""
        steps = range(1 if self.has_adjacent_features else width)
        places = [self._place(indices, at + step) for step in steps]

        def load() -> Value:
            if self.has_adjacent_features:
                return self._array.load(places[0], width=width)
            return vector_of([self._array[place] for place in places])

        if guard is None:
            return load()
        return cond(guard, load, vector_of([placeholder(self._array.element)] * width))

    def _place(self, indices: Sequence[Value], offset: int) -> tuple[Value, ...]:
        """Returns the indices for an access. `offset` is added last, to become an immediate."""
        if self._strides:
            # With 32-bit strides, a row's address takes one widening multiply.
            strides = (stride.to(types.integer(32)).to_index() for stride in self._strides)
            outermost, *inner = map(operator.mul, indices, strides)
            indices = [outermost + reduce(operator.add, inner, indices[-1])]
        return (*indices[:-1], indices[-1] + offset) if offset else tuple(indices)
