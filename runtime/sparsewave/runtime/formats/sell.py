"""Packs a structure into the SELL of `sparsewave.bundle.formats.sell`."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from sparsewave.bundle.chips import Target
from sparsewave.bundle.formats.sell import FAR_BIT, HEADER_FIELDS, LANES_SHIFT, SellKernel
from sparsewave.bundle.formats.tiling import NEAR_LIMIT
from sparsewave.runtime.execution.plan import PADDING, Integers, Packing
from sparsewave.runtime.formats.packing import (
    CHUNK_SLOTS,
    RowParts,
    gathered_columns,
    in_parallel,
    rebase,
    starts_of,
)
from sparsewave.runtime.formats.schedule import Settings, settings_of


@dataclass(frozen=True)
class SellFormat:
    kernel: SellKernel
    depth: int
    """The most entries that a lane takes."""
    window: int
    """Rows are sorted by length among this many, or a wave's if those are more."""
    name: ClassVar[str] = "slices"
    """As users and tuning records call it."""

    @property
    def in_flight(self) -> int:
        return self.kernel.batch

    def settings(self) -> Settings:
        return settings_of(self.kernel, depth=self.depth, window=self.window)

    def in_blocks_of(self, threads: int) -> "SellFormat":
        return replace(self, kernel=replace(self.kernel, block_size=threads))

    def cut(self, offsets: Integers, target: Target) -> "Slicing":
        window = max(self.window, target.wave_size)  # No slice spans two windows.
        return Slicing.of(offsets, target.wave_size, self.depth, window)

    def pack(self, offsets: Integers, columns: Integers, target: Target) -> Packing:
        return _pack(self.cut(offsets, target), columns)


