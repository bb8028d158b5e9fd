"""Chooses how segments are cut and walked, from the structure and the chip table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.layouts.segments import WIDEST_ACCESS, Tiling
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning.plan import Types
from sparsewave.runtime.planning.segments import Cut


@dataclass(frozen=True)
class Schedule:
    tiling: Tiling
    cut: Cut
    reasons: tuple[str, ...] = ()


class _Shape(NamedTuple):
    lanes: int
    vectors: int
    chunk: int
    waves: int = 4
    """In a block."""


class _Rules(NamedTuple):
    """What an operation runs best with. Shapes go from narrow to wide."""

    vector_shapes: tuple[_Shape, ...]
    scalar_shapes: tuple[_Shape, ...]
    """For rows that 16-byte loads cannot read."""
    lanes_per_unit: int
    """The lanes for each compute unit beyond which shorter segments stop paying."""
    shortest: int
    """Segments are not cut below this many entries."""


_RULES = {
    "spmm": _Rules(
        (_Shape(2, 1, 4, waves=8), _Shape(4, 1, 4), _Shape(8, 1, 4), _Shape(8, 2, 4)),
        (_Shape(4, 1, 4), _Shape(16, 2, 4)),
        lanes_per_unit=1024,
        shortest=8,
    ),
    "sddmm": _Rules(
        (_Shape(4, 1, 4), _Shape(8, 1, 4), _Shape(8, 2, 4), _Shape(16, 2, 4)),
        (_Shape(4, 1, 4), _Shape(16, 2, 4)),
        lanes_per_unit=4096,
        shortest=4,
    ),
    "attention": _Rules(
        (_Shape(4, 1, 4), _Shape(8, 1, 4), _Shape(8, 2, 2), _Shape(16, 2, 2)),
        (_Shape(4, 1, 4), _Shape(16, 2, 2)),
        lanes_per_unit=724,
        shortest=8,
    ),
}
_LONGEST = 128
"""Longer segments save next to nothing, and leave the last blocks running alone."""
_WORTH_A_TICKET = 32
"""A row is split among blocks only if its segments would otherwise be longer than this."""
_WINDOW = 1024
"""Sorting pads less in a larger window, but parts neighbouring rows, which share dense ones."""
_WIDEST_ROW = 2**31 - 2**16


def choose(
    operation: str, csr: Csr, target: Target, widths: tuple[int, ...], aligned: bool, heads: int = 1
) -> Schedule:
    """For dense rows of `widths` in each of `heads`, at addresses `aligned` to 16 bytes or not."""
    width, rules = max(widths), _RULES[operation]
    if heads * width > _WIDEST_ROW:
        raise InputError(
            f"a dense row holds at most {_WIDEST_ROW:,} elements, not {heads * width:,}"
        )
    offered = list(tilings(operation, Types.of(csr).value, target))
    vector = offered[0].vector
    if not aligned or any(each % vector for each in widths):
        vector = 1
    *narrower, widest = (tiling for tiling in offered if tiling.vector == vector)
    tiling = next((tiling for tiling in narrower if tiling.panel >= width), widest)

    panels = 1 if operation == "sddmm" else heads * tiling.panels_across(widths[-1])
    groups = target.chip.compute_units * rules.lanes_per_unit / tiling.lanes
    share = min(max(csr.nnz * panels / groups, rules.shortest), _LONGEST)
    length = 2 ** round(math.log2(share))
    patience = max(2 * length, _WORTH_A_TICKET)
    reasons = (
        f"groups of {tiling.lanes} lanes cover {tiling.panel} dense columns, with loads of "
        f"{vector * csr.values.itemsize} bytes and {tiling.chunk} entries in flight",
        f"rows are cut about every {length} entries, so that {csr.nnz:,} entries "
        f"in {panels} panels keep {target.chip.compute_units} compute units busy",
    )
    return Schedule(tiling, Cut(length // tiling.chunk, patience // tiling.chunk, _WINDOW), reasons)


def tilings(operation: str, value: str, target: Target) -> Iterator[Tiling]:
    """All that `choose` picks from. The widest of each vector width serves any dense width."""
    rules, full = _RULES[operation], WIDEST_ACCESS // dtype_of(value).itemsize
    for vector, shapes in ((full, rules.vector_shapes), (1, rules.scalar_shapes)):
        for lanes, vectors, chunk, waves in shapes:
            deep = operation != "spmm" and (lanes, vectors, chunk, waves) == shapes[-1]
            yield Tiling(lanes, vector, vectors, chunk, waves * target.wave_size, deep)
