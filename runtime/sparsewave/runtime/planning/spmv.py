"""Chooses how to multiply a matrix by a vector."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.layouts.slices import SliceKernel
from sparsewave.bundle.layouts.tiles import TileKernel
from sparsewave.bundle.request import Request
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning import named
from sparsewave.runtime.planning.candidates import Candidate
from sparsewave.runtime.planning.plan import Plan, Types
from sparsewave.runtime.planning.spmv_schedules import Schedule, Slices, Tiles

MAPPINGS = ("auto", Tiles.name, Slices.name, *named.SPMV_MAPPINGS)

_SHALLOW_TILES = Tiles(TileKernel(block_size=256, depth=4))
_NARROW_TILES = Tiles(TileKernel(block_size=128, depth=8))
_DEEP_TILES = Tiles(TileKernel(block_size=256, depth=8))
_DEEPEST_TILES = Tiles(TileKernel(block_size=128, depth=16))
_SHORT_SLICES = Slices(SliceKernel(block_size=128, batch=16), depth=16, window=8192)
_DEEP_SLICES = replace(_SHORT_SLICES, depth=48)
# Large blocks put neighbouring rows, which read neighbouring parts of x, behind one L1 cache.
_REGULAR_SLICES = Slices(SliceKernel(block_size=512, batch=8), depth=96, window=32)
_SORTED_SLICES = replace(_REGULAR_SLICES, depth=32, window=4096)
_LAYOUTS = (
    _SHALLOW_TILES,
    _NARROW_TILES,
    _DEEP_TILES,
    _DEEPEST_TILES,
    _SHORT_SLICES,
    _DEEP_SLICES,
    _REGULAR_SLICES,
    _SORTED_SLICES,
)

_FILLS_THE_GPU = 300_000
"""Entries. With fewer, every thread runs at once, and the time is that of one thread."""
_FILLS_DEEP_SLICES = 2_000_000
"""Entries. With more, the chip stays busy even if each lane takes dozens."""
_REPAYS_A_LAUNCH = 3_000_000
"""Entries. With fewer, sorting x costs more than it saves."""
_LEAVES_THE_CACHE = 10_000_000
"""Entries. With more, the time is that of moving the bytes."""
_SHORT_ROW, _LONG_ROW = 4, 80
"""Average lengths. Slices of short rows have too few loads in flight to hide their latency."""
_MOST_PADDING, _MOST_GROWTH = 1.1, 1.3
_L1_BYTES = 128 * 1024
_PACKED_TYPES = (Types("f32", "i32"), Types("f64", "i32"))


def plan_spmv(
    csr: Csr, target: Target, mapping: str = "auto", block_size: int | None = None
) -> Plan:
    """For a call with `x`, `y`, `alpha` and `beta`."""
    if mapping not in MAPPINGS:
        raise InputError(f"unknown SpMV mapping {mapping!r}; choose from {', '.join(MAPPINGS)}")
    threads = named.checked_block_size(block_size, target, mapping)
    if mapping in named.SPMV_MAPPINGS:
        return named.named_product("spmv", csr.shape[:1], Types.of(csr), target, mapping, threads)
    schedule, reasons = _choose(csr, target, mapping)
    if block_size is not None:
        schedule = replace(schedule, layout=schedule.layout.in_blocks_of(threads))
    return schedule.plan(csr, target, reasons)


def _choose(csr: Csr, target: Target, mapping: str) -> tuple[Schedule, list[str]]:
    if csr.nnz >= _LEAVES_THE_CACHE:
        layout, reason = _choose_for_bandwidth(csr, target)
    elif csr.nnz >= _FILLS_DEEP_SLICES:
        layout, reason = _choose_for_throughput(csr, target)
    else:
        layout, reason = _choose_for_latency(csr)
    if isinstance(layout, Tiles) and _wastes_memory(layout, csr):
        layout, reason = _SHORT_SLICES, "whole rows would leave tiles too empty"
    if mapping not in ("auto", layout.name):
        layout = _DEEP_TILES if mapping == Tiles.name else _SORTED_SLICES
        reason = "it was asked for by name"
    if sorting_reason := _reason_to_sort_x(csr):
        return Schedule(layout, sorts_x=True), [reason, sorting_reason]
    return Schedule(layout), [reason]


def _choose_for_latency(csr: Csr) -> tuple[Slices | Tiles, str]:
    """A split row costs about a microsecond, which is half of a small matrix's time."""
    is_tiny = csr.nnz < _FILLS_THE_GPU
    if not is_tiny and csr.nnz >= _LONG_ROW * csr.shape[0]:
        return _SHORT_SLICES, "rows are long, so lanes share each"
    tiles = _SHALLOW_TILES if is_tiny else _NARROW_TILES
    if tiles.kernel.slots < np.diff(csr.offsets).max(initial=0) <= _DEEP_TILES.kernel.slots:
        return _DEEP_TILES, "the matrix is small, and tiles are just large enough for any row"
    return tiles, "the matrix is small, so latency counts: each thread takes few entries"


