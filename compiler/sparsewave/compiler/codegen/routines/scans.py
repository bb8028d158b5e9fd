"""Prefix sums of integers, in place."""

from sparsewave.compiler.codegen.primitives import prefix_sum
from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.codegen.primitives.integers import Integers
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.routines.routine import routine
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import constant


@routine
def scan(grid: Grid, counts: Array) -> None:
    """Adds to each count all those before it."""
    prefix_sum.prefix_sum(counts, grid)


@routine
def scan_in_block(grid: Grid, counts: Array) -> None:
    """Does the same in one launch, which is faster for a short array."""
    with grid.groups(BlockGroup, constant(1)) as group:
        prefix_sum.scan_in_block(group, counts, Range.up_to(counts.size()), constant(0))


@routine
def iota(grid: Grid, numbers: Integers) -> None:
    """numbers[i] = i."""
    with grid.threads(numbers.size()) as at:
        numbers[at] = at
