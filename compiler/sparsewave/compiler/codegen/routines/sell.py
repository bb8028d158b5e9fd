"""Builds the format of `bundle.formats.sell`.

A *member* is a part of a long row, or a row. The parts come first, and then the rows in the order
of their keys. A row that has parts has the key 0, and belongs to no slice.
"""

import operator

from sparsewave.bundle.formats.sell import (
    FAR_BIT,
    HASH_LIMIT,
    HEADER_FIELDS,
    LANES_SHIFT,
    STEPS_MASK,
)
from sparsewave.bundle.formats.tiling import ABSENT, NEAR_LIMIT
from sparsewave.compiler.codegen.primitives.groups import Grid, WaveGroup
from sparsewave.compiler.codegen.primitives.integers import Bounds, Integers, count_of, doublings
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.codegen.routines.split_rows import rank_in_row
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import cond, for_loop, when
from sparsewave.compiler.ir.builder.values import Value, constant, maximum, minimum, select

_FIRST_STEP, _PATTERN_STEP, _BASE_ROW, _BASE_COLUMN = range(HEADER_FIELDS)


@routine
def key_rows_by_length(
    grid: Grid, offsets: Integers, window: Value, longest: Value, keys: Integers
) -> None:
    """Orders the rows by window, and then from the `longest` that stays whole to the shortest."""
    with grid.threads(keys.size()) as row:
        length = offsets.span(row).length()
        keys[row] = select(length <= longest, (row // window + 1) * (longest + 1) - length, 0)


@routine
def mark_slices(
    grid: Grid,
    offsets: Integers,
    part_rows: Integers,
    split_rows: Integers,
    keys: Integers,
    rows: Integers,
    depth: Value,
    longest: Value,
    slice_counts: Integers,
    step_counts: Integers,
) -> None:
    """Counts 1 slice, and its steps, for each member that starts one."""
    members = _Members(offsets, part_rows, split_rows, rows, depth, grid.wave_size)
    with grid.threads(members.count()) as member:
        _, entries, log_lanes = members[member]
        length, at = entries.length(), member - part_rows.size()

        def starts_slice() -> Value:
            """Rows of one window that have the same lanes fill slice after slice."""
            longest_alike = minimum(depth << log_lanes, longest)
            in_run = at - keys.first_at_least(keys[at] + length - longest_alike)
            return count_of((keys[at] > 0) & ((in_run << log_lanes) % grid.wave_size == 0))

        slices = cond(at >= 0, starts_slice, constant(1))
        slice_counts.set_count(member, slices)
        step_counts.set_count(member, slices * entries.chunk_count(constant(1) << log_lanes))


@routine
def fill_slices(
    grid: Grid,
    offsets: Integers,
    columns: Integers,
    part_rows: Integers,
    split_rows: Integers,
    rows: Integers,
    depth: Value,
    numbers: Integers,
    first_steps: Integers,
    slices: Integers,
    shapes: Integers,
    order: Integers,
    patterns: Integers,
    hashes: Integers,
) -> None:
    """Writes all but where each slice's pattern is. Every slice has its own in `patterns`."""
    members = _Members(offsets, part_rows, split_rows, rows, depth, grid.wave_size)
    with grid.groups(WaveGroup, shapes.size()) as wave:
        number, lane = wave.item, wave.member
        first = numbers.last_at_most(number)
        log_lanes, steps = members[first][2], first_steps.span(first)
        member = first + (lane >> log_lanes)
        in_row, last = lane - ((member - first) << log_lanes), members.count() - 1
        is_used = (member <= last) & (numbers[minimum(member, last) + 1] == number + 1)
        row, entries, _ = members[minimum(member, last)]
        row = select(is_used & (in_row == 0), row, ABSENT)

        def slot_at(step: Value) -> tuple[Value, Value]:
            """Returns the position and the column of this lane's slot."""
            position = entries.begin + in_row + ((step - steps.begin) << log_lanes)
            is_entry, empty = is_used & (position < entries.end), (constant(ABSENT),) * 2
            return cond(is_entry, lambda: (position, columns[position]), empty)

        @for_loop(*steps, initial=Bounds.of_nothing())
        def own_columns(step: Value, so_far: Bounds) -> Bounds:
            return so_far.including(slot_at(step)[1])

        own_rows = Bounds.of_nothing().including(row)
        row_bounds, column_bounds = (
            wave.reduce(own, Bounds.joined, own) for own in (own_rows, own_columns)
        )
        patterns[(steps.begin + number) * wave.size + lane] = row = row_bounds.rebased(row)

        @for_loop(*steps, initial=_mixed(_mixed(lane, steps.length()), row))
        def own_hash(step: Value, so_far: Value) -> Value:
            order[step * wave.size + lane], column = slot_at(step)
            column = column_bounds.rebased(column)
            patterns[(step + number + 1) * wave.size + lane] = column
            return _mixed(so_far, column)

        whole_hash = wave.reduce(own_hash, operator.add, own_hash)
        is_far = maximum(row_bounds.reach(), column_bounds.reach()) >= NEAR_LIMIT
        with wave.leader():
            slices[number * HEADER_FIELDS + _FIRST_STEP] = steps.begin
            slices[number * HEADER_FIELDS + _BASE_ROW] = row_bounds.base()
            slices[number * HEADER_FIELDS + _BASE_COLUMN] = column_bounds.base()
            shapes[number] = steps.length() | log_lanes << LANES_SHIFT | count_of(is_far) * FAR_BIT
            hashes[number] = whole_hash % HASH_LIMIT


@routine
def match_patterns(
    grid: Grid,
    slices: Integers,
    shapes: Integers,
    patterns: Integers,
    hashes: Integers,
    by_hash: Integers,
    owners: Integers,
    near_counts: Integers,
    far_counts: Integers,
) -> None:
    """Lets a slice share the pattern of the first with its hash, and counts the steps to keep."""
    with grid.groups(WaveGroup, shapes.size()) as wave:
        number, model = by_hash[wave.item], by_hash[hashes.first_at_least(hashes[wave.item])]
        ours, theirs = (_pattern_of(each, slices, shapes, wave.size) for each in (number, model))
        may_match = (model != number) & (ours.length() == theirs.length())

        @wave.for_loop(Range.up_to(select(may_match, ours.length(), 0)), initial=~may_match)
        def differs(at: Value, so_far: Value) -> Value:
            return so_far | (patterns[ours.begin + at] != patterns[theirs.begin + at])

        is_own = wave.reduce(differs, operator.or_, differs)
        with wave.leader():
            owners[number] = select(is_own, number, model)
            kept, is_far = select(is_own, ours.length() // wave.size, 0), _is_far(shapes[number])
            near_counts.set_count(number, select(~is_far, kept, 0))
            far_counts.set_count(number, select(is_far, kept, 0))


@routine
def pool_patterns(
    grid: Grid,
    slices: Integers,
    shapes: Integers,
    patterns: Integers,
    owners: Integers,
    near_starts: Integers,
    far_starts: Integers,
    near_patterns: Integers,
    far_patterns: Integers,
) -> None:
    """Copies the patterns that are kept, and tells each slice where its own is."""
    with grid.groups(WaveGroup, shapes.size()) as wave:
        number, owner = wave.item, owners[wave.item]
        is_far, pattern = _is_far(shapes[number]), _pattern_of(number, slices, shapes, wave.size)
        start = select(is_far, far_starts[owner], near_starts[owner])
        for pool, is_in_pool in ((near_patterns, ~is_far), (far_patterns, is_far)):
            with when(is_in_pool & (owner == number)), wave.loop(pattern) as at:
                pool[start * wave.size + (at - pattern.begin)] = patterns[at]
        with wave.leader():
            slices[number * HEADER_FIELDS + _PATTERN_STEP] = start


class _Members:
    def __init__(
        self,
        offsets: Integers,
        part_rows: Integers,
        split_rows: Integers,
        rows: Integers,
        depth: Value,
        wave_size: int,
    ) -> None:
        self._offsets, self._part_rows, self._split_rows = offsets, part_rows, split_rows
        self._rows, self._depth, self._wave_size = rows, depth, wave_size

    def count(self) -> Value:
        return self._part_rows.size() + self._rows.size()

    def __getitem__(self, member: Value) -> tuple[Value, Range, Value]:
        """Returns its row, its entries, and log2 of the fewest lanes that keep within the depth."""
        parts, whole_wave = self._part_rows.size(), constant(self._wave_size.bit_length() - 1)

        def of_part() -> tuple[Value, Range, Value]:
            row, rank = self._part_rows[member], rank_in_row(self._split_rows, member)
            return row, self._offsets.span(row).chunk(rank, self._depth << whole_wave), whole_wave

        entries = self._offsets.span(row := self._rows[maximum(member - parts, 0)])
        log_lanes = doublings(self._depth, entries.length(), whole_wave)
        return cond(member < parts, of_part, (row, entries, log_lanes))


def _pattern_of(number: Value, slices: Integers, shapes: Integers, wave_size: int) -> Range:
    """Returns where the slice's own pattern is, before any are shared."""
    first = slices[number * HEADER_FIELDS + _FIRST_STEP] + number
    return Range(first * wave_size, (first + (shapes[number] & STEPS_MASK) + 1) * wave_size)


def _is_far(shape: Value) -> Value:
    return (shape & FAR_BIT) != 0


def _mixed(state: Value, number: Value) -> Value:
    """Returns a hash of 32 bits that has taken in one more number."""
    word = types.integer(32)
    state = (state.to(word) * 31 + number.to(word)) * 0x2C1B3C6D
    return state ^ state >> 15