@dataclass(frozen=True)
class Slicing:
    """Which entries each slice takes. A member is a whole row, or a part of one."""

    wave_size: int
    parts: RowParts
    row: Integers
    """By member, as are `begin` and `end`."""
    begin: Integers
    end: Integers
    first_member: Integers
    """By slice, as are the rest. It has the member count at its end."""
    log_lanes: Integers
    steps: Integers

    @staticmethod
    def of(offsets: Integers, wave_size: int, depth: int, window: int) -> "Slicing":
        """Each row gets the fewest lanes that leave none more than `depth` entries.

        Rows are sorted by length within each `window` of them, so that a slice's are alike.
        """
        parts = RowParts.cut(offsets, wave_size * depth)
        lengths = np.diff(offsets)
        whole = np.flatnonzero(lengths <= wave_size * depth)
        by_window_then_longest = whole // window * (wave_size * depth + 1) - lengths[whole]
        whole = whole[np.argsort(by_window_then_longest, kind="stable")]
        row = np.concatenate([parts.row, whole])
        begin = np.concatenate([parts.begin, offsets[whole]])
        end = np.concatenate([parts.end, offsets[whole + 1]])

        _, log_lanes = np.frexp((np.maximum(end - begin, 1) - 1) // depth)
        log_lanes[: len(parts)] = wave_size.bit_length() - 1
        # A run of members with one window and one number of lanes fills slice after slice.
        starts_run = (np.diff(row // window, prepend=-1) | np.diff(log_lanes, prepend=-1)) != 0
        members = np.arange(len(row))
        in_run = members - np.maximum.accumulate(members * starts_run)
        first = np.flatnonzero((in_run << log_lanes) % wave_size == 0)
        steps = -((begin[first] - end[first]) >> log_lanes[first])
        first_member = np.append(first, len(row))
        return Slicing(wave_size, parts, row, begin, end, first_member, log_lanes[first], steps)

    @property
    def slot_count(self) -> int:
        return int(self.steps.sum()) * self.wave_size

    def slots(self, slices: Integers) -> tuple[Integers, Integers]:
        """Returns each lane's row and each slot's position, for slices of equal steps."""
        lane, log_lanes = np.arange(self.wave_size), self.log_lanes[slices, None]
        member = self.first_member[slices, None] + (lane >> log_lanes)
        is_used = member < self.first_member[slices + 1, None]
        member *= is_used
        in_row = lane & (1 << log_lanes) - 1
        rows = np.where(is_used & (in_row == 0), self.row[member], PADDING)
        begin, end = self.begin[member] + in_row, self.end[member] * is_used
        positions = begin[:, None] + (np.arange(self.steps[slices[0]]) << log_lanes)[..., None]
        positions[positions >= end[:, None]] = PADDING
        return rows, positions.reshape(len(slices), -1)


def _pack(slicing: Slicing, columns: Integers) -> Packing:
    count, wave_size = len(slicing.steps), slicing.wave_size
    first_steps = starts_of(slicing.steps)
    headers = np.zeros((count, HEADER_FIELDS), columns.dtype)
    headers[:, 0] = first_steps[:-1]
    order = np.empty((first_steps[-1], wave_size), columns.dtype)
    is_far = np.zeros(count, bool)

    def pack(slices: Integers) -> tuple[_Patterns, _Patterns]:
        rows, positions = slicing.slots(slices)
        steps = first_steps[slices, None] + np.arange(slicing.steps[slices[0]])
        order[steps.ravel()] = positions.reshape(-1, wave_size)
        patterns = np.hstack([rows, gathered_columns(columns, positions)], dtype=columns.dtype)
        headers[slices, 2], span = rebase(patterns[:, :wave_size])
        if positions.size:
            headers[slices, 3], column_span = rebase(patterns[:, wave_size:])
            span = np.maximum(span, column_span)
        is_far[slices] = wide = span >= NEAR_LIMIT
        near_patterns = _Patterns.of(slices[~wide], patterns[~wide].astype(np.int16))
        return near_patterns, _Patterns.of(slices[wide], patterns[wide])

    chunks = in_parallel(pack, _chunks_of_equal_steps(slicing))
    near = _pooled([part for part, _ in chunks], np.int16, headers[:, 1], wave_size)
    far = _pooled([part for _, part in chunks], columns.dtype, headers[:, 1], wave_size)
    shapes = slicing.steps | slicing.log_lanes << LANES_SHIFT | is_far * FAR_BIT
    arrays = {
        "slices": headers.ravel(),
        "shapes": shapes.astype(np.int16),
        "near_patterns": near,
        "far_patterns": far,
        "split_rows": slicing.parts.table,
    }
    mostly_shared = 2 * (near.size + far.size) < order.size
    return Packing(arrays, order.ravel(), len(slicing.parts), is_compact=mostly_shared)


def _chunks_of_equal_steps(slicing: Slicing) -> list[Integers]:
    chunks = []
    for steps in np.unique(slicing.steps):
        slices = np.flatnonzero(slicing.steps == steps)
        slots = len(slices) * (steps + 1) * slicing.wave_size
        chunks += np.array_split(slices, -(-slots // CHUNK_SLOTS))
    return chunks


@dataclass(frozen=True)
class _Patterns:
    """The patterns of some slices of equal steps, with each distinct one held once."""

    slices: Integers
    distinct: Integers
    choice: Integers

    @staticmethod
    def of(slices: Integers, patterns: Integers) -> "_Patterns":
        return _Patterns(slices, *_distinct_rows(patterns))


def _distinct_rows(table: Integers) -> tuple[Integers, Integers]:
    """Returns the distinct rows, and for each row of `table` its place among them."""
    as_bytes = table.view(f"V{table.shape[1] * table.itemsize}").ravel()
    _, firsts, choice = np.unique(as_bytes, return_index=True, return_inverse=True)
    in_order = np.sort(firsts)  # Neighbouring slices should read neighbouring memory.
    return table[in_order], np.searchsorted(in_order, firsts)[choice]


def _pooled(
    parts: list[_Patterns], dtype: DTypeLike, first_steps: Integers, lanes: int
) -> Integers:
    """Returns the distinct patterns end to end, and notes in `first_steps` where each starts."""
    pool: list[Integers] = [np.empty(0, dtype)]
    size = 0
    for width in sorted({part.distinct.shape[1] for part in parts}):
        alike = [part for part in parts if part.distinct.shape[1] == width]
        distinct, places = _distinct_rows(np.concatenate([part.distinct for part in alike]))
        for part in alike:
            first_steps[part.slices] = (size + places[part.choice] * width) // lanes
            places = places[len(part.distinct) :]
        pool.append(distinct.ravel())
        size += distinct.size
    return np.concatenate(pool)
