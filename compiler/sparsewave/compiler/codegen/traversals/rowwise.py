"""A traversal of plain CSR that searches for nothing, but waits for the longest row."""

from collections.abc import Mapping
from dataclasses import dataclass

from sparsewave.compiler.codegen.evaluation import BoundComputation
from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.codegen.primitives.lane_groups import LaneGroup, Span
from sparsewave.compiler.codegen.primitives.ranges import divide
from sparsewave.compiler.codegen.traversals.row_walk import walk_row
from sparsewave.compiler.codegen.traversals.traversal import (
    CSR,
    SCALAR,
    MultiHeadTraversal,
    Storage,
)
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder.control import when
from sparsewave.compiler.ir.builder.values import minimum


@dataclass(frozen=True, kw_only=True)
class Rowwise(MultiHeadTraversal):
    """Each row has 2 ** `log_span` lane groups, at most a block's. `row_blocks` cover the rows."""

    name = "rowwise"

    def storage(self, op: Compute) -> Mapping[str, str]:
        return {**CSR, "log_span": SCALAR, "row_blocks": SCALAR}

    def emit(self, op: Compute, grid: Grid) -> None:
        tiling, offsets, scalars = self.tiling, Storage(op)["offsets"], op.named_storage
        computation, row_count = BoundComputation(op, tiling, is_tuned=True), offsets.size() - 1
        with grid.groups(BlockGroup, scalars["row_blocks"] * computation.panels) as block:
            # Numbers have the offsets' type. Where that is 32 bits, so is their arithmetic.
            numbers = (block.item, computation.panels, block.member, scalars["log_span"], row_count)
            item, panels, in_block, log_span, rows = (each.to(offsets.element) for each in numbers)
            (number, panel), member = divide(item, panels), in_block // tiling.lanes
            group = LaneGroup(block.thread, tiling, in_block % tiling.lanes)
            size = item.like(1) << log_span
            row = number * (item.like(tiling.groups_per_block) >> log_span) + (member >> log_span)
            begin, end = (offsets[minimum(at, rows)] for at in (row, row + 1))
            scope = computation.scope(panel, group).at_row(row, row < rows).hoisted()
            # The entries are dealt in turn, so that the span reads them as one stream.
            first = begin + (member & size - 1)
            state = walk_row(computation, scope, first, end - first, size)
            if op.kind == "map":
                return
            span = Span(group, *[size * tiling.lanes] * 3)
            state = span.reduce(state, computation.reduction.combine)
            with when(span.leads()):
                computation.store_row(scope, state)
