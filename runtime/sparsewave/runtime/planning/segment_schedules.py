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
    deep: bool = False

    def tiling(self, vector: int, target: Target) -> Tiling:
        block_size = self.waves * target.wave_size
        return Tiling(self.lanes, vector, self.vectors, self.chunk, block_size, self.deep)


class _Bulk(NamedTuple):
    """A shape that has more throughput and more latency, so it needs work to fill the chip."""

    shape: _Shape
    least_share: int
    """Entries for each group that the chip can run. A row counts for at least a chunk."""
    mean_rows: tuple[float, float]


class _Pace(NamedTuple):
    """How long segments are, from some mean length of the rows on."""

    least_mean_row: int
    lanes_per_unit: int
    """The lanes for each compute unit beyond which shorter segments stop paying."""
    longest: int
    """Longer ones save next to nothing, and leave the last blocks running alone."""


class _Rules(NamedTuple):
    """What an operation runs best with. Shapes go from narrow to wide."""

    vector_shapes: tuple[_Shape, ...]
    scalar_shapes: tuple[_Shape, ...]
    """For rows that 16-byte loads cannot read."""
    bulk: tuple[_Bulk, ...]
    """The first that suits a matrix takes the place of its vector shape."""
    paces: tuple[_Pace, ...]
    """The last that suits a matrix holds."""


_RULES = {
    "spmm": _Rules(
        (_Shape(2, 1, 4), _Shape(4, 1, 4), _Shape(8, 1, 4), _Shape(8, 2, 4)),
        (_Shape(4, 1, 4), _Shape(16, 2, 4)),
        (
            _Bulk(_Shape(8, 4, 2), least_share=256, mean_rows=(0, 64)),
            _Bulk(_Shape(8, 4, 4), least_share=32, mean_rows=(64, math.inf)),
            _Bulk(_Shape(4, 2, 4), least_share=256, mean_rows=(0, 100)),
            _Bulk(_Shape(8, 1, 4, waves=8), least_share=0, mean_rows=(100, math.inf)),
        ),
        (_Pace(0, 768, 128), _Pace(512, 768, 256)),
    ),
    "sddmm": _Rules(
        (_Shape(4, 1, 4), _Shape(8, 1, 4), _Shape(8, 2, 4), _Shape(16, 2, 4, deep=True)),
        (_Shape(4, 1, 4), _Shape(16, 2, 4, deep=True)),
        (),
        (_Pace(0, 4096, 128), _Pace(128, 4096, 16)),
    ),
    "attention": _Rules(
        (_Shape(4, 1, 4), _Shape(8, 1, 4), _Shape(8, 2, 4), _Shape(16, 2, 2, deep=True)),
        (_Shape(4, 1, 4), _Shape(16, 2, 2, deep=True)),
        (_Bulk(_Shape(8, 2, 2), least_share=16, mean_rows=(0, 8)),),
        (_Pace(0, 768, 128), _Pace(32, 384, 128), _Pace(512, 384, 256)),
    ),
}
_F64_ATTENTION = _RULES["attention"]._replace(
    vector_shapes=(_Shape(2, 2, 2), _Shape(4, 2, 2), _Shape(8, 2, 2), _Shape(16, 2, 2, deep=True)),
    bulk=(),
)
"""Every lane works out each exp, here a long polynomial. With the usual shapes that spills."""
_WORTH_A_TEAM = 8
"""For each vector that a lane sums, the entries whose walk costs more than meeting a team."""
_WORTH_A_TICKET = 16
"""A row is split among blocks only if its segments would otherwise be longer than this."""
_WINDOW = 16384
"""Sorting pads less in a larger window, but parts neighbouring rows, which share dense ones."""
_WIDEST_ROW = 2**31 - 2**16


def choose(
    operation: str, csr: Csr, target: Target, widths: tuple[int, ...], aligned: bool, heads: int = 1
) -> Schedule:
    """For dense rows of `widths` in each of `heads`, at addresses `aligned` to 16 bytes or not."""
    value = Types.of(csr).value
    width, rules, sums_rows = max(widths), _rules(operation, value), operation != "sddmm"
    if heads * width > _WIDEST_ROW:
        raise InputError(
            f"a dense row holds at most {_WIDEST_ROW:,} elements, not {heads * width:,}"
        )
    mean_row = csr.nnz / max(csr.shape[0], 1)
    *_, pace = (pace for pace in rules.paces if mean_row >= pace.least_mean_row)

    def share(tiling: Tiling, entries: int = csr.nnz) -> float:
        """Entries for each group, were they spread evenly over the chip."""
        panels = heads * tiling.panels_across(widths[-1]) if sums_rows else 1
        groups = target.chip.compute_units * pace.lanes_per_unit / tiling.lanes
        return entries * panels / groups

    vector = _full_vector(value)
    if aligned and not any(each % vector for each in widths):
        tiling = _narrowest(rules.vector_shapes, vector, width, target)
        work = share(tiling, max(csr.nnz, csr.shape[0] * tiling.chunk))
        suited = (
            bulk.shape.tiling(vector, target)
            for bulk in rules.bulk
            if work >= bulk.least_share and bulk.mean_rows[0] <= mean_row < bulk.mean_rows[1]
        )
        fitting = (
            bulk for bulk in suited if bulk.panel >= tiling.panel and width % bulk.panel == 0
        )
        tiling = next(fitting, tiling)
    else:
        tiling = _narrowest(rules.scalar_shapes, 1, width, target)

    shortest = tiling.chunk
    if sums_rows:
        shortest = _WORTH_A_TEAM * (tiling.vectors if mean_row > _WORTH_A_TEAM else 1)
    length = 2 ** round(math.log2(min(max(share(tiling), shortest), pace.longest)))
    cut = Cut(length // tiling.chunk, max(length, _WORTH_A_TICKET) // tiling.chunk, _WINDOW)
    reasons = (
        f"groups of {tiling.lanes} lanes cover {tiling.panel} dense columns, with loads of "
        f"{tiling.vector * csr.values.itemsize} bytes and {tiling.chunk} entries in flight",
        f"rows, of {mean_row:.1f} entries on average, are cut about every {length}: spread over "
        f"{target.chip.compute_units} compute units, each group would get {share(tiling):.1f}",
    )
    return Schedule(tiling, cut, reasons)


def tilings(operation: str, value: str, target: Target) -> Iterator[Tiling]:
    """All that `choose` picks from."""
    rules = _rules(operation, value)
    for shape in (*rules.vector_shapes, *(bulk.shape for bulk in rules.bulk)):
        yield shape.tiling(_full_vector(value), target)
    yield from (shape.tiling(1, target) for shape in rules.scalar_shapes)


def _rules(operation: str, value: str) -> _Rules:
    return _F64_ATTENTION if (operation, value) == ("attention", "f64") else _RULES[operation]


def _full_vector(value: str) -> int:
    return WIDEST_ACCESS // dtype_of(value).itemsize


def _narrowest(shapes: tuple[_Shape, ...], vector: int, width: int, target: Target) -> Tiling:
    """The first that covers `width`, or else the last, which serves any."""
    *narrower, widest = (shape.tiling(vector, target) for shape in shapes)
    return next((tiling for tiling in narrower if tiling.panel >= width), widest)
