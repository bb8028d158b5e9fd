"""Builds the format of `bundle.formats.segments`.

One routine for reductions and one for maps give each group its segment, as a row, a first
position and a length. The rest lay those out. A reduction sorts rows by their *size*: log2 of the
span, plus the number of parts after the first; or -1 for a row that gets no segment.
"""

from sparsewave.bundle.formats.segments import (
    FEW_SEGMENTS,
    LARGEST_IN_BLOCK,
    LARGEST_IN_SLICE,
    OWN_SPAN,
)
from sparsewave.bundle.formats.tiling import ABSENT
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.integers import Integers, doublings, first_where
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.codegen.routines.split_rows import store_part
from sparsewave.compiler.ir.builder.control import cond, for_loop, loop, when
from sparsewave.compiler.ir.builder.values import (
    Value,
    ceil_div,
    constant,
    maximum,
    minimum,
    select,
)

_MOST_PARTS = 1 << 20
"""Its square, times a block's groups, stays far from overflowing."""


@routine
def size_rows(
    grid: Grid,
    offsets: Integers,
    chunk: Value,
    steps: Value,
    patience: Value,
    window: Value,
    log_groups: Value,
    narrow_size: Value,
    empty_size: Value,
    size_count: Value,
    step_count: Value,
    sizes: Integers,
    keys: Integers,
) -> None:
    """Gives each row its size, and a key by window, falling size and falling steps.

    Rows that need a barrier go ahead of all windows: they take longest, and hold up no others.
    """
    with grid.threads(sizes.size()) as row:
        chunks = offsets.span(row).chunk_count(chunk)
        log_span = doublings(steps, chunks, log_groups)
        # One group adds up a row's parts, so their number grows only as the root of its length.
        most = minimum(ceil_div(chunks, steps << log_groups), _MOST_PARTS)
        candidates = Range(constant(1), select(chunks > patience << log_groups, most, 1))
        parts = first_where(lambda parts: (parts * parts) << log_groups >= 4 * chunks, candidates)
        sizes[row] = size = select(chunks > 0, log_span + parts - 1, empty_size)
        own_window = select(size <= narrow_size, row // window + 1, 0)
        by_size = (own_window + 1) * size_count - (size + 2)
        keys[row] = (by_size + 1) * step_count - (ceil_div(chunks, parts << log_span) + 1)


@routine
def count_segments(
    grid: Grid, rows: Integers, sizes: Integers, log_groups: Value, counts: Integers
) -> None:
    with grid.threads(rows.size()) as at:
        log_span, parts = _span_and_parts(sizes[rows[at]], log_groups)
        counts.set_count(at, parts << log_span)


@routine
def pad_windows(
    grid: Grid,
    rows: Integers,
    sizes: Integers,
    keys: Integers,
    starts: Integers,
    keys_in_window: Value,
    log_slice: Value,
    log_groups: Value,
    counts: Integers,
) -> None:
    """Counts the rows' segments again, with each window filled up to a slice, and last the parts.

    Spans shrink from one row of a window to the next, so all of them are then aligned.
    """
    with grid.threads(rows.size()) as at:
        first_key, segments = keys[at] - keys[at] % keys_in_window, starts.span(at)
        following = minimum(at + 1, rows.size() - 1)

        def gap() -> Value:
            taken = segments.end - starts[keys.first_at_least(first_key)]
            return -taken & ((constant(1) << log_slice) - 1)

        ends_window = keys[following] >= first_key + keys_in_window
        counts.set_count(at, segments.length() + cond(ends_window, gap, constant(0)))
        with when(at == 0):
            whole = first_where(lambda at: sizes[rows[at]] <= log_groups, Range.up_to(rows.size()))
            counts[rows.size() + 1] = starts[whole] >> log_groups


@routine
def deal_rows(
    grid: Grid,
    offsets: Integers,
    rows: Integers,
    sizes: Integers,
    starts: Integers,
    chunk: Value,
    log_groups: Value,
    segment_rows: Integers,
    begins: Integers,
    lengths: Integers,
    log_spans: Integers,
    split_rows: Integers,
) -> None:
    """Deals each part's chunks to its span in turn, so that groups sweep the columns together."""
    with grid.threads(segment_rows.size()) as group:
        at = minimum(starts.last_at_most(group), rows.size() - 1)
        row, rank = rows[at], group - starts[at]
        log_span, parts = _span_and_parts(sizes[row], log_groups)
        part = rank >> log_span
        skipped, stride = (rank - (part << log_span)) * chunk, chunk << log_span

        def dealt() -> tuple[Value, ...]:
            entries = _share(offsets.span(row), part, parts, chunk)
            rounds, rest = entries.length() // stride, entries.length() % stride
            length = rounds * chunk + minimum(maximum(rest - skipped, 0), chunk)
            with when((parts > 1) & (skipped == 0)):
                store_part(split_rows, group >> log_groups, starts[at] >> log_groups, parts)
            return row, entries.begin + skipped, length, log_span

        segment = cond(part < parts, dealt, tuple(map(constant, (ABSENT, 0, 0, 0))))
        segment_rows[group], begins[group], lengths[group], log_spans[group] = segment


@routine
def list_spans(
    grid: Grid, log_spans: Integers, log_slice: Value, log_groups: Value, spans: Integers
) -> None:
    """Writes `segment_spans`. A slice's first segment has its largest span."""
    with grid.threads(spans.size()) as group:
        block, slice_groups = group >> log_groups << log_groups, constant(1) << log_slice

        @for_loop(block, block + (constant(1) << log_groups), slice_groups, initial=constant(0))
        def in_block(first: Value, so_far: Value) -> Value:
            return maximum(so_far, log_spans[first])

        own, in_slice = log_spans[group], log_spans[group >> log_slice << log_slice]
        spans[group] = own << OWN_SPAN | in_slice << LARGEST_IN_SLICE | in_block << LARGEST_IN_BLOCK


@routine
def count_pieces(grid: Grid, offsets: Integers, capacity: Value, counts: Integers) -> None:
    """Counts each row's segments in a map."""
    with grid.threads(offsets.size() - 1) as row:
        counts.set_count(row, offsets.span(row).chunk_count(capacity))


@routine
def key_pieces(
    grid: Grid,
    offsets: Integers,
    columns: Integers,
    starts: Integers,
    chunk: Value,
    steps: Value,
    window: Value,
    column_shift: Value,
    column_count: Value,
    keys: Integers,
) -> None:
    """Orders a map's segments by window and falling steps.

    Long rows' segments then go by column, so that those which run together share dense rows.
    """
    with grid.threads(keys.size()) as segment:
        row, entries = _piece(offsets, starts, segment, chunk)
        is_long = starts.span(row).length() > FEW_SEGMENTS
        column = select(is_long, columns[entries.begin] >> column_shift, 0)
        by_steps = (row // window + 1) * steps - entries.chunk_count(chunk)
        keys[segment] = by_steps * column_count + column


@routine
def place_pieces(
    grid: Grid,
    offsets: Integers,
    starts: Integers,
    order: Integers,
    chunk: Value,
    segment_rows: Integers,
    begins: Integers,
    lengths: Integers,
) -> None:
    with grid.threads(segment_rows.size()) as group:
        idle = constant(ABSENT), Range.up_to(constant(0))
        segment_rows[group], entries = cond(
            group < order.size(), lambda: _piece(offsets, starts, order[group], chunk), idle
        )
        begins[group], lengths[group] = entries.begin, entries.length()


@routine
def count_lines(
    grid: Grid, lengths: Integers, chunk: Value, log_slice: Value, counts: Integers
) -> None:
    """Counts the lines that each slice has after its first."""
    with grid.threads(counts.size() - 1) as number:

        @for_loop(number << log_slice, (number + 1) << log_slice, initial=constant(1))
        def longest(group: Value, so_far: Value) -> Value:
            return maximum(so_far, lengths[group])

        counts.set_count(number, (longest - 1) // chunk)


@routine
def fill_lines(
    grid: Grid,
    columns: Integers,
    slice_starts: Integers,
    begins: Integers,
    lengths: Integers,
    log_spans: Integers,
    chunk: Value,
    log_slice: Value,
    slot_columns: Integers,
    order: Integers,
) -> None:
    """A thread writes one chunk. A map has no `log_spans`, and needs no `order`."""
    slices = slice_starts.size() - 1
    with grid.threads(slot_columns.size() // chunk) as number:
        line = number >> log_slice

        def of_later_line() -> tuple[Value, Value]:
            owner = slice_starts.last_at_most(line - slices)
            return owner, line - slices - slice_starts[owner] + 1

        owner, step = cond(line >= slices, of_later_line, (line, constant(0)))
        group = number + ((owner - line) << log_slice)
        log_span = cond(log_spans.size() > 0, lambda: log_spans[group], constant(0))
        first, left = begins[group] + ((step * chunk) << log_span), lengths[group] - step * chunk
        with loop(0, chunk) as slot:
            place, is_used = number * chunk + slot, slot < left
            slot_columns[place] = cond(is_used, lambda: columns[first + slot], constant(ABSENT))
            with when(order.size() > 0):
                order[place] = select(is_used, first + slot, ABSENT)


def _span_and_parts(size: Value, log_groups: Value) -> tuple[Value, Value]:
    log_span = minimum(maximum(size, 0), log_groups)
    return log_span, size - log_span + 1


def _piece(
    offsets: Integers, starts: Integers, segment: Value, chunk: Value
) -> tuple[Value, Range]:
    """Returns the row and the entries of a map's segment."""
    siblings = starts.span(row := starts.last_at_most(segment))
    return row, _share(offsets.span(row), segment - siblings.begin, siblings.length(), chunk)


def _share(entries: Range, rank: Value, count: Value, chunk: Value) -> Range:
    """Returns one of `count` shares of a row, which have whole chunks as evenly as can be."""
    chunks = entries.chunk_count(chunk)
    begin, end = (entries.begin + ceil_div(at * chunks, count) * chunk for at in (rank, rank + 1))
    return Range(minimum(begin, entries.end), minimum(end, entries.end))
