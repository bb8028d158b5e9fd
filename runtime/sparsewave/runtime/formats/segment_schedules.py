"""Chooses how segments are cut and walked, from the structure and the chip table."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from sparsewave.bundle.chips import MAX_BLOCK_SIZE, Target
from sparsewave.bundle.computation import Kind
from sparsewave.bundle.formats.tiling import SHUFFLE_REACH, Tiling
from sparsewave.runtime.formats.schedule import Schedule
from sparsewave.runtime.formats.segment_plans import SegmentSchedule
from sparsewave.runtime.formats.segments import Cut
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.workload import Workload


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
    """What a kind of computation runs best with. Shapes go from narrow to wide."""

    vector_shapes: tuple[_Shape, ...]
    scalar_shapes: tuple[_Shape, ...]
    """For rows that 16-byte loads cannot read."""
    bulk: tuple[_Bulk, ...]
    """The first that suits a matrix takes the place of its vector shape."""
    paces: tuple[_Pace, ...]
    """The last that suits a matrix holds."""


_GATHERING = _Rules(
    (_Shape(2, 1, 4), _Shape(4, 1, 4), _Shape(8, 1, 4), _Shape(8, 2, 4)),
    (_Shape(4, 1, 4), _Shape(16, 2, 4)),
    (
        _Bulk(_Shape(8, 4, 2), least_share=256, mean_rows=(0, 64)),
        _Bulk(_Shape(8, 4, 4), least_share=32, mean_rows=(64, math.inf)),
        _Bulk(_Shape(4, 2, 4), least_share=256, mean_rows=(0, 100)),
        _Bulk(_Shape(8, 1, 4, waves=8), least_share=0, mean_rows=(100, math.inf)),
    ),
    (_Pace(0, 768, 128), _Pace(512, 768, 256)),
)
"""For reductions of dense rows, as measured on SpMM."""

_MAPPING = _Rules(
    (_Shape(4, 1, 4), _Shape(8, 1, 4), _Shape(8, 2, 4), _Shape(16, 2, 4, deep=True)),
    (_Shape(4, 1, 4), _Shape(16, 2, 4, deep=True)),
    (),
    (_Pace(0, 4096, 128), _Pace(128, 4096, 16)),
)
"""For maps, as measured on SDDMM."""

_CONTRACTING = _Rules(
    (_Shape(4, 1, 4), _Shape(8, 1, 4), _Shape(8, 2, 4), _Shape(16, 2, 2, deep=True)),
    (_Shape(4, 1, 4), _Shape(16, 2, 2, deep=True)),
    (_Bulk(_Shape(8, 2, 2), least_share=16, mean_rows=(0, 8)),),
    (_Pace(0, 768, 128), _Pace(32, 384, 128), _Pace(512, 384, 256)),
)
"""For reductions whose terms have dot products, as measured on attention."""

_CONTRACTING_IN_F64 = _CONTRACTING._replace(
    vector_shapes=(_Shape(2, 2, 2), _Shape(4, 2, 2), _Shape(8, 2, 2), _Shape(16, 2, 2, deep=True)),
    bulk=(),
)
"""Every lane works out each exp, here a long polynomial. With the usual shapes that spills."""

_LANE_A_SEGMENT = SegmentSchedule(
    Tiling(lanes=1, vector=1, vectors=1, chunk=4, block_size=256),
    Cut(steps=2, patience=8, window=1024),
)

_CHUNK_OF_HEADS = 2
"""A group that takes several heads already loads whole cache lines for each entry."""
_WORTH_SHARING = 8
"""For each vector that a lane sums, the entries whose walk costs more than a reduction of lanes."""
_WORTH_SPLITTING = 16
"""A row is split among blocks only if its segments would otherwise be longer than this."""
_WINDOW = 16384
"""Sorting pads less in a larger window, but parts neighbouring rows, which share dense ones."""


def supports(workload: Workload) -> bool:
    return workload.computation.kind is Kind.MAP or bool(workload.computation.terms)


def choose(workload: Workload, structure: Structure) -> tuple[SegmentSchedule, list[str]]:
    if workload.is_scalar:
        return _LANE_A_SEGMENT, ["the terms are scalars, so each lane walks a segment"]
    rules, target, (rows, _) = _rules(workload), structure.target, structure.shape
    width, is_map = max(workload.width, workload.depth), workload.computation.kind is Kind.MAP
    mean_row = structure.nnz / max(rows, 1)
    *_, pace = (pace for pace in rules.paces if mean_row >= pace.least_mean_row)

    def share(tiling: Tiling, entries: int = structure.nnz) -> float:
        """Returns the entries for each group, were they spread evenly over the chip."""
        groups = target.chip.compute_units * pace.lanes_per_unit / tiling.lanes
        return entries * workload.repeats(tiling) / groups

    if (vector := workload.vector) > 1:
        tiling = _narrowest(rules.vector_shapes, vector, width, target)
        work = share(tiling, max(structure.nnz, rows * tiling.chunk))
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

    if shared := workload.with_heads_side_by_side(tiling):
        tiling = replace(shared, chunk=_CHUNK_OF_HEADS)
    shortest = tiling.chunk
    if not is_map:
        shortest = _WORTH_SHARING * (tiling.vectors if mean_row > _WORTH_SHARING else 1)
    length = 2 ** round(math.log2(min(max(share(tiling), shortest), pace.longest)))
    cut = Cut(length // tiling.chunk, max(length, _WORTH_SPLITTING) // tiling.chunk, _WINDOW)
    heads = f" of {tiling.heads_per_group} heads" * (tiling.heads_per_group > 1)
    return SegmentSchedule(tiling, cut), [
        f"groups of {tiling.lanes} lanes cover {tiling.panel} dense columns{heads}, with loads of "
        f"{tiling.vector * workload.itemsize} bytes and {tiling.chunk} entries in flight",
        f"rows, of {mean_row:.1f} entries on average, are cut about every {length}: spread over "
        f"{target.chip.compute_units} compute units, each group would get {share(tiling):.1f}",
    ]


def alternatives(workload: Workload, structure: Structure) -> Iterator[Schedule]:
    """Yields the default with one thing changed."""
    default, _ = choose(workload, structure)
    tiling, cut = default.tiling, default.cut
    yield from (SegmentSchedule(tiling, other) for other in _other_cuts(cut))
    for other in _other_tilings(tiling, structure.target):
        yield SegmentSchedule(other, _scaled(cut, tiling.chunk / other.chunk))


def catalog(workload: Workload, target: Target, for_tuner: bool) -> Iterator[Schedule]:
    rules = _rules(workload)
    shapes = *rules.vector_shapes, *(bulk.shape for bulk in rules.bulk)
    tilings = [shape.tiling(workload.full_vector, target) for shape in shapes]
    tilings += [shape.tiling(1, target) for shape in rules.scalar_shapes]
    for default in [_LANE_A_SEGMENT.tiling] if workload.is_scalar else tilings:
        for tiling in (default, *(_other_tilings(default, target) if for_tuner else ())):
            yield replace(_LANE_A_SEGMENT, tiling=tiling)


def _rules(workload: Workload) -> _Rules:
    if workload.computation.kind is Kind.MAP:
        return _MAPPING
    if not workload.computation.uses("contract"):
        return _GATHERING
    return _CONTRACTING_IN_F64 if workload.itemsize == 8 else _CONTRACTING


def _narrowest(shapes: tuple[_Shape, ...], vector: int, width: int, target: Target) -> Tiling:
    """Returns the first that covers `width`, or else the last, which serves any."""
    *narrower, widest = (shape.tiling(vector, target) for shape in shapes)
    return next((tiling for tiling in narrower if tiling.panel >= width), widest)


def _other_tilings(tiling: Tiling, target: Target) -> Iterator[Tiling]:
    """None has a narrower panel, so each serves all the widths that `tiling` does."""
    lanes, vectors = tiling.lanes, tiling.vectors
    for block_size in (tiling.block_size // 2, tiling.block_size * 2):
        if target.wave_size <= block_size <= MAX_BLOCK_SIZE:
            yield replace(tiling, block_size=block_size)
    yield from (replace(tiling, chunk=chunk) for chunk in (2, 4, 8) if chunk != tiling.chunk)
    if lanes > 2 * tiling.heads_per_group:
        yield replace(tiling, lanes=lanes // 2, vectors=vectors * 2)
    if vectors > 1 and lanes < SHUFFLE_REACH:
        yield replace(tiling, lanes=lanes * 2, vectors=vectors // 2)
        yield replace(tiling, lanes=lanes * 2)
    if vectors == 2:
        yield from (replace(tiling, vectors=4, chunk=chunk) for chunk in (4, 16))


def _other_cuts(cut: Cut) -> Iterator[Cut]:
    yield from (_scaled(cut, factor) for factor in (1 / 4, 1 / 2, 2, 4))
    yield replace(cut, patience=cut.patience * 4)
    yield from (replace(cut, window=window) for window in (cut.window // 8, cut.window * 8))


def _scaled(cut: Cut, factor: float) -> Cut:
    steps, patience = (max(int(chunks * factor), 1) for chunks in (cut.steps, cut.patience))
    return replace(cut, steps=steps, patience=patience)
