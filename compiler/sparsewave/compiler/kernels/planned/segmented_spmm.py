"""The tuned SpMM: a group adds up the dense rows that its segment names."""

from sparsewave.compiler.dialect.segmented import SegmentedSpmm
from sparsewave.compiler.ir.builder.values import ceil_div, fma
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.planned.segment_panels import Dense, Panel, Share, add, widened
from sparsewave.compiler.kernels.planned.segment_teams import Team
from sparsewave.compiler.kernels.planned.segments import Chunk, segments
from sparsewave.compiler.kernels.schedule import Schedule


@lower.register
def lower_segmented_spmm(op: SegmentedSpmm, schedule: Schedule) -> None:
    operands = Dense(op.b), Dense(op.c)
    with segments(op, schedule, ceil_div(op.c.size(1), op.tiling.panel)) as segment:
        team, start = Team(op, segment), segment.panel * segment.tiling.panel
        b, c = (Panel(segment, dense, start) for dense in operands)

        @segment.walk(b.gather, c.zeros(), op.slot_values)
        def sums(chunk: Chunk, rows: list[Share], so_far: Share) -> Share:
            for value, row in zip(chunk.values, map(widened, rows), strict=True):
                so_far = [fma(value, *pair) for pair in zip(row, so_far, strict=True)]
            return so_far

        with team.finish(sums, add) as totals:
            c.store(segment.row, totals, op.alpha, op.beta)
