"""The schedules for a reduction of one scalar, such as SpMV: SELL and tiles."""

from collections.abc import Iterator
from dataclasses import replace

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Kind
from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.formats.sell import SellKernel
from sparsewave.bundle.formats.tiles import TileKernel
from sparsewave.runtime.formats.column_uses import ColumnUses
from sparsewave.runtime.formats.scalar_plans import ScalarSchedule, sortable_arrays
from sparsewave.runtime.formats.schedule import Schedule
from sparsewave.runtime.formats.sell import SellFormat
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.tiles import TileFormat
from sparsewave.runtime.formats.workload import Workload

FORMATS = (TileFormat.name, SellFormat.name)

_SHALLOW_TILES = TileFormat(TileKernel(block_size=256, depth=4))
_NARROW_TILES = TileFormat(TileKernel(block_size=128, depth=8))
_DEEP_TILES = TileFormat(TileKernel(block_size=256, depth=8))
_DEEPEST_TILES = TileFormat(TileKernel(block_size=128, depth=16))
_SHORT_SELL = SellFormat(SellKernel(block_size=128, batch=16), depth=16, window=8192)
_DEEP_SELL = replace(_SHORT_SELL, depth=48)
# Large blocks put neighbouring rows, which read neighbouring parts of x, behind one L1 cache.
_REGULAR_SELL = SellFormat(SellKernel(block_size=512, batch=8), depth=96, window=32)
_SORTED_SELL = replace(_REGULAR_SELL, depth=32, window=4096)
_DEFAULTS = (
    *(_SHALLOW_TILES, _NARROW_TILES, _DEEP_TILES, _DEEPEST_TILES),
    *(_SHORT_SELL, _DEEP_SELL, _REGULAR_SELL, _SORTED_SELL),
)
_ALTERNATIVES: tuple[SellFormat | TileFormat, ...] = (
    *(TileFormat(TileKernel(threads, depth)) for threads in (128, 512) for depth in (2, 4, 8)),
    *(_REGULAR_SELL.in_blocks_of(threads) for threads in (128, 256, 1024)),
    *(SellFormat(SellKernel(256, 8), depth, 512) for depth in (8, 16)),
)

_FILLS_THE_GPU = 300_000
"""Entries. With fewer, every thread runs at once, and the time is that of one thread."""
_FILLS_DEEP_SELL = 2_000_000
"""Entries. With more, the chip stays busy even if each lane takes dozens."""
_REPAYS_A_LAUNCH = 3_000_000
"""Entries. With fewer, sorting x costs more than it saves."""
_LEAVES_THE_CACHE = 10_000_000
"""Entries. With more, the time is that of moving the bytes."""
_SHORT_ROW, _LONG_ROW = 4, 80
"""Average lengths. Slices of short rows have too few loads in flight to hide their latency."""
_MOST_PADDING, _MOST_GROWTH = 1.1, 1.3
_L1_BYTES = 128 * 1024

_Choice = tuple[SellFormat | TileFormat, str]


def supports(workload: Workload) -> bool:
    computation = workload.computation
    is_one_total = computation.kind is Kind.REDUCE and len(computation.terms) == 1
    is_plain = not (computation.has_heads or computation.uses("entry"))
    return is_one_total and is_plain and workload.is_scalar


def choose(
    workload: Workload, structure: Structure, mapping: str = "auto"
) -> tuple[ScalarSchedule, list[str]]:
    if structure.nnz >= _LEAVES_THE_CACHE:
        layout, reason = _choose_for_bandwidth(structure)
    elif structure.nnz >= _FILLS_DEEP_SELL:
        layout, reason = _choose_for_throughput(structure)
    else:
        layout, reason = _choose_for_latency(structure)
    if isinstance(layout, TileFormat) and _wastes_memory(layout, structure):
        layout, reason = _SHORT_SELL, "whole rows would leave tiles too empty"
    if mapping not in ("auto", layout.name):
        layout = _DEEP_TILES if mapping == TileFormat.name else _SORTED_SELL
        reason = "it was asked for by name"
    if sorting_reason := _reason_to_sort_x(workload, structure):
        return ScalarSchedule(layout, sorts_x=True), [reason, sorting_reason]
    return ScalarSchedule(layout), [reason]


