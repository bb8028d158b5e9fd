"""Packs a structure into the slices of `sparsewave.bundle.layouts.slices`."""

from dataclasses import dataclass

import numpy as np

from sparsewave.bundle.layouts.products import NEAR_LIMIT
from sparsewave.bundle.layouts.slices import FAR_BIT, HEADER_FIELDS, LANES_SHIFT
from sparsewave.runtime.planning.packing import (
    CHUNK_SLOTS,
    Integers,
    Packing,
    Pieces,
    gathered_columns,
    in_parallel,
    rebase,
    starts_of,
)
from sparsewave.runtime.planning.plan import PADDING


@dataclass(frozen=True)
class Slicing:
    """Which entries each slice takes. A member is a whole row, or a piece of one."""

    wave_size: int
    pieces: Pieces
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
        pieces = Pieces.cut(offsets, wave_size * depth)
        lengths = np.diff(offsets)
        whole = np.flatnonzero(lengths <= wave_size * depth)
        whole = whole[np.argsort((whole // window << 20) - lengths[whole], kind="stable")]
        row = np.concatenate([pieces.row, whole])
        begin = np.concatenate([pieces.begin, offsets[whole]])
        end = np.concatenate([pieces.end, offsets[whole + 1]])

        _, log_lanes = np.frexp((np.maximum(end - begin, 1) - 1) // depth)
        log_lanes[: len(pieces)] = wave_size.bit_length() - 1
        kind = (row // window << 3) + log_lanes
        starts_run = np.diff(kind, prepend=-1) != 0
        starts_run[len(pieces) : len(pieces) + 1] = True
        members = np.arange(len(row))
        in_run = members - np.maximum.accumulate(members * starts_run)
        first = np.flatnonzero((in_run << log_lanes) % wave_size == 0)
        steps = -((begin[first] - end[first]) >> log_lanes[first])
        first_member = np.append(first, len(row))
        return Slicing(wave_size, pieces, row, begin, end, first_member, log_lanes[first], steps)

    @property
    def slot_count(self) -> int:
        return int(self.steps.sum()) * self.wave_size

    def slots(self, slices: Integers) -> tuple[Integers, Integers]:
        """For slices of equal steps: the row that each lane writes, and each slot's position."""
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


def pack_slices(slicing: Slicing, columns: Integers) -> Packing:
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
        is_far[slices] = far = span >= NEAR_LIMIT
        near_patterns = _Patterns.of(slices[~far], patterns[~far].astype(np.int16))
        return near_patterns, _Patterns.of(slices[far], patterns[far])

    chunks = in_parallel(pack, _chunks_of_equal_steps(slicing))
    arrays = {"slices": headers.ravel(), "pieces": slicing.pieces.table}
    for which, (name, dtype) in enumerate({"near": np.int16, "far": columns.dtype}.items()):
        parts = [chunk[which] for chunk in chunks]
        arrays[f"{name}_patterns"] = _pooled(parts, dtype, headers[:, 1], wave_size)
    shapes = slicing.steps | slicing.log_lanes << LANES_SHIFT | is_far * FAR_BIT
    arrays["shapes"] = shapes.astype(np.int16)
    return Packing(arrays, order.ravel(), len(slicing.pieces))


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
        as_bytes = patterns.view(f"V{patterns.shape[1] * patterns.itemsize}").ravel()
        _, firsts, choice = np.unique(as_bytes, return_index=True, return_inverse=True)
        in_order = np.sort(firsts)  # Neighbouring slices should read neighbouring memory.
        return _Patterns(slices, patterns[in_order], np.searchsorted(in_order, firsts)[choice])


def _pooled(parts: list[_Patterns], dtype: object, first_steps: Integers, lanes: int) -> Integers:
    """All distinct patterns end to end. Notes in `first_steps` where each slice's starts."""
    pool, size = [np.empty(0, dtype)], 0
    for width in sorted({part.distinct.shape[1] for part in parts}):
        alike = [part for part in parts if part.distinct.shape[1] == width]
        merged = _Patterns.of(np.empty(0), np.concatenate([part.distinct for part in alike]))
        for part, first in zip(alike, starts_of([len(part.distinct) for part in alike])):
            first_steps[part.slices] = (size + merged.choice[first + part.choice] * width) // lanes
        pool.append(merged.distinct.ravel())
        size += merged.distinct.size
    return np.concatenate(pool)
