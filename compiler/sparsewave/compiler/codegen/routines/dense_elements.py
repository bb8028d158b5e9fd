"""Moves values between a sparse matrix and dense arrays. A step of 0 broadcasts an axis."""

import operator

from sparsewave.compiler.codegen.primitives.csr import SortedRows
from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.codegen.primitives.integers import Integers
from sparsewave.compiler.codegen.primitives.ranges import Range, unravel
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import Value, constant


@routine
def sample_dense(
    grid: Grid,
    offsets: Integers,
    columns: Integers,
    dense: Array,
    row_step: Value,
    column_step: Value,
    samples: Array,
) -> None:
    """Gives each stored entry the dense element at its coordinates."""
    with grid.threads(samples.size()) as at:
        row, column = SortedRows(offsets, columns).coordinates(at)
        samples[at] = dense[row * row_step + column * column_step]


@routine
def add_dense(
    grid: Grid,
    offsets: Integers,
    columns: Integers,
    values: Array,
    weight: Value,
    dense: Array,
    row_step: Value,
    column_step: Value,
    total: Array,
) -> None:
    """total = A + weight * dense."""
    with grid.threads(total.element_count()) as at:
        row, column = unravel(at, total.shape())
        stored = SortedRows(offsets, columns).element(values, row, column)
        total[row, column] = stored + weight * dense.widened(row * row_step + column * column_step)


@routine
def read_diagonal(
    grid: Grid,
    offsets: Integers,
    columns: Integers,
    values: Array,
    row: Value,
    column: Value,
    diagonal: Array,
) -> None:
    """diagonal[i] = A[row + i, column + i]."""
    with grid.threads(diagonal.size()) as at:
        diagonal[at] = SortedRows(offsets, columns).element(values, row + at, column + at)


@routine
def sum_shares(grid: Grid, terms: Array, sums: Array) -> None:
    """Each block adds up an even share of the terms."""
    with grid.groups(BlockGroup, sums.size()) as block:
        share = Range.up_to(terms.size()).share(block.item, sums.size())

        @block.for_loop(share, initial=constant(0, sums.element))
        def own(at: Value, so_far: Value) -> Value:
            return so_far + terms.widened(at).to(sums.element)

        total = block.reduce(own, operator.add, own.like(0))
        with block.leader():
            sums[block.item] = total
