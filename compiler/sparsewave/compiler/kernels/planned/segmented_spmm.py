"""The tuned SpMM: a group adds up the dense rows that its segment names."""

from sparsewave.compiler.dialect.segmented import SegmentedSpmm
from sparsewave.compiler.ir.builder.values import Value, ceil_div
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.planned.segment_panels import (
    Dense,
    Panel,
    Share,
    add,
    add_weighted,
    widened,
)
from sparsewave.compiler.kernels.planned.segment_teams import Team
from sparsewave.compiler.kernels.planned.segments import Chunk, segments
from sparsewave.compiler.kernels.schedule import Schedule


@lower.register
def lower_segmented_spmm(op: SegmentedSpmm, schedule: Schedule) -> None:
    operands = Dense(op.b), Dense(op.c)
    with segments(op, schedule, ceil_div(op.c.size(1), op.tiling.panel)) as segment:
        team, start = Team(op, segment), segment.panel * segment.tiling.panel
        b, c = (Panel(segment, dense, start) for dense in operands)

        def gather(chunk: Chunk) -> tuple[list[Value], list[Share]]:
            return segment.stream(op.slot_values, chunk.slot), b.gather(chunk)

        @segment.walk(gather, c.zeros())
        def sums(chunk: Chunk, gathered: tuple[list[Value], list[Share]], so_far: Share) -> Share:
            values, rows = gathered
            return add_weighted(rows, widened(values), so_far)

        with team.finish(sums, add) as totals:
            c.store(segment.row, totals, op.alpha, op.beta)
