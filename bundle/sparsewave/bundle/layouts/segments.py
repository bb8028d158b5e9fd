"""Segments: the layout of the tuned SpMM, SDDMM and attention.

A *segment* is some of one row's entries. A *group* of lanes walks it a *chunk* of entries at a
time, with its lanes side by side across the dense columns. The segments of one wave make a *slice*,
and their chunks for one step make a *line* of slots, which the wave reads as one stream.

Line s is the first of slice s, so a wave can read it before it has read anything else. The slices'
later lines follow all of those. Slices fill whole blocks.

| Array | One element for each | Holds |
| --- | --- | --- |
| `slot_columns` | slot | The entry's column, or `ABSENT` |
| `slot_values` | slot | The entry's value, or zero |
| `slice_starts` | slice, and one more | How many later lines the slices before it have |
| `segment_rows` | segment | Its row, or `ABSENT` |
| `segment_positions` | segment | Where in CSR its entries start, if they are consecutive |
| `segment_teams` | segment | The logarithms of three teams' sizes, in the bit fields below |
| `pieces` | piece, twice | Its row's first piece, and how many that row has |

Where a row is summed up, its segments in one block are a *team*: a power of two of neighbours,
aligned to that size. A row that is too long for a block is cut into *pieces* of a block each. Those
blocks come first, and meet in the workspace arrays `partials` and `tickets`.

Dense rows that are wider than a group are cut into *panels*. The grid repeats for each panel.
The index type also holds the number of slots, and the length of a dense row.
"""

from dataclasses import asdict, dataclass

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import accumulator_of
from sparsewave.bundle.request import Operand, Request, scalar

VERSION = 1
ABSENT = -1
OWN_TEAM, LARGEST_IN_SLICE, LARGEST_IN_BLOCK = 0, 4, 8
TEAM_MASK = 0xF
SHUFFLE_REACH = 32
"""The lanes between which every chip exchanges values without going through workgroup memory."""
WIDEST_ACCESS = 16
"""The bytes that a lane can load at once."""
SOFTMAX_WORDS = 2
"""What attention's partial results hold besides the sums: the largest score, and the weight."""


@dataclass(frozen=True)
class Tiling:
    """How a kernel spreads its lanes. These are attributes of the operation, and powers of two."""

    lanes: int
    """In a group."""
    vector: int
    """Adjacent dense elements in one access. It divides the width, and its bytes the address."""
    vectors: int
    """Accesses that a lane makes to each dense row."""
    chunk: int
    """Entries whose dense rows are in flight together."""
    block_size: int
    deep: bool = False
    """Whether SDDMM's or attention's rows may be longer than a panel, which costs registers."""

    @property
    def panel(self) -> int:
        """The dense columns that a group covers."""
        return self.lanes * self.vector * self.vectors

    @property
    def groups_per_block(self) -> int:
        return self.block_size // self.lanes

    def panels_across(self, width: int) -> int:
        return -(-width // self.panel)


def spmm_request(value: str, index: str, tiling: Tiling, target: Target) -> Request:
    """`c = alpha * A @ b + beta * c`."""
    operands = (
        *walk(index),
        *teamwork(value, index),
        Operand("slot_values", value),
        Operand("b", value, (None, None)),
        *scaled(Operand("c", value, (None, None))),
    )
    return request("segmented_spmm", operands, tiling, target)


def sddmm_request(value: str, index: str, tiling: Tiling, target: Target) -> Request:
    """`out = alpha * values * (lhs @ rhs.T at A's entries) + beta * out`, in CSR's order."""
    operands = (
        *walk(index),
        Operand("segment_positions", index),
        Operand("values", value),
        *(Operand(name, value, (None, None)) for name in ("lhs", "rhs")),
        *scaled(Operand("out", value)),
    )
    return request("segmented_sddmm", operands, tiling, target)


def attention_request(value: str, index: str, tiling: Tiling, target: Target) -> Request:
    """`output = alpha * attention + beta * output`, on arrays of rows x heads x columns."""
    query, key, attended, output = (
        Operand(name, value, (None, None, None)) for name in ("query", "key", "value", "output")
    )
    scale = scalar("scale", accumulator_of(value))
    operands = (*walk(index), *teamwork(value, index), query, key, attended, scale)
    return request("segmented_attention", (*operands, *scaled(output)), tiling, target)


def walk(index: str) -> list[Operand]:
    return [Operand(name, index) for name in ("slot_columns", "slice_starts", "segment_rows")]


def teamwork(value: str, index: str) -> list[Operand]:
    return [
        Operand("segment_teams", "i16"),
        Operand("pieces", index),
        Operand("partials", accumulator_of(value)),
        Operand("tickets", "i32"),
    ]


def scaled(output: Operand) -> list[Operand]:
    return [*(scalar(name, accumulator_of(output.element)) for name in ("alpha", "beta")), output]


def request(name: str, operands: tuple[Operand, ...], tiling: Tiling, target: Target) -> Request:
    return Request(name, operands, target, asdict(tiling), layout_version=VERSION)
