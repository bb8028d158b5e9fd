"""Waves that wait for each other's results inside one kernel, and yet cannot deadlock.

Work is numbered so that an item reads only earlier ones. A wave draws the next number once it runs,
whichever block it is. So the earliest unfinished item is always with a running wave, and is ready.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce

from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.numbers import Complex, Numbers
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array, Place
from sparsewave.compiler.ir.builder.control import cond, flatten, unflatten, when, while_loop
from sparsewave.compiler.ir.builder.launch import Thread, launch
from sparsewave.compiler.ir.builder.values import Value, constant, minimum, select

_BLANK = -1
"""All bits set: no count, and one of a float's many NaNs."""


@dataclass(frozen=True)
class Futures:
    """An array whose elements are blank until they are published, once each.

    An element is its own flag, so a reader needs one load and no fence.
    """

    array: Array

    def blank(self) -> Value:
        return constant(_BLANK, self._word).bitcast(self.array.element)

    def is_blank(self, value: Value) -> Value:
        return value.bitcast(self._word) == _BLANK

    def publish(self, place: Place, value: Value) -> None:
        """Stores a result. The NaN that looks blank becomes another NaN."""
        bits = value.bitcast(self._word)
        self.array.relaxed_store(place, select(bits != _BLANK, bits, -2).bitcast(value.type))

    def poll(self, place: Place) -> Value:
        return self.array.relaxed_load(place)

    def wait(self, place: Place) -> Value:
        """Returns a result once it is there. No lane of this wave may be about to publish it."""
        return self.wait_all([place], [constant(1, types.integer(1))])[0]

    def wait_all(self, places: Sequence[Place], are_wanted: Sequence[Value]) -> list[Value]:
        """Waits for several results at once. Those that are not wanted are zero."""

        def is_incomplete(values: list[Value]) -> Value:
            return reduce(operator.or_, map(self.is_blank, values))

        @while_loop(is_incomplete, initial=[select(each, self.blank(), 0) for each in are_wanted])
        def results(values: list[Value]) -> list[Value]:
            pairs = zip(places, values, strict=True)
            return [cond(self.is_blank(old), partial(self.poll, at), old) for at, old in pairs]

        return results

    @property
    def _word(self) -> ir.Type:
        return types.integer(types.bits(self.array.element))


class NumberFutures:
    """Real or complex numbers, each of whose parts is a future."""

    def __init__(self, numbers: Numbers) -> None:
        self._numbers, self.parts = numbers, Futures(Array(numbers.handle))

    def publish(self, at: Value, number: Complex) -> None:
        for place, part in zip(self._numbers.places(at), flatten(number), strict=True):
            self.parts.publish(place, part)

    def wait(self, at: Value) -> Complex:
        return self.wait_all([at], [constant(1, types.integer(1))])[0]

    def wait_all(self, places: Sequence[Value], are_wanted: Sequence[Value]) -> list[Complex]:
        pairs = zip(places, are_wanted, strict=True)
        parts = [(part, is_wanted) for at, is_wanted in pairs for part in self._numbers.places(at)]
        model = [self._numbers.zero()] * len(places)
        return unflatten(model, self.parts.wait_all(*zip(*parts, strict=True)))


def in_order(
    grid: Grid,
    results: Futures,
    counter: Array,
    items: Value,
    waves: Value,
    work: Callable[[Thread, Value], None],
) -> None:
    """Blanks the results, and launches `waves` blocks of one wave to do each item's `work`."""
    elements = results.array.flattened()
    with grid.helper("blank").threads(elements.size()) as at:
        elements[at] = results.blank()
        with when(at == 0):
            counter[0] = 0

    with launch(minimum(items, waves), grid.wave_size, grid.wave_size, grid.name) as thread:
        one, wave = constant(1, counter.element), thread.wave

        @while_loop(lambda item: item < items, initial=constant(0))
        def _last(_: Value) -> Value:
            drawn = cond(wave.lane == 0, lambda: counter.relaxed_update("addi", 0, one), one)
            item = wave.broadcast(drawn, 0).to_index()
            with when(item < items):
                work(thread, item)
            # Without it, LLVM may let the other lanes go round the loop before lane 0 has drawn.
            thread.barrier()
            return item
