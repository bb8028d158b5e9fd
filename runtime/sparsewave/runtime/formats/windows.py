"""Packs a structure into the row windows of `sparsewave.bundle.formats.windows`."""

from sparsewave.bundle.formats.windows import TILE
from sparsewave.runtime.execution.plan import Packing
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.formats.split_rows import RowParts
from sparsewave.runtime.formats.structure import Structure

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
    "offsets columns tile_starts tile_columns order: I[:]",
    height="index",
    tile_masks="i32[:]",
)

_SAMPLES = 2048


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

    return structure.drafted((_SAMPLE, height), measure)


def pack(structure: Structure, height: int, capacity: int, is_padded: bool) -> Packing:
    """Packs a structure that has entries, in sorted rows. A block takes up to `capacity` tiles."""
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
    order = setup.empty(slots if is_padded else 0, index)
    setup.run(_LIST_COLUMNS, **csr, **arrays, leaders=leaders, width=width, keys=keys)
    setup.run(_MASK, **csr, **arrays, order=order)

    parts = RowParts.of_offsets(setup, starts, capacity)
    reasons = [f"the windows have {tiles:,} tiles, with a fill of {structure.nnz / slots:.0%}"]
    if parts.total:
        reasons.append(
            f"the longest windows are cut into {parts.total:,} parts of up to {capacity} tiles"
        )
    arrays |= parts._asdict()
    return Packing(arrays, order if is_padded else None, parts.total, reasons=tuple(reasons))
