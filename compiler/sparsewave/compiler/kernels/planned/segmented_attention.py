"""The tuned attention: SDDMM's scores feed SpMM's sums through an online softmax, in registers."""

import math
import operator
from functools import partial

from sparsewave.compiler.dialect.segmented import SegmentedAttention
from sparsewave.compiler.ir.builder.values import Value, ceil_div, select
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces import softmax
from sparsewave.compiler.kernels.planned.segment_panels import (
    Dense,
    DotProducts,
    Panel,
    Share,
    add_weighted,
)
from sparsewave.compiler.kernels.planned.segment_teams import State, Team
from sparsewave.compiler.kernels.planned.segments import (
    Chunk,
    Row,
    divide,
    segments,
)
from sparsewave.compiler.kernels.schedule import Schedule


@lower.register
def lower_segmented_attention(op: SegmentedAttention, schedule: Schedule) -> None:
    query, key, *across = map(Dense, (op.query, op.key, op.value, op.output))
    heads, panels_a_head = op.output.size(1), ceil_div(op.output.size(2), op.tiling.panel)
    with segments(op, schedule, heads * panels_a_head) as segment:
        team, tiling = Team(op, segment), segment.tiling
        head, panel = segment.panel, segment.panel.like(0)
        if tiling.deep:
            head, panel = divide(segment.panel, panels_a_head.to(segment.panel.type))
        products = DotProducts(segment, query, key, head.to_index())
        value, output = (
            Panel(segment, dense, panel * tiling.panel, head.to_index()) for dense in across
        )

        def score(row: Row, part: Value) -> Value:
            dot = segment.thread.wave.reduce(part, operator.add, group=tiling.lanes)
            return select(row.is_present, dot * op.scale, -math.inf)

        def gather(chunk: Chunk) -> list[list[Share]]:
            return [products.gather(chunk), value.gather(chunk)]

        @segment.walk(gather, softmax.empty(output.zeros()))
        def state(chunk: Chunk, gathered: list[list[Share]], so_far: State) -> State:
            keys, values = gathered
            scores = list(map(score, chunk.rows, products.parts(chunk, keys)))
            return softmax.include(so_far, scores, partial(add_weighted, values))

        with team.finish(state, softmax.merge) as whole:
            output.store(segment.row, softmax.mean(whole), op.alpha, op.beta)