def _choose_for_throughput(csr: Csr, target: Target) -> tuple[Slices | Tiles, str]:
    if csr.nnz < _SHORT_ROW * csr.shape[0]:
        return _NARROW_TILES, "rows are short, so each thread takes several"
    if csr.nnz >= _LONG_ROW * csr.shape[0]:
        return _DEEP_SLICES, "rows are long, so lanes share each"
    if _pads_little(_REGULAR_SLICES, csr, target):
        # At this size, the depth of regular slices would leave much of the chip idle.
        return _SORTED_SLICES, "neighbouring rows are alike, so a block takes many"
    return _SHORT_SLICES, "rows differ in length, so they are sorted, and lanes share the longer"


def _choose_for_bandwidth(csr: Csr, target: Target) -> tuple[Slices | Tiles, str]:
    if csr.nnz < _SHORT_ROW * csr.shape[0]:
        return _DEEPEST_TILES, "rows are short, so each thread takes several"
    if _pads_little(_REGULAR_SLICES, csr, target):
        return _REGULAR_SLICES, "neighbouring rows are alike enough for a wave"
    if _pads_little(_SORTED_SLICES, csr, target):
        return _SORTED_SLICES, "rows are alike enough for a wave once they are sorted by length"
    return _DEEP_TILES, "rows differ much in length, so threads take equal shares of entries"


def _pads_little(slices: Slices, csr: Csr, target: Target) -> bool:
    return slices.cut(csr.offsets, target).slot_count <= _MOST_PADDING * csr.nnz


def _wastes_memory(tiles: Tiles, csr: Csr) -> bool:
    """A slot takes about the bytes of an entry of CSR, or those of two of its rows."""
    return csr.nnz >= _FILLS_THE_GPU and (
        tiles.slot_count(csr.offsets) > _MOST_GROWTH * (csr.nnz + csr.shape[0] / 2)
    )


def _reason_to_sort_x(csr: Csr) -> str | None:
    """Sorting pays if x is too large for L1, but a part that fits serves most entries."""
    cached = _L1_BYTES // csr.values.itemsize
    if csr.nnz < _REPAYS_A_LAUNCH or not 2 * cached < csr.shape[1] < csr.nnz // 4:
        return None
    uses = np.bincount(csr.columns)
    share = np.sort(uses)[-cached:].sum() / csr.nnz
    if share < max(0.5, 2 * cached / np.count_nonzero(uses)):
        return None
    return f"{cached:,} columns hold {share:.0%} of the entries, so x is sorted to keep them cached"


def candidates(csr: Csr, target: Target) -> Iterator[Candidate]:
    default, reasons = _choose(csr, target, "auto")
    words = max(csr.values.itemsize // 4, 1)
    for schedule in (default, *_tunable()):
        if schedule is default or not schedule.sorts_x or csr.nnz >= _REPAYS_A_LAUNCH:
            layout = schedule.layout
            plan = partial(schedule.plan, csr, target, reasons if schedule is default else ())
            registers = 2 * words * layout.in_flight
            yield Candidate(schedule.settings(), registers, layout.kernel.block_size, plan)


def _tunable() -> Iterator[Schedule]:
    yield from _defaults()
    for threads in (128, 512):
        yield from (Schedule(Tiles(TileKernel(threads, depth))) for depth in (2, 4, 8))
    yield from (Schedule(_REGULAR_SLICES.in_blocks_of(threads)) for threads in (128, 256, 1024))
    yield from (Schedule(Slices(SliceKernel(256, 8), depth, 512)) for depth in (8, 16))


def _defaults() -> Iterator[Schedule]:
    return (Schedule(layout, sorts_x) for layout in _LAYOUTS for sorts_x in (False, True))


def catalog(target: Target) -> Iterator[Request]:
    yield from _requests(_defaults(), target)
    for types, mapping in product(_PACKED_TYPES, named.SPMV_MAPPINGS):
        yield from named.named_product(
            "spmv", (0,), types, target, mapping, named.DEFAULT_BLOCK_SIZE
        ).steps


def candidate_catalog(target: Target) -> Iterator[Request]:
    return _requests(_tunable(), target)


def _requests(schedules: Iterable[Schedule], target: Target) -> Iterator[Request]:
    for schedule, types, is_compact in product(schedules, _PACKED_TYPES, (False, True)):
        yield from schedule.steps(types, target, is_compact)
