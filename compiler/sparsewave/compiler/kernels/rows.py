"""Operations on the stored values of each row, with a thread to a row."""

from collections.abc import Callable

from sparsewave.compiler.dialect.products import Sddmm
from sparsewave.compiler.dialect.rows import CsrRowReduce, CsrRowwiseMap
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import for_loop, loop
from sparsewave.compiler.ir.builder.values import Value, constant, fma
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces.reductions import REDUCTIONS
from sparsewave.compiler.kernels.pieces.storage import Csr
from sparsewave.compiler.kernels.schedule import Schedule


@lower.register
def _row_reduce(op: CsrRowReduce, schedule: Schedule) -> None:
    reduction, accumulator = REDUCTIONS[op.kind], types.accumulator(op.out.element)
    with schedule.grid(op, schedule.row_reduction_block_size).threads(op.out.size()) as row:

        @for_loop(*Csr.of(op).positions(row), initial=constant(reduction.identity, accumulator))
        def total(position: Value, so_far: Value) -> Value:
            return reduction.combine(so_far, op.values.widened(position))

        op.out[row] = total


@lower.register
def _rowwise_map(op: CsrRowwiseMap, schedule: Schedule) -> None:
    with schedule.grid(op, schedule.rowwise_map_block_size).threads(op.per_row.size()) as row:
        shared = op.per_row[row]
        _map_row(op, row, lambda _: shared)


@lower.register
def _sddmm(op: Sddmm, schedule: Schedule) -> None:
    rows, depth = op.lhs.shape()
    with schedule.grid(op, schedule.sddmm_block_size).threads(rows) as row:

        def dot_product(position: Value) -> Value:
            column = Csr.of(op).column(position)

            @for_loop(0, depth, initial=constant(0, types.accumulator(op.out.element)))
            def total(k: Value, so_far: Value) -> Value:
                return fma(op.lhs.widened((row, k)), op.rhs.widened((k, column)), so_far)

            return total.to(op.out.element)

        _map_row(op, row, dot_product)


def _map_row(op: CsrRowwiseMap | Sddmm, row: Value, partner: Callable[[Value], Value]) -> None:
    """Puts each value of the row, with the `partner` of its position, through the region."""
    with loop(*Csr.of(op).positions(row)) as position:
        [op.out[position]] = op.body.inline(op.values[position], partner(position))
