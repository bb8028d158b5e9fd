"""The sum or product of two CSR matrices: count each row, add the counts up, then fill."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from sparsewave.compiler.codegen.lowering import lower
from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.codegen.primitives.offsets import Offsets
from sparsewave.compiler.codegen.primitives.prefix_sum import prefix_sum
from sparsewave.compiler.dialect.rows import CsrElementwise
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, when, while_loop
from sparsewave.compiler.ir.builder.values import Value, constant, select


class _Input(NamedTuple):
    offsets: Offsets
    columns: Array
    values: Array


class _Cursor(NamedTuple):
    """A position in each of the three matrices."""

    left: Value
    right: Value
    out: Value


class _MergedColumn(NamedTuple):
    """A column of the result, and which inputs store it."""

    at: _Cursor
    column: Value
    in_left: Value
    in_right: Value


@lower.register
def _elementwise(op: CsrElementwise, options: LoweringOptions) -> None:
    left = _Input(Offsets(op.left_offsets), op.left_columns, op.left_values)
    right = _Input(Offsets(op.right_offsets), op.right_columns, op.right_values)
    is_union = op.kind == "add"
    merge = partial(_merge, left, right, is_union)
    grid, rows = options.grid(op, options.elementwise_block_size), left.offsets.rows()
    element = op.out_values.element
    type = types.accumulator(element) if types.is_float(element) else types.signless(element)

    def store(step: _MergedColumn) -> None:
        # Adding -0 changes no number, not even the sign of a zero.
        absent = constant(-0.0, type)
        a = cond(step.in_left, lambda: left.values[step.at.left].signless().to(type), absent)
        b = cond(step.in_right, lambda: right.values[step.at.right].signless().to(type), absent)
        op.out_columns[step.at.out] = step.column
        op.out_values[step.at.out] = a + b if is_union else a * b

    with grid.helper("count").threads(rows + 1) as at:
        zero = constant(0)
        op.out_offsets[at] = cond(at > 0, lambda: merge(at - 1, zero, lambda _: None), zero)

    prefix_sum(op.out_offsets, grid)

    with grid.threads(rows + 1) as row:
        start = op.out_offsets[row].to_index()
        with when(row < rows):
            merge(row, start, store)
        with when(row == rows):
            op.nnz[0] = start


def _merge(
    left: _Input,
    right: _Input,
    is_union: bool,
    row: Value,
    start: Value,
    visit: Callable[[_MergedColumn], None],
) -> Value:
    """Visits the columns of a row's union or intersection. Returns `start` plus their number."""
    lefts, rights = left.offsets.positions(row), right.offsets.positions(row)

    def unfinished(at: _Cursor) -> Value:
        has_left, has_right = at.left < lefts.end, at.right < rights.end
        return has_left | has_right if is_union else has_left & has_right

    @while_loop(unfinished, initial=_Cursor(lefts.begin, rights.begin, start))
    def end(at: _Cursor) -> _Cursor:
        has_left, has_right = at.left < lefts.end, at.right < rights.end
        a = cond(has_left, lambda: left.columns[at.left].to_index(), constant(0))
        b = cond(has_right, lambda: right.columns[at.right].to_index(), constant(0))
        in_left = has_left & (~has_right | (a <= b))
        in_right = has_right & (~has_left | (b <= a))
        stored = in_left | in_right if is_union else in_left & in_right
        with when(stored):
            visit(_MergedColumn(at, select(in_left, a, b), in_left, in_right))
        moves = zip(at, (in_left, in_right, stored), strict=True)
        return _Cursor._make(select(moved, position + 1, position) for position, moved in moves)

    return end.out
