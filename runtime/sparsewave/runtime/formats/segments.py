"""Cuts rows into segments, and lays those out as `bundle.formats.segments` describes."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

from sparsewave.bundle.formats.segments import FEW_SEGMENTS
from sparsewave.bundle.formats.split_rows import PART_FIELDS
from sparsewave.bundle.formats.tiling import SHUFFLE_REACH, Tiling
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.plan import Packing
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.formats.structure import Structure

MOST_SLOTS_IN_32_BITS = 2**31 - 2**16
"""A kernel also numbers the line after the last."""
COLUMN_BITS = 20
"""A map's segments are sorted by so many of the highest bits of a column."""

_SEGMENTS = "segment_rows begins lengths: I[:]"
_SIZED_ROWS = "rows sizes: I[:]", "log_groups: index"

_SIZE_ROWS = Routine(
    "size_rows",
    "offsets sizes: I[:]",
    "chunk steps patience window log_groups narrow_size empty_size size_count step_count: index",
    "keys: i64[:]",
)
_COUNT_SEGMENTS = Routine("count_segments", *_SIZED_ROWS, "counts: i64[:]")
_PAD_WINDOWS = Routine(
    "pad_windows",
    *_SIZED_ROWS,
    "keys_in_window log_slice: index",
    "keys starts counts: i64[:]",
)
_DEAL_ROWS = Routine(
    "deal_rows",
    *_SIZED_ROWS,
    _SEGMENTS,
    "offsets split_rows: I[:]",
    "starts: i64[:]",
    "chunk: index",
    "log_spans: i16[:]",
)
_LIST_SPANS = Routine("list_spans", "log_slice log_groups: index", "log_spans spans: i16[:]")
_COUNT_PIECES = Routine("count_pieces", "offsets: I[:]", "capacity: index", "counts: i64[:]")
_KEY_PIECES = Routine(
    "key_pieces",
    "offsets columns: I[:]",
    "chunk steps window column_shift column_count: index",
    "starts keys: i64[:]",
)
_PLACE_PIECES = Routine(
    "place_pieces", _SEGMENTS, "offsets order: I[:]", "starts: i64[:]", "chunk: index"
)
_COUNT_LINES = Routine("count_lines", "chunk log_slice: index", "lengths counts: I[:]")
_FILL_LINES = Routine(
    "fill_lines",
    "columns slice_starts begins lengths slot_columns order: I[:]",
    "chunk log_slice: index",
    "log_spans: i16[:]",
)


@dataclass(frozen=True)
class Cut:
    """How rows become segments. Kernels do not depend on it."""

    steps: int
    """The chunks that a segment should have at most."""
    patience: int
    """The chunks that it may have, where the alternative is to split a row among blocks."""
    window: int
    """The neighbouring rows among which segments are sorted by length."""


class _Segments(NamedTuple):
    """An element for each group. One that has no work gets an empty segment."""

    segment_rows: DeviceArray
    begins: DeviceArray
    lengths: DeviceArray
    log_spans: DeviceArray
    """A segment takes every so many of its row's chunks. A map has none of these."""

    @staticmethod
    def filling_blocks(
        structure: Structure, count: int, tiling: Tiling, is_map: bool
    ) -> "_Segments":
        setup, groups = structure.setup, count + -count % tiling.groups_per_block
        rows, begins, lengths = (setup.empty(groups, structure.index) for _ in range(3))
        return _Segments(rows, begins, lengths, setup.empty(0 if is_map else groups, "i16"))


