"""Cuts rows into segments, and lays those out as `bundle.formats.segments` describes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsewave.bundle.formats.segments import LARGEST_IN_BLOCK, LARGEST_IN_SLICE, OWN_SPAN
from sparsewave.bundle.formats.tiling import ABSENT, SHUFFLE_REACH, Tiling
from sparsewave.runtime.execution.plan import PADDING, Integers, Packing
from sparsewave.runtime.formats.packing import gathered_columns, starts_of
from sparsewave.runtime.formats.structure import inverse
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.structure import expand_offsets

_MOST_SLOTS_IN_32_BITS = 2**31 - 2**16
"""A kernel also numbers the line after the last."""
_FEW_SEGMENTS = 4


@dataclass(frozen=True)
class Cut:
    """How rows become segments. Kernels do not depend on it."""

    steps: int
    """The chunks that a segment should have at most."""
    patience: int
    """The chunks that it may have, where the alternative is to split a row among blocks."""
    window: int
    """The neighbouring rows among which segments are sorted by length."""


class _Runs(NamedTuple):
    """Segments in the order of their groups, with empty ones wherever a group has no work."""

    rows: Integers
    begins: Integers
    lengths: Integers
    strides: Integers
    """From the start of one of its chunks to that of the next."""


def pack_for_map(csr: Csr, tiling: Tiling, cut: Cut, wave_size: int) -> Packing:
    """A map has one result for each entry, so its segments need not meet."""
    counts = _ceil_div(np.diff(csr.offsets), tiling.chunk * cut.steps)
    rows = np.flatnonzero(counts)
    runs = _divide(csr, rows, counts[rows], tiling.chunk)
    steps = _ceil_div(runs.lengths, tiling.chunk)
    # Long rows' segments go by column, so that those which run together share dense rows.
    first_columns = np.where(counts[runs.rows] > _FEW_SEGMENTS, csr.columns[runs.begins], 0)
    order = _sorted_by(runs.rows // cut.window, -steps, first_columns)
    runs = _placed(runs, inverse(order), tiling)
    arrays, slots = _lay_out(csr, runs, tiling, wave_size)
    arrays["segment_positions"] = runs.begins.astype(slots.dtype)
    return Packing(arrays, reasons=(_describe(csr, runs, slots),))


def pack_for_reduction(csr: Csr, tiling: Tiling, cut: Cut, wave_size: int) -> Packing:
    """A reduction has one result for each row, so an empty row gets a segment too."""
    chunks = _ceil_div(np.diff(csr.offsets), tiling.chunk)
    levels, parts = _spans(chunks, tiling, cut)
    counts = parts << levels

    # Rows that need a barrier go ahead of all windows: they take longest, and hold up no others.
    is_wide = (tiling.lanes << levels > SHUFFLE_REACH) | (parts > 1)
    windows = np.where(is_wide, 0, 1 + np.arange(len(chunks)) // cut.window)
    rows = _sorted_by(windows, -counts, -_ceil_div(chunks, counts))
    counts, windows = counts[rows], windows[rows]

    # Each window starts a slice. Spans then shrink from one to the next, so all are aligned.
    taken = np.bincount(windows, counts).astype(np.int64)
    gaps = -taken % (wave_size // tiling.lanes)
    places = np.arange(counts.sum()) + np.repeat(starts_of(gaps)[:-1], taken)
    runs = _divide(csr, rows, parts[rows], tiling.chunk)
    runs = _placed(_dealt(runs, 1 << levels[runs.rows], tiling.chunk), places, tiling)

    arrays, slots = _lay_out(csr, runs, tiling, wave_size)
    arrays["segment_spans"] = _span_fields(np.append(levels, 0)[runs.rows], tiling, wave_size)
    split = parts[rows[: np.count_nonzero(parts > 1)]]
    ranges = np.column_stack([starts_of(split)[:-1], split])
    arrays["split_rows"] = np.repeat(ranges, split, axis=0).astype(slots.dtype).ravel()
    sharing = (
        f"{np.count_nonzero(counts > 1):,} rows are shared among groups, and {len(split):,} of "
        "those among blocks, whose last combines the parts in order"
    )
    return Packing(arrays, slots, int(split.sum()), reasons=(_describe(csr, runs, slots), sharing))


def _spans(chunks: Integers, tiling: Tiling, cut: Cut) -> tuple[Integers, Integers]:
    """Returns log2 of each row's span, and the number of parts into which it is split."""
    groups = tiling.groups_per_block
    limits = cut.steps << np.arange(groups.bit_length() - 1)
    levels = np.searchsorted(limits, chunks)
    parts = np.ones_like(levels)
    long = np.flatnonzero(chunks > groups * cut.patience)
    # One group adds up a row's parts, so there should be no more of them than each has steps.
    steps = chunks[long] / groups
    parts[long] = np.ceil(np.minimum(steps / cut.steps, 2 * np.sqrt(steps)))
    return levels, parts


