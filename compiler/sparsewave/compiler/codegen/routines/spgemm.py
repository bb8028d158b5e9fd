"""The library's product of two sparse matrices: the dialect's, with sums of products."""

from sparsewave.compiler.codegen.lowering import lower
from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.dialect.regions import Yield
from sparsewave.compiler.dialect.spgemm import Spgemm, SpgemmColumns, SpgemmOffsets
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import constant


@routine
def spgemm_offsets(
    grid: Grid,
    left_offsets: Array,
    left_columns: Array,
    right_offsets: Array,
    right_columns: Array,
    offsets: Array,
) -> None:
    """Computes the row offsets of A B."""
    op = SpgemmOffsets.build(
        left_offsets=left_offsets,
        left_columns=left_columns,
        right_offsets=right_offsets,
        right_columns=right_columns,
        offsets=offsets,
        kernel_name=grid.name,
    )
    _expand(op, grid)


@routine
def spgemm_columns(
    grid: Grid,
    left_offsets: Array,
    left_columns: Array,
    right_offsets: Array,
    right_columns: Array,
    offsets: Array,
    columns: Array,
) -> None:
    """Lists the columns of A B, given its offsets."""
    op = SpgemmColumns.build(
        left_offsets=left_offsets,
        left_columns=left_columns,
        right_offsets=right_offsets,
        right_columns=right_columns,
        offsets=offsets,
        columns=columns,
        kernel_name=grid.name,
    )
    _expand(op, grid)


@routine
def spgemm_sums(
    grid: Grid,
    left_offsets: Array,
    left_columns: Array,
    left_values: Array,
    right_offsets: Array,
    right_columns: Array,
    right_values: Array,
    offsets: Array,
    columns: Array,
    values: Array,
    dropped: Array,
) -> None:
    """C[i, j] = the sum over k of A[i, k] * B[k, j], at the entries of C's pattern."""
    total = types.accumulator(values.element)
    op = Spgemm.build(
        left_offsets=left_offsets,
        left_columns=left_columns,
        left_values=left_values,
        right_offsets=right_offsets,
        right_columns=right_columns,
        right_values=right_values,
        offsets=offsets,
        columns=columns,
        outputs=[values],
        dropped=[dropped],
        identity=[constant(0, total)],
        kernel_name=grid.name,
    )
    with op.term.define() as (*_, left, right):
        Yield.build(values=[left.to(total) * right.to(total)])
    with op.combine.define() as (so_far, term):
        Yield.build(values=[so_far + term])
    _expand(op, grid)


def _expand(op: Operation, grid: Grid) -> None:
    lower(op, LoweringOptions(wave_size=grid.wave_size))
    op.handle.erase()