def pack_for_map(structure: Structure, tiling: Tiling, cut: Cut) -> Packing:
    """A map has one result for each entry, so its segments need not meet."""
    setup, (rows, columns), capacity = structure.setup, structure.shape, tiling.chunk * cut.steps
    starts = setup.counts(rows)
    setup.run(_COUNT_PIECES, offsets=structure.offsets, capacity=capacity, counts=starts)
    count = setup.total(starts)
    known = {"offsets": structure.offsets, "starts": starts, "chunk": tiling.chunk}

    shift = max(columns.bit_length() - COLUMN_BITS, 0)
    column_count = (columns >> shift) + 1 if structure.longest_row > FEW_SEGMENTS * capacity else 1
    ranges = {"steps": cut.steps, "window": cut.window, "column_count": column_count}
    keys = setup.empty(count)
    setup.run(
        _KEY_PIECES, **known, **ranges, columns=structure.columns, column_shift=shift, keys=keys
    )
    _, order = setup.sort(keys, -(-rows // cut.window) * cut.steps * column_count, structure.index)

    segments = _Segments.filling_blocks(structure, count, tiling, is_map=True)
    setup.run(_PLACE_PIECES, **known, order=order, **segments._asdict())
    if (packing := _laid_out(structure, segments, tiling)) is None:
        return pack_for_map(structure.widened(), tiling, cut)
    arrays = {**packing.arrays, "segment_positions": segments.begins}
    return replace(packing, arrays=arrays, value_order=None)


def pack_for_reduction(
    structure: Structure, tiling: Tiling, cut: Cut, skips_empty: bool
) -> Packing:
    """A reduction has one result for each row, so by default an empty row has a segment too."""
    setup, index, count = structure.setup, structure.index, structure.shape[0]
    logs, sizes, keys = _logs_of(structure, tiling), setup.empty(count, index), setup.empty(count)
    known = {"offsets": structure.offsets, "sizes": sizes, "chunk": tiling.chunk, **logs}

    # A split row has fewer than twice this many parts, and its segments at most this many steps.
    root = math.isqrt(structure.longest_row // (tiling.chunk * tiling.groups_per_block)) + 2
    size_count = logs["log_groups"] + 2 * root + 1
    step_count = max(cut.steps, cut.patience, root) + 1
    narrow_size = _log2(min(SHUFFLE_REACH // tiling.lanes, tiling.groups_per_block))
    ranges = {"size_count": size_count, "step_count": step_count, "narrow_size": narrow_size}
    setup.run(_SIZE_ROWS, **known, **vars(cut), **ranges, empty_size=-skips_empty, keys=keys)
    in_window = size_count * step_count
    keys, known["rows"] = setup.sort(keys, (-(-count // cut.window) + 1) * in_window, index)

    # The parts are counted right after the segments, so that one read fetches both totals.
    unpadded, totals = setup.counts(count), setup.empty(count + 2) if count else setup.zeros(2)
    starts = totals.head(count + 1)
    setup.run(_COUNT_SEGMENTS, **known, counts=unpadded)
    setup.scan(unpadded)
    sorted_rows = {"keys": keys, "keys_in_window": in_window, "starts": unpadded}
    setup.run(_PAD_WINDOWS, **known, **sorted_rows, counts=totals)
    setup.scan(starts)
    segment_count, part_count = setup.read(totals, -2)
    segments = _Segments.filling_blocks(structure, segment_count, tiling, is_map=False)

    split_rows = setup.empty(part_count * PART_FIELDS, index)
    setup.run(_DEAL_ROWS, **known, starts=starts, **segments._asdict(), split_rows=split_rows)
    spans = setup.empty(segments.log_spans.shape[0], "i16")
    setup.run(_LIST_SPANS, **logs, log_spans=segments.log_spans, spans=spans)
    if (packing := _laid_out(structure, segments, tiling)) is None:
        return pack_for_reduction(structure.widened(), tiling, cut, skips_empty)
    arrays = {**packing.arrays, "segment_spans": spans, "split_rows": split_rows}
    return replace(packing, arrays=arrays, parts=part_count)


def _laid_out(structure: Structure, segments: _Segments, tiling: Tiling) -> Packing | None:
    """Returns the arrays that every kernel walks, or None if its indices would overflow."""
    setup = structure.setup
    index = structure.index
    log_slice = _logs_of(structure, tiling)["log_slice"]
    known = {"chunk": tiling.chunk, "log_slice": log_slice, **segments._asdict()}
    slices = segments.lengths.shape[0] >> log_slice
    slice_starts = setup.counts(slices, index)
    setup.run(_COUNT_LINES, **known, counts=slice_starts)
    slots = ((slices + setup.total(slice_starts)) << log_slice) * tiling.chunk
    if index == "i32" and slots > MOST_SLOTS_IN_32_BITS:
        return None
    arrays = {"slot_columns": setup.empty(slots, index), "slice_starts": slice_starts}
    order = setup.empty(slots if segments.log_spans.nbytes else 0, index)
    setup.run(_FILL_LINES, **known, **arrays, columns=structure.columns, order=order)
    reason = f"segments take {slots:,} slots for {structure.nnz:,} entries"
    return Packing({**arrays, "segment_rows": segments.segment_rows}, order, reasons=(reason,))


def _logs_of(structure: Structure, tiling: Tiling) -> dict[str, int]:
    """Returns log2 of the groups in a block, and of those in a slice."""
    slice_groups = structure.target.wave_size // tiling.lanes
    return {"log_groups": _log2(tiling.groups_per_block), "log_slice": _log2(slice_groups)}


def _log2(power: int) -> int:
    return power.bit_length() - 1