def alternatives(workload: Workload, structure: Structure) -> Iterator[Schedule]:
    schedules = catalog(workload, structure.target, for_tuner=True)
    return (each for each in schedules if not each.sorts_x or structure.nnz >= _REPAYS_A_LAUNCH)


def catalog(workload: Workload, target: Target, for_tuner: bool) -> Iterator[ScalarSchedule]:
    sortings = (False, True) if sortable_arrays(workload.computation) else (False,)
    yield from (ScalarSchedule(layout, sorts_x) for layout in _DEFAULTS for sorts_x in sortings)
    yield from map(ScalarSchedule, _ALTERNATIVES if for_tuner else ())


def _choose_for_latency(structure: Structure) -> _Choice:
    """A split row costs about a microsecond, which is half of a small matrix's time."""
    is_tiny = structure.nnz < _FILLS_THE_GPU
    if not is_tiny and structure.nnz >= _LONG_ROW * structure.shape[0]:
        return _SHORT_SELL, "rows are long, so lanes share each"
    tiles = _SHALLOW_TILES if is_tiny else _NARROW_TILES
    if tiles.kernel.slots < structure.longest_row <= _DEEP_TILES.kernel.slots:
        return _DEEP_TILES, "the matrix is small, and tiles are just large enough for any row"
    return tiles, "the matrix is small, so latency counts: each thread takes few entries"


def _choose_for_throughput(structure: Structure) -> _Choice:
    if structure.nnz < _SHORT_ROW * structure.shape[0]:
        return _NARROW_TILES, "rows are short, so each thread takes several"
    if structure.nnz >= _LONG_ROW * structure.shape[0]:
        return _DEEP_SELL, "rows are long, so lanes share each"
    if _pads_little(_REGULAR_SELL, structure):
        # At this size, the depth of regular slices would leave much of the chip idle.
        return _SORTED_SELL, "neighbouring rows are alike, so a block takes many"
    return _SHORT_SELL, "rows differ in length, so they are sorted, and lanes share the longer"


def _choose_for_bandwidth(structure: Structure) -> _Choice:
    if structure.nnz < _SHORT_ROW * structure.shape[0]:
        return _DEEPEST_TILES, "rows are short, so each thread takes several"
    if _pads_little(_REGULAR_SELL, structure):
        return _REGULAR_SELL, "neighbouring rows are alike enough for a wave"
    if _pads_little(_SORTED_SELL, structure):
        return _SORTED_SELL, "rows are alike enough for a wave once they are sorted by length"
    return _DEEP_TILES, "rows differ much in length, so threads take equal shares of entries"


def _pads_little(layout: SellFormat, structure: Structure) -> bool:
    return layout.slot_count(structure) <= _MOST_PADDING * structure.nnz


def _wastes_memory(tiles: TileFormat, structure: Structure) -> bool:
    """A slot takes about the bytes of an entry of CSR, or those of two of its rows."""
    most = _MOST_GROWTH * (structure.nnz + structure.shape[0] / 2)
    return structure.nnz >= _FILLS_THE_GPU and tiles.slot_count(structure) > most


def _reason_to_sort_x(workload: Workload, structure: Structure) -> str | None:
    """Sorting pays if x is too large for L1, but a part that fits serves most entries."""
    elements, nnz = sortable_arrays(workload.computation).values(), structure.nnz
    if not elements or nnz < _REPAYS_A_LAUNCH:
        return None
    cached = _L1_BYTES // sum(dtype_of(element).itemsize for element in elements)
    if not 2 * cached < structure.shape[1] < nnz // 4:
        return None
    entries, used = ColumnUses.of(structure).totals(structure, cached)
    if (share := entries / nnz) < max(0.5, 2 * cached / used):
        return None
    return f"{cached:,} columns hold {share:.0%} of the entries, so x is sorted to keep them cached"
