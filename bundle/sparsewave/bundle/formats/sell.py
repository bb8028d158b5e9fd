"""SELL (sliced ELLPACK): a format for scalar reductions, such as SpMV.

A wave takes a *slice* of a few rows, each spread over 2^n lanes. A slice is `steps` steps long,
and a step holds one slot for each lane. A row with L lanes deals its entries to them in turn.

slices          For each slice: its first step in `slot_values`, its pattern's first step, and
                the row and the column from which that pattern counts.
shapes          For each slice, the bit fields below.
near_patterns   The patterns whose numbers fit in 16 bits.
far_patterns    The other patterns.
slot_values     A value for each slot, and 0 for an empty one, if the computation reads values.

A *pattern* is a step that gives the row which each lane writes, and then a column for each slot.
`ABSENT` marks a lane that writes nothing, or an empty slot. Slices with equal patterns share one,
which leaves a regular grid with hardly any indices to read. `split_rows` has the long rows.
"""

from dataclasses import asdict, dataclass

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Computation
from sparsewave.bundle.formats import split_rows
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.bundle.operand import Operand
from sparsewave.bundle.request import Request

VERSION = 2
HEADER_FIELDS = 4

STEPS_MASK = 0x3FF
LANES_SHIFT, LANES_MASK = 10, 0x7
"""The field that holds the logarithm of the lanes of each row."""
FAR_BIT = 1 << 13

HASH_LIMIT = 1 << 30
"""Equal patterns are found by sorting hashes that are below this."""


@dataclass(frozen=True)
class SellKernel:
    """The settings of the `sell` traversal that a schedule chooses."""

    block_size: int
    batch: int
    """The steps that are loaded before the first is used."""

    def request(
        self, computation: Computation, types: MatrixTypes, target: Target, is_compact: bool
    ) -> Request:
        """Returns the request for `computation`.

        If `is_compact`, most slices share their patterns.
        """
        storage = (
            *[Operand("slot_values", types.value)] * computation.uses("value"),
            *split_rows.operands(computation, types.index),
            Operand("slices", types.index),
            Operand("shapes", "i16"),
            Operand("near_patterns", "i16"),
            Operand("far_patterns", types.index),
        )
        config = {**asdict(self), "shares_patterns": is_compact}
        return Request.to_compute(computation, "sell", config, storage, target, VERSION)
