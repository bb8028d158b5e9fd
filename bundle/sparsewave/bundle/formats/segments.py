"""Segments: the format for computations whose operands have features, such as SpMM.

A *segment* is some of one row's entries. A *group* of lanes walks it a *chunk* of entries at a
time, with its lanes side by side across the features. The segments of one wave make a *slice*,
and their chunks for one step make a *line* of slots, which the wave reads as one stream.

Line s is the first of slice s, so a wave can read it before it has read anything else. The slices'
later lines follow all of those. Slices fill whole blocks.

| Array | One element for each | Holds |
| --- | --- | --- |
| `slot_columns` | slot | The entry's column, or `ABSENT` |
| `slice_starts` | slice, and one more | How many later lines the slices before it have |
| `segment_rows` | segment | Its row, or `ABSENT` |

A map's segments are consecutive entries, so it finds values and entry numbers as CSR holds them:

| `segment_positions` | segment | The CSR position of its first entry |

A reduction's segments take a row's chunks in turn, and it has these and `split_rows` instead:

| `slot_values` | slot | The entry's value or zero, if the computation reads it |
| `slot_entries` | slot | The entry's number, if the computation reads it |
| `segment_spans` | segment | The logarithms of three spans, in the bit fields below |

A row's *span* is the number of its segments in one block: a power of two of neighbours, aligned
to that number. A row that is too long for one block is split into parts of a block each.

The grid repeats for each panel of each head. The index type also holds the number of slots.
"""

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Computation, Kind
from sparsewave.bundle.formats import csr, split_rows
from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.bundle.operand import Operand
from sparsewave.bundle.request import Request

VERSION = 2
OWN_SPAN, LARGEST_IN_SLICE, LARGEST_IN_BLOCK = 0, 4, 8
SPAN_MASK = 0xF
FEW_SEGMENTS = 4
"""In a map, the segments of a row that has more are sorted by column."""


def request(
    computation: Computation, types: csr.MatrixTypes, tiling: Tiling, target: Target, index: str
) -> Request:
    """Returns the request for `computation` over segments.

    `index` is the type of the format's own arrays, which padding can make wider than CSR's.
    """
    storage = [Operand(name, index) for name in ("slot_columns", "slice_starts", "segment_rows")]
    if computation.kind is Kind.MAP:
        storage += [Operand("segment_positions", index), *csr.entry_operands(computation, types)]
    else:
        storage += [Operand("segment_spans", "i16"), *split_rows.operands(computation, index)]
        storage += [Operand("slot_values", types.value)] * computation.uses("value")
        storage += [Operand("slot_entries", index)] * computation.uses("entry")
    settings = tiling.attributes()
    return Request.to_compute(computation, "segments", settings, storage, target, VERSION)
