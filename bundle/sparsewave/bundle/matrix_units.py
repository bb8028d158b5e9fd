"""The matrix units, and how each deals a product of 16 x 16 matrices out to a wave's lanes.

Every unit computes `result[i, j] += sum over k of left[i, k] * right[j, k]`, from 16-bit floats,
in f32. A wave is a grid of *lines* and *parts*. The lanes of a line share a row of `left` and of
the result, and each holds the *run* of adjacent elements that its part numbers. A unit with 8 lines
gives each line the row 8 further on too. So a result can serve as the next product's `left`.

The instructions' own layouts differ from this in two ways that change no result. They may order k
otherwise, but alike in both operands. They may order the result's columns otherwise, which
`right_rows` undoes.
"""

from dataclasses import dataclass

SIDE = 16
ELEMENTS = ("f16", "bf16")


@dataclass(frozen=True)
class MatrixUnit:
    name: str
    parts: int
    part_stride: int
    """The distance between neighbouring lanes of a line."""
    right_rows: tuple[tuple[int, ...], ...]
    """For each row that a lane holds of `right`, which one that is in each line."""
    holds_whole_rows: bool = False
    """Whether a lane gives the instruction all parts of its operands' rows, not just its own."""

    @property
    def lines(self) -> int:
        return len(self.right_rows[0])

    @property
    def wave_size(self) -> int:
        return self.lines * self.parts

    @property
    def rows(self) -> int:
        """Returns how many rows of each matrix a lane has a share of."""
        return len(self.right_rows)

    @property
    def run(self) -> int:
        return SIDE // self.parts

    @property
    def operand_run(self) -> int:
        return SIDE if self.holds_whole_rows else self.run


_IN_ORDER = (tuple(range(SIDE)),)

MFMA = MatrixUnit("mfma", parts=4, part_stride=16, right_rows=_IN_ORDER)
WMMA_RDNA_3 = MatrixUnit(
    "wmma-rdna3",
    parts=2,
    part_stride=16,
    # The instruction leaves the even lines' results in part 0, and the odd lines' in part 1.
    right_rows=(tuple(line % 2 * 8 + line // 2 for line in range(SIDE)),),
    holds_whole_rows=True,
)
WMMA_RDNA_4 = MatrixUnit("wmma-rdna4", parts=2, part_stride=16, right_rows=_IN_ORDER)
MMA_SYNC = MatrixUnit(
    "mma-sync",
    parts=4,
    part_stride=1,
    # Each of two instructions leaves the results of lines 2 p and 2 p + 1 in part p.
    right_rows=tuple(
        tuple(line // 2 * 4 + half * 2 + line % 2 for line in range(8)) for half in range(2)
    ),
)

MATRIX_UNITS = {unit.name: unit for unit in (MFMA, WMMA_RDNA_3, WMMA_RDNA_4, MMA_SYNC)}
