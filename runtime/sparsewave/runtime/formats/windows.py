"""Packs a structure into the row windows of `sparsewave.bundle.formats.windows`."""

import math
from typing import NamedTuple

from sparsewave.bundle.computation import Kind
from sparsewave.bundle.formats.windows import TILE, VECTOR
from sparsewave.bundle.request import Request
from sparsewave.runtime.execution.plan import Packing, Plan, Scratch, Step
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.formats.split_rows import RowParts
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.workload import Workload

_SAMPLE = Routine("sample_leaders", "offsets columns: I[:]", height="index", counts="i64[:]")
_COUNT = Routine("count_leaders", "offsets columns leaders: I[:]", height="index")
_LIST = Routine(
    "list_leaders", "offsets columns leaders: I[:]", "height width: index", keys="i64[:]"
)
_COUNT_TILES = Routine("count_window_tiles", "offsets leaders tile_starts: I[:]", height="index")
_LIST_COLUMNS = Routine(
    "list_tile_columns",
    "offsets leaders tile_starts tile_columns: I[:]",
    "height width: index",
    keys="i64[:]",
)
_MASK = Routine(
    "mask_tiles",
    "offsets columns tile_starts tile_columns firsts: I[:]",
    "tile_masks pair_counts: i32[:]",
    height="index",
)
_ORDER = Routine("order_slots", "tile_masks line_starts: i32[:]", "firsts order: I[:]")

_SAMPLES = 2048
_FEWEST_ENTRIES = 2048
"""Fewer take no longer than their launch in any format."""
_WAVES_A_UNIT, _FEWEST_TILES, _MOST_TILES = 7, 32, 512
"""Windows are split to give each compute unit that many waves, into parts of that many tiles."""
_LIGHT_WAVES = 3.5
"""So many more waves fit a compute unit if they hold few totals, which also makes parts cheap."""


def obstacle(structure: Structure) -> str | None:
    """Returns why no windows suit the structure, if none do."""
    if structure.nnz < _FEWEST_ENTRIES:
        return f"the matrix has fewer than {_FEWEST_ENTRIES:,} entries"
    if structure.index != "i32":
        return "the matrix needs 64-bit indices"
    if structure.survey.descents:
        return "some entries are repeated or out of order"
    return None


def window_count(structure: Structure, height: int) -> int:
    return -(-structure.shape[0] // height)


def estimated_tiles(structure: Structure, height: int) -> float:
    """Measures a sample of the entries, which costs the same for any matrix."""

    def measure() -> float:
        setup, samples = structure.setup, min(structure.nnz, _SAMPLES)
        counts, windows = setup.counts(samples), window_count(structure, height)
        csr = {"offsets": structure.offsets, "columns": structure.columns}
        setup.run(_SAMPLE, **csr, height=height, counts=counts)
        columns = setup.total(counts) / samples * structure.nnz
        return max(columns / TILE + windows / 2, windows)  # A last tile is half full on average.

    return structure.analysis((_SAMPLE, height), measure)


def estimated_fill(structure: Structure, height: int) -> float:
    return min(structure.nnz / (estimated_tiles(structure, height) * height * TILE), 1)


def capacity_for(structure: Structure, height: int, waves: int, is_light: bool = False) -> int:
    """Returns the most tiles in a part, given how many waves visit each tile."""
    visits = estimated_tiles(structure, height) * waves
    share = visits / (structure.target.chip.compute_units * _WAVES_A_UNIT)
    if is_light:
        return math.ceil(min(max(share / _LIGHT_WAVES, _FEWEST_TILES / 2), _MOST_TILES))
    return 1 << round(math.log2(min(max(share, _FEWEST_TILES), _MOST_TILES)))


class WindowLayout(NamedTuple):
    height: int
    capacity: int
    """The most tiles that one block or wave takes."""
    has_values: bool = False
    is_packed: bool = False


def has_slot_values(workload: Workload) -> bool:
    return workload.computation.uses("value") and workload.computation.kind is not Kind.MAP


def plan(
    name: str, request: Request, layout: WindowLayout, structure: Structure, lanes: int, words: int
) -> Plan:
    """Returns the plan for a kernel in which `lanes` lanes leave `words` each for every part."""
    packing = structure.packed(layout, lambda: pack(structure, layout))
    steps, computation = (
        (Step(request, packing, {"capacity": layout.capacity}),),
        request.computation,
    )
    assert computation is not None
    if computation.kind is Kind.MAP:
        return Plan(name, packing.reasons, steps)
    workspace = {
        "partials": Scratch(computation.word, (packing.parts * lanes * words,)),
        "counters": Scratch("i32", (packing.parts * lanes,)),
    }
    return Plan(name, packing.reasons, steps, workspace)


def pack(structure: Structure, layout: WindowLayout) -> Packing:
    """Packs a structure that has entries, in sorted rows."""
    height, capacity = layout.height, layout.capacity
    setup, index, (_, width) = structure.setup, structure.index, structure.shape
    windows, leaders = window_count(structure, height), setup.counts(structure.nnz, index)
    csr = {"offsets": structure.offsets, "columns": structure.columns, "height": height}
    setup.run(_COUNT, **csr, leaders=leaders)
    keys = setup.empty(setup.total(leaders))
    setup.run(_LIST, **csr, leaders=leaders, width=width, keys=keys)
    keys, _ = setup.sort(keys, windows * width, index)

    starts = setup.counts(windows, index)
    setup.run(_COUNT_TILES, **csr, leaders=leaders, tile_starts=starts)
    tiles = setup.total(starts)
    arrays = {
        "tile_starts": starts,
        "tile_columns": setup.empty(tiles * TILE, index),
        "tile_masks": setup.empty(tiles * height, "i32"),
    }
    slots = tiles * height * TILE
    firsts = setup.empty(tiles * height, index)
    line_starts = setup.counts(tiles * height, "i32") if layout.is_packed else setup.empty(0, "i32")
    setup.run(_LIST_COLUMNS, **csr, **arrays, leaders=leaders, width=width, keys=keys)
    setup.run(_MASK, **csr, **arrays, firsts=firsts, pair_counts=line_starts)
    arrays["line_starts"], order = line_starts, None
    if layout.has_values:
        if layout.is_packed:
            order = setup.zeros(2 * setup.total(line_starts) + VECTOR, index)
        else:
            order = setup.empty(slots, index)
        setup.run(_ORDER, **arrays, firsts=firsts, order=order)

    parts = RowParts.of_offsets(setup, starts, capacity)
    reasons = [f"the windows have {tiles:,} tiles, with a fill of {structure.nnz / slots:.0%}"]
    if parts.total:
        reasons.append(
            f"the longest windows are cut into {parts.total:,} parts of up to {capacity} tiles"
        )
    arrays |= parts._asdict()
    return Packing(arrays, order, parts.total, reasons=tuple(reasons))
