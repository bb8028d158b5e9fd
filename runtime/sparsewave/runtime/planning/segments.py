"""Cuts rows into segments, and lays those out as `bundle.layouts.segments` describes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sparsewave.bundle.elements import accumulator_of, element_of
from sparsewave.bundle.layouts.segments import (
    ABSENT,
    LARGEST_IN_BLOCK,
    LARGEST_IN_SLICE,
    OWN_TEAM,
    SHUFFLE_REACH,
    Tiling,
)
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.structure import expand_offsets
from sparsewave.runtime.planning.packing import Integers, gathered_columns, starts_of
from sparsewave.runtime.planning.plan import PADDING, Scratch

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


@dataclass(frozen=True)
class Segments:
    arrays: dict[str, Integers]
    order: Integers
    """The CSR position behind each slot, or `PADDING`."""
    pieces: int
    reasons: tuple[str, ...]

    @property
    def index(self) -> str:
        """The arrays' element type. Padding can take them past the matrix's own."""
        return element_of(self.order.dtype)

    def workspace(
        self, value: str, tiling: Tiling, panels: int, extra_words: int = 0
    ) -> dict[str, Scratch]:
        """Where pieces meet: each lane leaves its sums and `extra_words`, and takes a ticket."""
        lanes = panels * self.pieces * tiling.lanes
        words = tiling.vector * tiling.vectors + extra_words
        return {
            "partials": Scratch(accumulator_of(value), (lanes * words,)),
            "tickets": Scratch("i32", (lanes,)),
        }


def independent_segments(csr: Csr, tiling: Tiling, cut: Cut, wave_size: int) -> Segments:
    """For an operation with one result for each entry, whose segments need not meet."""
    counts = _ceil_div(np.diff(csr.offsets), tiling.chunk * cut.steps)
    rows = np.flatnonzero(counts)
    runs = _divide(csr, rows, counts[rows], tiling.chunk)
    steps = _ceil_div(runs.lengths, tiling.chunk)
    # Long rows' segments go by column, so that those which run together share dense rows.
    first_columns = np.where(counts[runs.rows] > _FEW_SEGMENTS, csr.columns[runs.begins], 0)
    order = _sorted_by(runs.rows // cut.window, -steps, first_columns)
    places = np.empty_like(order)
    places[order] = np.arange(len(order))
    runs = _placed(runs, places, tiling)
    arrays, slots = _lay_out(csr, runs, tiling, wave_size)
    arrays["segment_positions"] = runs.begins.astype(slots.dtype)
    return Segments(arrays, slots, 0, (_describe(csr, runs, slots),))


def teamed_segments(
    csr: Csr, tiling: Tiling, cut: Cut, wave_size: int, consecutive: bool = False
) -> Segments:
    """For an operation with one result for each row, empty ones included.

    A kernel that counts its way through a segment's CSR positions needs them `consecutive`.
    """
    chunks = _ceil_div(np.diff(csr.offsets), tiling.chunk)
    levels, pieces = _teams(chunks, tiling, cut)
    counts = pieces << levels

    # Rows that need a barrier go ahead of all windows: they take longest, and hold up no others.
    is_wide = (tiling.lanes << levels > SHUFFLE_REACH) | (pieces > 1)
    windows = np.where(is_wide, 0, 1 + np.arange(len(chunks)) // cut.window)
    rows = _sorted_by(windows, -counts, -_ceil_div(chunks, counts))
    counts, windows = counts[rows], windows[rows]

    # Each window starts a slice. Teams then shrink from one to the next, so all are aligned.
    taken = np.bincount(windows, counts).astype(np.int64)
    gaps = -taken % (wave_size // tiling.lanes)
    places = np.arange(counts.sum()) + np.repeat(starts_of(gaps)[:-1], taken)
    runs = _divide(csr, rows, counts if consecutive else pieces[rows], tiling.chunk)
    if not consecutive:
        runs = _dealt(runs, 1 << levels[runs.rows], tiling.chunk)
    runs = _placed(runs, places, tiling)

    arrays, slots = _lay_out(csr, runs, tiling, wave_size)
    arrays["segment_teams"] = _team_fields(np.append(levels, 0)[runs.rows], tiling, wave_size)
    split = pieces[rows[: np.count_nonzero(pieces > 1)]]
    ranges = np.column_stack([starts_of(split)[:-1], split])
    arrays["pieces"] = np.repeat(ranges, split, axis=0).astype(slots.dtype).ravel()
    sharing = (
        f"{np.count_nonzero(counts > 1):,} rows are shared among groups, and {len(split):,} of "
        "those among blocks, whose last adds the pieces in order"
    )
    return Segments(arrays, slots, int(split.sum()), (_describe(csr, runs, slots), sharing))


def _teams(chunks: Integers, tiling: Tiling, cut: Cut) -> tuple[Integers, Integers]:
    """For each row, the logarithm of its teams' size, and how many teams it has."""
    groups = tiling.groups_per_block
    limits = cut.steps << np.arange(groups.bit_length() - 1)
    levels = np.searchsorted(limits, chunks)
    pieces = np.ones_like(levels)
    long = np.flatnonzero(chunks > groups * cut.patience)
    # One group adds up a row's pieces, so there should be no more of them than each has steps.
    steps = chunks[long] / groups
    pieces[long] = np.ceil(np.minimum(steps / cut.steps, 2 * np.sqrt(steps)))
    return levels, pieces


def _team_fields(levels: Integers, tiling: Tiling, wave_size: int) -> Integers:
    """`segment_teams`, given the logarithm of the size of each segment's team."""
    levels = levels.astype(np.int16)
    fields = levels << OWN_TEAM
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


def _dealt(runs: _Runs, teams: Integers, chunk: int) -> _Runs:
    """Deals each run's chunks to a team in turn, so that all groups sweep the columns together."""
    owners, ranks = _enumerate(teams)
    strides, skipped = teams[owners] * chunk, ranks * chunk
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
    """The arrays with which any kernel walks segments, and the CSR position behind each slot."""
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
    """The stable order of integer keys, of which the first counts most."""
    return np.lexsort(keys[::-1])


def _enumerate(counts: Integers) -> tuple[Integers, Integers]:
    """[2, 0, 1] gives the owners [0, 0, 2] and the ranks [0, 1, 0]."""
    starts = starts_of(counts)
    owners = expand_offsets(starts)
    return owners, np.arange(len(owners)) - starts[owners]


def _ceil_div(counts: Integers, divisor: Integers | int) -> Integers:
    return np.asarray(-(-counts // divisor))
