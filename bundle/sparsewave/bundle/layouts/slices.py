"""Slices: a layout for SpMV in which a wave takes a few rows, each spread over 2^n lanes.

A slice is `steps` steps long, and a step holds one slot for each lane. A row with L lanes deals its
entries to them in turn.

slices          For each slice: its first step in `slot_values`, its pattern's first step, and
                the row and the column from which that pattern counts.
shapes          For each slice, the bit fields below.
near_patterns   Patterns whose numbers fit in 16 bits.
far_patterns    The others.
slot_values     A value for each slot, and 0 for an empty one.

A pattern is a step that gives the row which each lane writes, and then a column for each slot.
-1 marks a lane that writes nothing, or an empty slot. Slices with equal patterns share one, which
leaves a regular grid with hardly any indices to read.
"""

from dataclasses import asdict, dataclass

from sparsewave.bundle.chips import Target
from sparsewave.bundle.layouts import products
from sparsewave.bundle.request import Operand, Request

VERSION = 1
HEADER_FIELDS = 4

STEPS_MASK = 0x3FF
LANES_SHIFT, LANES_MASK = 10, 0x7
"""The logarithm of the lanes a row."""
FAR_BIT = 1 << 13

OWN, SHARED = "own", "shared"
"""Whether most slices read a pattern of their own, which is then kept out of the cache."""


@dataclass(frozen=True)
class SliceKernel:
    """The attributes of `sparsewave.sliced_spmv` that a schedule chooses."""

    block_size: int
    batch: int
    """Steps that are loaded before the first is used."""

    def request(self, value: str, index: str, target: Target, x: str, is_compact: bool) -> Request:
        """A compact matrix is one whose slices mostly share their patterns."""
        operands = (
            *products.operands(value, index, x),
            Operand("slices", index),
            Operand("shapes", "i16"),
            Operand("near_patterns", "i16"),
            Operand("far_patterns", index),
        )
        attributes = {**asdict(self), "patterns": SHARED if is_compact else OWN}
        return Request("sliced_spmv", operands, target, attributes, layout_version=VERSION)
