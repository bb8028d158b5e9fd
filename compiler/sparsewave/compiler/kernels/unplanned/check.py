"""The check of a CSR structure. It says only whether there is a fault; the host then finds it."""

import operator
from collections.abc import Callable
from functools import reduce

from sparsewave.bundle.layouts.verdicts import DEPTH, FAULTY, SOUND
from sparsewave.compiler.dialect.unplanned import CheckCsr
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import fold
from sparsewave.compiler.ir.builder.values import Value, constant, minimum
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces.reductions import Reduction
from sparsewave.compiler.kernels.pieces.teams import BlockTeam
from sparsewave.compiler.kernels.schedule import Schedule

_ANY = Reduction(operator.or_, 0)


@lower.register
def _check_csr(op: CheckCsr, schedule: Schedule) -> None:
    rows, entries = op.offsets.size() - 1, op.columns.size()
    word, tile = types.integer(32), op.block_size * DEPTH

    def is_bad_offset(row: Value) -> Value:
        start, end = (op.offsets[minimum(at, rows)].to(types.index()) for at in (row, row + 1))
        is_misplaced = (row.equals(0) & start.differs(0)) | (
            row.equals(rows) & end.differs(entries)
        )
        return is_misplaced | (end < start)

    def is_bad_column(position: Value) -> Value:
        column = op.columns[position].to(types.index())
        return (column < 0) | (column >= op.column_count)

    with schedule.grid(op, op.block_size).teams(BlockTeam, op.blocks) as team:

        def faults(is_bad: Callable[[Value], Value], count: Value, turn: Value) -> Value:
            @fold(turn * tile + team.member, count, op.blocks * tile, initial=constant(0, word))
            def found(first: Value, so_far: Value) -> Value:
                places = (minimum(first + at, count - 1) for at in range(0, tile, op.block_size))
                return so_far | reduce(operator.or_, map(is_bad, places)).to(word, signed=False)

            return found

        # From opposite ends of the grid, so that on a small matrix no block waits for both.
        found = faults(is_bad_offset, rows + 1, op.blocks - 1 - team.item)
        found = team.reduce(found | faults(is_bad_column, entries, team.item), _ANY)
        with team.leader():
            op.verdicts[team.item] = SOUND + found * (FAULTY - SOUND)
