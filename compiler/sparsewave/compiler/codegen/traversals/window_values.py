"""Reads the values that `bundle.formats.windows` stores for a reduction's slots."""

import itertools

from sparsewave.bundle.formats.windows import TILE, VECTOR
from sparsewave.compiler.codegen.evaluation.panels import Fragment
from sparsewave.compiler.codegen.traversals.staged_rows import place, scalars_of, share_vectors
from sparsewave.compiler.codegen.traversals.traversal import Storage
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import select_all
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

    def prefetch(self, start: Value, lines: int) -> None:
        """Prefetches packed values about so many lines on, which it takes to be half full."""
        self._values.prefetch(start.to_index() * 2 + lines * TILE // 2)

    def share(self, line: Value, mask: Value, start: Value | None) -> list[Value]:
        """Loads the lane's share of a line. Packed values are loaded as if the line were full."""
        unit, first = self._lane.unit, self._lane.part * VECTOR
        if start is None:
            return share_vectors(self._values, unit, line * TILE + first, 0, TILE)
        firsts = (pair_at(start, mask, slot).to_index() * 2 for slot in self._first_slots(mask))
        return [
            self._values.load(first + at, width=2) for first in firsts for at in range(0, VECTOR, 2)
        ]

    def unpacked(self, share: list[Value], mask: Value) -> Fragment:
        """Returns a value for each of the lane's slots, from what `share` has loaded."""
        if self._starts is None:
            return scalars_of(share)
        loaded, pairs = iter(share), []
        for slot in self._first_slots(mask):
            pairs += _spread_out(list(itertools.islice(loaded, VECTOR // 2)), mask >> slot)
        return scalars_of(pairs)

    def entry(self, line: Value, mask: Value, slot: Value) -> Value:
        """Loads the value of one slot that has an entry."""
        if (start := self.start(line)) is None:
            return self._values[line * TILE + slot]
        pair = pair_at(start, mask, (slot - slot % 2).to(mask.type))
        return self._values[pair.to_index() * 2 + slot % 2]

    def _first_slots(self, mask: Value) -> list[Value]:
        """Returns where in a line each of the lane's vectors starts."""
        unit, first = self._lane.unit, self._lane.part * VECTOR
        numbers = range(0, TILE // unit.parts, VECTOR)
        return [(first + place(unit, number)).to(mask.type) for number in numbers]


def _spread_out(stored: list[Value], mask: Value) -> list[Value]:
    """Puts zeros between consecutive stored pairs, wherever `mask` has no entry in a pair."""
    zeros = vector_of([placeholder(types.element(stored[0].type))] * 2)
    pairs: list[Value] = []
    while stored:
        is_stored = mask & 3 << 2 * len(pairs) != 0
        pairs.append(select(is_stored, stored[0], zeros))
        stored = select_all(is_stored, stored[1:], stored[:-1])
    return pairs


def pair_at(start: Value, mask: Value, slot: Value) -> Value:
    """Returns the number of the first stored pair from an even `slot` on."""
    return start + bit_count(pairs_of(mask) & (mask.like(1) << slot) - 1)