def _span_fields(levels: Integers, tiling: Tiling, wave_size: int) -> Integers:
    """Returns `segment_spans`, given log2 of each segment's span."""
    levels = levels.astype(np.int16)
    fields = levels << OWN_SPAN
    for field, lanes in ((LARGEST_IN_SLICE, wave_size), (LARGEST_IN_BLOCK, tiling.block_size)):
        groups = lanes // tiling.lanes
        fields |= np.repeat(levels.reshape(-1, groups).max(axis=1) << field, groups)
    return fields


def _divide(csr: Csr, rows: Integers, counts: Integers, chunk: int) -> _Runs:
    """Cuts each of `rows` into its count of runs, with whole chunks as evenly as can be."""
    begins, ends = csr.offsets[rows].astype(np.int64), csr.offsets[rows + 1]
    chunks = _ceil_div(ends - begins, chunk)
    owners, ranks = _enumerate(counts)
    begins, ends, chunks, counts = (array[owners] for array in (begins, ends, chunks, counts))

    def boundary(rank: Integers) -> Integers:
        return np.asarray(np.minimum(begins + _ceil_div(rank * chunks, counts) * chunk, ends))

    firsts = boundary(ranks)
    return _Runs(rows[owners], firsts, boundary(ranks + 1) - firsts, np.full(len(owners), chunk))


def _dealt(runs: _Runs, spans: Integers, chunk: int) -> _Runs:
    """Deals each run's chunks to its span in turn, so that groups sweep the columns together."""
    owners, ranks = _enumerate(spans)
    strides, skipped = spans[owners] * chunk, ranks * chunk
    rounds, rest = np.divmod(runs.lengths[owners], strides)
    lengths = rounds * chunk + np.clip(rest - skipped, 0, chunk)
    return _Runs(runs.rows[owners], runs.begins[owners] + skipped, lengths, strides)


def _placed(runs: _Runs, places: Integers, tiling: Tiling) -> _Runs:
    """Gives each segment the group of that number, and fills the last block."""
    total = int(places.max(initial=-1)) + 1
    total += -total % tiling.groups_per_block
    placed = _Runs(np.full(total, ABSENT), *np.zeros((3, total), np.int64))
    for destination, source in zip(placed, runs, strict=True):
        destination[places] = source
    return placed


def _lay_out(
    csr: Csr, runs: _Runs, tiling: Tiling, wave_size: int
) -> tuple[dict[str, Integers], Integers]:
    """Returns the arrays that every kernel walks, and the CSR position behind each slot."""
    chunk = tiling.chunk
    begins = runs.begins.reshape(-1, wave_size // tiling.lanes)
    lengths, strides = runs.lengths.reshape(begins.shape), runs.strides.reshape(begins.shape)
    later_lines = np.maximum(_ceil_div(lengths.max(axis=1), chunk) - 1, 0)
    slices, steps = _enumerate(later_lines)
    slots = (len(begins) + len(slices)) * begins.shape[1] * chunk
    index = csr.columns.dtype if slots <= _MOST_SLOTS_IN_32_BITS else np.dtype(np.int64)
    done = steps[:, None] + 1
    firsts = np.concatenate([begins, begins[slices] + done * strides[slices]]).astype(index).ravel()
    left = np.concatenate([lengths, lengths[slices] - done * chunk]).astype(index).ravel()

    order = np.empty((len(firsts), chunk), index)
    for slot in range(chunk):
        order[:, slot] = np.where(left > slot, firsts + slot, PADDING)
    arrays = {
        "slot_columns": gathered_columns(csr.columns, order.ravel()),
        "slice_starts": starts_of(later_lines).astype(index),
        "segment_rows": runs.rows.astype(index),
    }
    return arrays, order.ravel()


def _describe(csr: Csr, runs: _Runs, slots: Integers) -> str:
    longest = int(runs.lengths.max(initial=0))
    return (
        f"{np.count_nonzero(runs.rows != ABSENT):,} segments of up to {longest:,} entries "
        f"take {len(slots):,} slots for {csr.nnz:,} entries"
    )


def _sorted_by(*keys: Integers) -> Integers:
    """Returns the stable order of integer keys, of which the first counts most."""
    return np.lexsort(keys[::-1])


def _enumerate(counts: Integers) -> tuple[Integers, Integers]:
    """[2, 0, 1] gives the owners [0, 0, 2] and the ranks [0, 1, 0]."""
    starts = starts_of(counts)
    owners = expand_offsets(starts)
    return owners, np.arange(len(owners)) - starts[owners]


def _ceil_div(counts: Integers, divisor: Integers | int) -> Integers:
    return np.asarray(-(-counts // divisor))
