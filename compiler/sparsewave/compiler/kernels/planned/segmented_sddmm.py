"""The tuned SDDMM: a group multiplies its segment's row with the rows that its entries name."""

import operator

from sparsewave.compiler.dialect.segmented import SegmentedSddmm
from sparsewave.compiler.ir.builder.control import cond, when
from sparsewave.compiler.ir.builder.values import Value, constant, select
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.planned.output import ScaledOutput
from sparsewave.compiler.kernels.planned.segment_panels import Dense, DotProducts, Share, widened
from sparsewave.compiler.kernels.planned.segments import Chunk, Segment, segments
from sparsewave.compiler.kernels.schedule import Schedule

_Gathered = tuple[list[Share], list[Value]]
"""A chunk's rows of the right operand, and this lane's stored values."""


@lower.register
def lower_segmented_sddmm(op: SegmentedSddmm, schedule: Schedule) -> None:
    out = ScaledOutput(op.out, op.alpha, op.beta)
    lhs, rhs = Dense(op.lhs), Dense(op.rhs)
    with segments(op, schedule, panels=constant(1)) as segment:
        lanes, size = segment.tiling.lanes, segment.tiling.chunk
        start = op.segment_positions[segment.number] + segment.lane
        products = DotProducts(segment, lhs, rhs)

        def entries(chunk: Chunk) -> list[tuple[Value, Value]]:
            """Those that this lane writes: each one's position, and whether it is stored."""
            present = [row.is_present for row in chunk.rows]
            return [
                (start + chunk.first + turn * lanes, is_present & (segment.lane < size))
                for turn, is_present in enumerate(_deal(segment, present))
            ]

        def sample(position: Value, is_stored: Value) -> Value:
            return cond(is_stored, lambda: op.values[position], constant(0, op.values.element))

        def gather(chunk: Chunk) -> _Gathered:
            return products.gather(chunk), [sample(*entry) for entry in entries(chunk)]

        @segment.walk(gather, ())
        def _(chunk: Chunk, gathered: _Gathered, nothing: tuple[()]) -> tuple[()]:
            rows, samples = gathered
            dots = _deal_sums(segment, products.parts(chunk, rows))
            results = map(operator.mul, widened(samples), dots)
            for (position, is_stored), result in zip(entries(chunk), results, strict=True):
                with when(is_stored):
                    out.store(position, result)
            return nothing


def _deal(segment: Segment, items: list[Value]) -> list[Value]:
    """Deals items that every lane has to the group's lanes in turn, like cards."""
    distance = 1
    while distance < segment.tiling.lanes and len(items) > 1:
        items, distance = _halve(segment, items, distance)[0], distance * 2
    return items


def _deal_sums(segment: Segment, parts: list[Value]) -> list[Value]:
    """Adds up each of `parts` over the group, and deals the sums as `_deal` would.

    A lane keeps half of its parts and trades the other half, so n sums take n - 1 shuffles until
    one is left, where a butterfly for each would take n at every distance.
    """
    wave, distance = segment.thread.wave, 1
    while distance < segment.tiling.lanes:
        kept, traded = _halve(segment, parts, distance) if len(parts) > 1 else (parts, parts)
        parts = [k + wave.shuffle_xor(t, distance) for k, t in zip(kept, traded, strict=True)]
        distance *= 2
    return parts


def _halve(segment: Segment, items: list[Value], distance: int) -> tuple[list[Value], list[Value]]:
    """Of each pair of items, this lane's, and that of its partner `distance` away."""
    is_second = (segment.lane & distance) != 0
    pairs = list(zip(items[::2], items[1::2], strict=True))
    return [select(is_second, b, a) for a, b in pairs], [select(is_second, a, b) for a, b in pairs]
