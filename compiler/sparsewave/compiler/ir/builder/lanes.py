"""What the lanes of a wave do together. Every lane of the wave must reach each of these."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import Carry, Combine, map_values
from sparsewave.compiler.ir.builder.values import Operand, Value, constant, select, vector_of
from sparsewave.compiler.ir.operations import create

UNIFORM = "sparsewave.uniform"
"""On a shuffle by xor k: each aligned group of k lanes holds one value, so any lane of it does."""


@dataclass(frozen=True)
class Wave:
    """A wave, as one of its lanes sees it. Shuffles take any scalar or vector."""

    size: int
    lane: Value

    def shuffle_xor(self, value: Value, mask: int) -> Value:
        return self._shuffle("xor", value, mask)

    def shuffle_up(self, value: Value, distance: int) -> Value:
        """Returns the value of lane `lane - distance`; unspecified where there is no such lane."""
        return self._shuffle("up", value, distance)

    def shuffle_down(self, value: Value, distance: int) -> Value:
        """Returns the value of lane `lane + distance`; unspecified where there is no such lane."""
        return self._shuffle("down", value, distance)

    def broadcast(self, value: Value, lane: Operand) -> Value:
        """Returns the value of `lane`, which each lane may choose for itself."""
        return self._shuffle("idx", value, lane)

    def exchange(self, value: Value, group: int) -> Value:
        """Returns the value of the neighbouring `group` of lanes, which must all hold the same."""
        return self._shuffle("xor", value, group, uniform=True)

    def reduce(self, values: Carry, combine: Combine[Carry], group: int | None = None) -> Carry:
        """Combines each aligned `group` of lanes, or the wave. All of its lanes get the result."""
        for mask in _doublings(group or self.size):
            values = combine(values, map_values(partial(self.exchange, group=mask), values))
        return values

    def scan(self, value: Value, combine: Combine[Value], start: Value | None = None) -> Value:
        """Combines the lanes from `start`, or from the first, up to and including this one."""
        behind = self.lane if start is None else self.lane - start
        for distance in _doublings(self.size):
            combined = combine(self.shuffle_up(value, distance), value)
            value = select(behind >= distance, combined, value)
        return value

    def _shuffle(self, mode: str, value: Value, selector: Operand, uniform: bool = False) -> Value:
        def move(part: Value) -> Value:
            return self._shuffle(mode, part, selector, uniform)

        word = types.integer(32)
        if types.is_vector(value.type):
            return vector_of([move(part) for part in value.elements()])
        if value.type not in (word, types.named("f32")):
            return _by_words(value, move)
        width = constant(self.size, word)
        shuffle = create(
            "gpu.shuffle",
            [value.handle, width.like(selector).to(word).handle, width.handle],
            [value.type, types.integer(1)],
            mode=ir.Attribute.parse(f"#gpu<shuffle_mode {mode}>"),
        )
        if uniform:
            shuffle.attributes[UNIFORM] = ir.UnitAttr.get()
        return Value(shuffle.results[0])


def _by_words(value: Value, move: Callable[[Value], Value]) -> Value:
    """Applies `move`, which takes 32 bits, to a scalar of another width."""
    word, whole = types.integer(32), types.integer(types.bits(value.type))
    is_float = types.is_float(value.type)
    bits = value.bitcast(whole) if is_float else value.to(whole)
    moved = move(bits.to(word, signed=False)).to(whole, signed=False)
    if types.bits(whole) > 32:
        moved |= move((bits >> 32).to(word)).to(whole, signed=False) << 32
    return moved.bitcast(value.type) if is_float else moved.to(value.type)


def _doublings(limit: int) -> Iterator[int]:
    """Yields 1, 2, 4 and so on, below `limit`."""
    return (1 << step for step in range((limit - 1).bit_length()))
