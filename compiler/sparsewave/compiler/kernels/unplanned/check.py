"""The check of a CSR structure. It says only whether there is a fault; the host then finds it.

What a thread finds is one word. Or-ing keeps the sign, which marks a fault, and the highest bit of
the rows' lengths.
"""

import operator
from collections.abc import Callable
from functools import reduce

from sparsewave.bundle.layouts.verdicts import DEPTH, FAULTY, SOUND
from sparsewave.compiler.dialect.unplanned import CheckCsr
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import for_loop
from sparsewave.compiler.ir.builder.values import Value, constant, maximum, minimum, select
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces.reductions import Reduction
from sparsewave.compiler.kernels.pieces.teams import BlockTeam
from sparsewave.compiler.kernels.schedule import Schedule

_ANY = Reduction(operator.or_, 0)


@lower.register
def _check_csr(op: CheckCsr, schedule: Schedule) -> None:
    rows, entries = op.offsets.size() - 1, op.columns.size()
    word, tile = op.offsets.element, op.block_size * DEPTH

    def of_row(row: Value) -> Value:
        start, end = (op.offsets[minimum(at, rows)] for at in (row, row + 1))
        is_misplaced = ((row == 0) & (start != 0)) | (
            (row == rows) & (end.to(types.index()) != entries)
        )
        return select(is_misplaced | (end < start), end.like(-1), maximum(end - start - 1, 0))

    def of_column(position: Value) -> Value:
        column = op.columns[position].to(types.index())
        return ((column < 0) | (column >= op.column_count)).to(word)

    with schedule.grid(op, op.block_size).teams(BlockTeam, op.blocks) as team:

        def survey(look: Callable[[Value], Value], count: Value, turn: Value) -> Value:
            @for_loop(turn * tile + team.member, count, op.blocks * tile, initial=constant(0, word))
            def found(first: Value, so_far: Value) -> Value:
                places = (minimum(first + at, count - 1) for at in range(0, tile, op.block_size))
                return reduce(operator.or_, map(look, places), so_far)

            return found

        # From opposite ends of the grid, so that on a small matrix no block waits for both.
        found = survey(of_row, rows + 1, op.blocks - 1 - team.item)
        found = team.reduce(found | survey(of_column, entries, team.item), _ANY)
        with team.leader():
            verdict = select(found < 0, found.like(FAULTY), SOUND + _bit_length(found))
            op.verdicts[team.item] = verdict


def _bit_length(number: Value) -> Value:
    """By bisection, which needs no instruction that a back end might lack."""
    length, half = number.like(0), types.bits(number.type)
    while half := half // 2:
        length = select((number >> (length + half)) != 0, length + half, length)
    return length + (number != 0).to(number.type, signed=False)
