"""Reads the values that `bundle.formats.windows` stores for a reduction's slots."""

from functools import partial

from sparsewave.bundle.formats.windows import TILE, VECTOR
from sparsewave.compiler.codegen.traversals.staged_rows import place, share_vectors
from sparsewave.compiler.codegen.traversals.traversal import Storage
from sparsewave.compiler.ir.builder.control import cond
from sparsewave.compiler.ir.builder.matrices import MatrixLane
from sparsewave.compiler.ir.builder.values import Value, bit_count, placeholder, select, vector_of

_FIRST_OF_EACH_PAIR = 0x5555_5555


def pairs_of(mask: Value) -> Value:
    """Returns a mask with the first bit of each pair of slots that is stored."""
    return (mask | mask >> 1) & _FIRST_OF_EACH_PAIR


class SlotValues:
    """The values of the *lines*, each of which is one row of a tile. Padding reads as zero."""

    def __init__(self, storage: Storage, lane: MatrixLane) -> None:
        self._values, self._starts = storage["slot_values"], storage.get("line_starts")
        self._lane = lane

    def start(self, line: Value) -> Value | None:
        """Loads what `share` must know of a line of packed values."""
        return self._starts[line] if self._starts else None

    def share(self, line: Value, mask: Value, start: Value | None) -> list[Value]:
        """Loads the lane's share of a line, in vectors."""
        unit, first = self._lane.unit, self._lane.part * VECTOR
        if start is None:
            return share_vectors(self._values, unit, line * TILE + first, 0, TILE)
        vectors = []
        for number in range(0, TILE // unit.parts, VECTOR):
            slot = (first + place(unit, number)).to(mask.type)
            pair, own = pair_at(start, mask, slot), mask >> slot
            for at in range(0, VECTOR, 2):
                is_stored = own & 3 << at != 0
                vectors.append(self._pair(pair, is_stored))
                pair = select(is_stored, pair + 1, pair)
        return vectors

    def entry(self, line: Value, mask: Value, slot: Value) -> Value:
        """Loads the value of one slot that has an entry."""
        if (start := self.start(line)) is None:
            return self._values[line * TILE + slot]
        pair = pair_at(start, mask, (slot - slot % 2).to(mask.type))
        return self._values[pair.to_index() * 2 + slot % 2]

    def _pair(self, pair: Value, is_stored: Value) -> Value:
        zeros = vector_of([placeholder(self._values.element)] * 2)
        return cond(is_stored, partial(self._values.load, pair.to_index() * 2, width=2), zeros)


def pair_at(start: Value, mask: Value, slot: Value) -> Value:
    """Returns the number of the first stored pair from an even `slot` on."""
    return start + bit_count(pairs_of(mask) & (mask.like(1) << slot) - 1)
