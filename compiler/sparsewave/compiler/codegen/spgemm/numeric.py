"""C[i, j] = the reduction over k of term(A[i, k], B[k, j]), at the entries of a given pattern.

A group keeps one row's columns and totals in workgroup memory, or one *piece* of a long row. Its
threads evaluate terms and search for their columns at once. Then the runs take turns to combine
theirs. So nothing is atomic, and each total folds its terms in the order of a plain loop.
"""

from functools import partial
from typing import NamedTuple

from sparsewave.compiler.codegen.lowering import lower
from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.codegen.primitives.offsets import Offsets
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.spgemm.products import BEYOND, Factors, ScalarProduct
from sparsewave.compiler.codegen.spgemm.tiers import (
    BLOCK_SIZE,
    GroupArray,
    RowGroup,
    row_groups,
    tier_of,
    tiers_for,
)
from sparsewave.compiler.dialect.spgemm import Spgemm
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import cond, loop, when, while_loop
from sparsewave.compiler.ir.builder.values import (
    Value,
    ceil_div,
    constant,
    maximum,
    minimum,
    placeholder,
    select,
)


class _Piece(NamedTuple):
    row: Value
    number: Value


@lower.register
def _spgemm(op: Spgemm, options: LoweringOptions) -> None:
    factors, offsets, grid = Factors(op), Offsets(op.offsets), options.grid(op, BLOCK_SIZE)
    entry_bytes = sum(map(types.bits, (factors.column_type, *op.total_types))) // 8
    *small, large = tiers_for(entry_bytes, grid.wave_size)
    rows, capacity = factors.rows, large.capacity

    def choose_row(number: int, row: Value) -> tuple[Value, Value]:
        entries, left_entries = (each.positions(row).length() for each in (offsets, factors.left))
        # A row with no entries has nothing to compute, but it may have terms to drop.
        has_work = (entries > 0) | ((left_entries > 0) & _reports_drops(op))
        return has_work & (tier_of(small, entries, left_entries) == number), row

    def choose_piece(candidate: Value) -> tuple[Value, _Piece]:
        """A row stands for its first piece, and a multiple of the capacity for a later one."""

        def later() -> tuple[Value, _Piece]:
            multiple = candidate - rows
            row = offsets.row_at(multiple * capacity, rows)
            positions = offsets.positions(row)
            number = multiple - positions.begin // capacity
            exists = (number > 0) & (number < positions.chunk_count(capacity))
            return exists, _Piece(row, number.to(word))

        word = types.integer(32)
        is_large, row = choose_row(len(small), select(candidate < rows, candidate, 0))
        return cond(candidate >= rows, later, (is_large, _Piece(row, constant(0, word))))

    for number, tier in enumerate(small):
        kernel = row_groups(grid.helper(tier.name), tier.size, rows, partial(choose_row, number))
        with kernel as (group, row, is_own):
            begin, end = offsets.positions(row)
            positions = Range(begin, select(is_own, end, begin))
            _reduce(op, group, tier.capacity, row, factors.entries(row, is_own), positions, None)

    candidates = rows + minimum(rows, 1) * ceil_div(op.columns.size(), capacity)
    with row_groups(grid, large.size, candidates, choose_piece) as (group, piece, _):
        whole, columns = offsets.positions(piece.row), op.columns
        own = whole.share(piece.number.to_index(), maximum(whole.chunk_count(capacity), 1))
        window = Range(
            cond(own.begin > whole.begin, lambda: columns[own.begin].to_index(), constant(0)),
            cond(own.end < whole.end, lambda: columns[own.end].to_index(), constant(BEYOND)),
        )
        _reduce(op, group, capacity, piece.row, factors.left.positions(piece.row), own, window)


def _reduce(
    op: Spgemm,
    group: RowGroup,
    capacity: int,
    row: Value,
    entries: Range,
    positions: Range,
    window: Range | None,
) -> None:
    """Computes the values at a row's `positions`, from the products in a `window` of columns."""
    factors, count = Factors(op), positions.length().to(types.integer(32))
    columns = group.array(capacity, factors.column_type)
    totals = [group.array(capacity, type) for type in op.total_types]
    with group.loop(count) as slot:
        columns[slot] = op.columns[positions.begin + slot.to_index()].to_index()
        for total, identity in zip(totals, op.identity, strict=True):
            total[slot] = identity

    def operands(product: ScalarProduct) -> list[Value]:
        def loaded() -> list[Value]:
            left, right = product.left, product.right
            return [factors.inner(left), op.left_values[left], op.right_values[right]]

        kinds = types.index(), op.left_values.element, op.right_values.element
        return cond(product.is_present, loaded, list(map(placeholder, kinds)))

    with factors.products(group, entries, window) as (products, runs):
        fetched = list(map(operands, products))  # These loads are under way during the search.
        found = _find(columns, count, [product.column for product in products])
        updates = []
        for product, (inner, *values), (is_found, slot) in zip(
            products, fetched, found, strict=True
        ):
            is_kept = product.is_present & is_found
            term = partial(op.term.inline, row, inner, product.column.to_index(), *values)
            updates.append(
                (select(is_kept, product.run, -1), slot, cond(is_kept, term, op.identity))
            )
            for flag in op.dropped:
                with when(product.is_present & ~is_found & _reports_drops(op)):
                    flag[0] = 1
        with loop(0, group.most(runs.length())) as turn:
            for run, slot, terms in updates:
                with when(run == runs.begin + turn):
                    combined = op.combine.inline(*(total[slot] for total in totals), *terms)
                    for total, value in zip(totals, combined, strict=True):
                        total[slot] = value
            group.barrier()

    with group.loop(count) as slot:
        for output, total in zip(op.outputs, totals, strict=True):
            output[positions.begin + slot.to_index()] = total[slot]


def _reports_drops(op: Spgemm) -> Value:
    return (op.dropped[0].size() if op.dropped else constant(0)) > 0


def _find(columns: GroupArray, count: Value, wanted: list[Value]) -> list[tuple[Value, Value]]:
    """Returns whether each wanted column is among the first `count`, and its slot if so.

    The binary searches share one loop, so that their loads overlap.
    """

    @while_loop(lambda left: left[0] > 1, initial=(count, [count.like(0)] * len(wanted)))
    def last(left: tuple[Value, list[Value]]) -> tuple[Value, list[Value]]:
        length, slots = left
        half = length >> 1
        pairs = zip(slots, wanted, strict=True)
        return length - half, [select(columns[s + half] <= c, s + half, s) for s, c in pairs]

    def is_at(slot: Value, column: Value) -> Value:
        return cond(count > 0, lambda: columns[slot] == column, constant(0, types.integer(1)))

    return [(is_at(slot, column), slot) for slot, column in zip(last[1], wanted, strict=True)]
