"""The pattern of C = A B: row i has the union of the columns of B's rows k, for each A[i, k].

A row's columns are collected twice, first to count them and then to list them. A short row goes
through a hash table, and a long one through a bitmap.
"""

import operator
from collections.abc import Callable
from functools import partial

from sparsewave.compiler.codegen.lowering import lower
from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.offsets import Offsets
from sparsewave.compiler.codegen.primitives.prefix_sum import prefix_sum
from sparsewave.compiler.codegen.spgemm.column_sets import HASHED_WORDS, hashed, in_bitmap
from sparsewave.compiler.codegen.spgemm.products import Factors
from sparsewave.compiler.codegen.spgemm.tiers import BLOCK_SIZE, row_groups, tier_of, tiers_for
from sparsewave.compiler.dialect.spgemm import SpgemmColumns, SpgemmOffsets
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import for_loop, when
from sparsewave.compiler.ir.builder.launch import launch
from sparsewave.compiler.ir.builder.values import (
    Value,
    ceil_div,
    constant,
    maximum,
    minimum,
    select,
)

_BOUND_LANES = 8
_LONG_ROW = 1024
"""A left row with more entries counts as having `_MANY` products, more than any table holds."""
_MANY = 2**30


@lower.register
def _offsets(op: SpgemmOffsets, options: LoweringOptions) -> None:
    factors, counts, grid = Factors(op), op.offsets, options.grid(op, BLOCK_SIZE)

    def needed(row: Value) -> Value:
        """Leaves a table at most three quarters full, even if no column repeats."""
        products = maximum(-counts[row + 1].to(types.index()), 0)
        return ceil_div(2 * products, 3)

    _bound_rows(factors, counts, grid.helper("bound"))
    _collect(factors, grid, needed, counts=counts)
    prefix_sum(counts, grid)


@lower.register
def _columns(op: SpgemmColumns, options: LoweringOptions) -> None:
    offsets, grid = Offsets(op.offsets), options.grid(op, BLOCK_SIZE)

    def store(row: Value, rank: Value, column: Value) -> None:
        op.columns[offsets.positions(row).begin + rank] = column

    _collect(Factors(op), grid, lambda row: offsets.positions(row).length(), store=store)


def _bound_rows(factors: Factors, counts: Array, grid: Grid) -> None:
    """Gives each row minus the number of its products, or its count if no two of them can meet."""
    blocks = ceil_div(factors.rows * _BOUND_LANES, grid.block_size)
    with launch(blocks, grid.block_size, grid.wave_size, grid.name) as thread:
        row, lane = thread.id // _BOUND_LANES, thread.id % _BOUND_LANES
        exists = row < factors.rows
        entries = factors.left.positions(minimum(row, factors.rows), select(exists, constant(1), 0))
        is_long = entries.length() > _LONG_ROW
        end = select(is_long, entries.begin, entries.end)

        @for_loop(entries.begin + lane, end, _BOUND_LANES, initial=constant(0))
        def own(entry: Value, so_far: Value) -> Value:
            return so_far + factors.run(entry).length()

        products = thread.wave.reduce(own, operator.add, _BOUND_LANES)
        bound = select(is_long, constant(_MANY), minimum(products, _MANY))
        with when(exists & (lane == 0)):
            counts[row + 1] = select(entries.length() > 1, -bound, products)
        with when(thread.id == 0):
            counts[0] = 0


def _collect(
    factors: Factors,
    grid: Grid,
    needed: Callable[[Value], Value],
    *,
    counts: Array | None = None,
    store: Callable[[Value, Value, Value], None] | None = None,
) -> None:
    """Launches a kernel for each tier, over the rows whose `needed` capacity is not 0.

    A row's count goes after its place in `counts`. `store` takes a row, a rank and a column.
    """
    tiers = tiers_for(HASHED_WORDS * types.bits(factors.column_type) // 8, grid.wave_size)

    def choose(number: int, row: Value) -> tuple[Value, tuple[Value, Value]]:
        capacity, left_entries = needed(row), factors.left.positions(row).length()
        is_chosen = (capacity > 0) & (tier_of(tiers, capacity, left_entries) == number)
        return is_chosen, (row, capacity.to(types.integer(32)))

    for number, tier in enumerate([*tiers, None]):
        name, size = (tier.name, tier.size) if tier else ("bitmap", BLOCK_SIZE)
        kernel = row_groups(grid.helper(name), size, factors.rows, partial(choose, number))
        with kernel as (group, (row, capacity), is_own):
            entries, in_row = factors.entries(row, is_own), store and partial(store, row)
            if tier:
                count = hashed(group, factors, entries, capacity, tier.capacity, in_row)
            else:
                count = in_bitmap(group, factors, entries, in_row)
            if counts:
                with when(is_own & (group.member == 0)):
                    counts[row + 1] = count
