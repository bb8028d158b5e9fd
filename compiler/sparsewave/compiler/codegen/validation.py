"""Validates CSR arrays. The kernel says only whether there is a fault; the host then finds it.

Each thread's result is one word, and the words are combined by bitwise or. That keeps the sign,
which marks a fault, and the highest bit of the rows' lengths.
"""

import operator
from collections.abc import Callable
from functools import reduce

from sparsewave.bundle.formats.validation import DEPTH, INVALID, VALID
from sparsewave.compiler.codegen.lowering import lower
from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.codegen.primitives.groups import BlockGroup
from sparsewave.compiler.dialect.validation import CheckCsr
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import for_loop
from sparsewave.compiler.ir.builder.values import Value, constant, maximum, minimum, select


@lower.register
def _check_csr(op: CheckCsr, options: LoweringOptions) -> None:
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

    with options.grid(op, op.block_size).groups(BlockGroup, op.blocks) as group:

        def survey(look: Callable[[Value], Value], count: Value, turn: Value) -> Value:
            @for_loop(
                turn * tile + group.member, count, op.blocks * tile, initial=constant(0, word)
            )
            def found(first: Value, so_far: Value) -> Value:
                places = (minimum(first + at, count - 1) for at in range(0, tile, op.block_size))
                return reduce(operator.or_, map(look, places), so_far)

            return found

        # From opposite ends of the grid, so that on a small matrix no block waits for both.
        found = survey(of_row, rows + 1, op.blocks - 1 - group.item)
        found |= survey(of_column, entries, group.item)
        found = group.reduce(found, operator.or_, found.like(0))
        with group.leader():
            status = select(found < 0, found.like(INVALID), VALID + _bit_length(found))
            op.statuses[group.item] = status


def _bit_length(number: Value) -> Value:
    """Returns the bits that `number` needs, by bisection: a back end may lack an instruction."""
    length, half = number.like(0), types.bits(number.type)
    while half := half // 2:
        length = select((number >> (length + half)) != 0, length + half, length)
    return length + (number != 0).to(number.type, signed=False)
