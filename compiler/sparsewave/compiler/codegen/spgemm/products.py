"""Deals the products left[i, k] * right[k, j] of one row i out to a group's threads.

The row's entries are taken a batch at a time, one for each thread. Each names a *run* of the right
matrix's entries. The runs are laid end to end, and the threads take neighbouring products, so all
of them have work and loads coalesce, whatever the runs' lengths.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from sparsewave.compiler.codegen.primitives.integers import first_where
from sparsewave.compiler.codegen.primitives.offsets import Offsets
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.codegen.spgemm.tiers import GroupArray, RowGroup
from sparsewave.compiler.dialect.spgemm import SpgemmPhase
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, loop
from sparsewave.compiler.ir.builder.values import Value, constant, minimum, select

BEYOND = 2**63 - 1
"""More than any column."""

_DEPTH = 4
"""The products that a thread loads at once."""


class ScalarProduct(NamedTuple):
    """One product, or padding, as the thread that has it sees it."""

    is_present: Value
    run: Value
    """The number of its run in the batch. The products of one run have distinct columns."""
    left: Value
    right: Value
    """The positions of its factors."""
    column: Value


class ProductStep(NamedTuple):
    """The products that one thread has at once, and the runs from which the group's come."""

    products: list[ScalarProduct]
    runs: Range


class Factors:
    """The patterns of the two matrices."""

    def __init__(self, op: SpgemmPhase) -> None:
        self.left, self._left_columns = Offsets(op.left_offsets), op.left_columns
        self._right, self._right_columns = Offsets(op.right_offsets), op.right_columns
        self.rows = self.left.rows()
        self.column_type, self._position_type = map(_word_for, (op.right_columns, op.right_offsets))

    def entries(self, row: Value, is_own: Value) -> Range:
        """Returns the positions of a row of the left matrix, or none for an idle group."""
        begin, end = self.left.positions(row)
        return Range(begin, select(is_own, end, begin))

    def inner(self, entry: Value) -> Value:
        return self._left_columns[entry].to_index()

    def column(self, position: Value) -> Value:
        return self._right_columns[position].to_index()

    def run(self, entry: Value, window: Range | None = None) -> Range:
        """Returns the positions that a left entry multiplies, with their columns in `window`."""
        run = self._right.positions(self.inner(entry))
        if window is None:
            return run

        def clipped() -> Range:
            first, last = self.column(run.begin), self.column(run.end - 1)

            def reaching(bound: Value) -> Value:
                search = partial(first_where, lambda at: self.column(at) >= bound, run)
                is_inside = (first < bound) & (bound <= last)
                return cond(is_inside, search, select(bound <= first, run.begin, run.end))

            return Range(reaching(window.begin), reaching(window.end))

        return cond(run.begin < run.end, clipped, run)

    @contextmanager
    def products(
        self, group: RowGroup, entries: Range, window: Range | None = None
    ) -> Iterator[ProductStep]:
        """Builds loops over the products of those left entries, in order.

        The whole block must reach it. A barrier comes before the first step.
        """
        size, member, word = group.size, group.member, self._position_type
        ends, shifts = group.array(size, word), group.array(size, word)
        owners = None if window is None else group.array(size, member.type)
        with loop(0, group.most(entries.length()), size) as skipped:
            batch = entries.begin + skipped
            entry = batch + member.to_index()
            run = cond(entry < entries.end, lambda: self.run(entry, window), Range(entry, entry))
            length = (run.end - run.begin).to(word)
            end, total = group.prefix_sum(length)
            place = member
            if owners:  # A window leaves many runs empty. They go to the back, to take no turns.
                rank, _ = group.prefix_sum((length > 0).to(member.type, signed=False))
                place = select(length > 0, rank - 1, size - 1 - (member - rank))
                end = select(length > 0, end, total)
            group.barrier()
            ends[place], shifts[place] = end, run.end.to(word) - end
            if owners:
                owners[place] = member
            group.barrier()

            def product(number: Value) -> ScalarProduct:
                is_present, run = number < total, _run_of(ends, size, number)
                left = batch + (owners[run] if owners else run).to_index()
                right = (number + shifts[run]).to_index()
                column = cond(is_present, lambda: self.column(right), constant(0))
                return ScalarProduct(is_present, run, left, right, column.to(self.column_type))

            with loop(0, group.most(total), size * _DEPTH) as first:
                products = [product(first + member.to(word) + at * size) for at in range(_DEPTH)]
                last = minimum(first + size * _DEPTH, total) - 1
                runs = Range(_run_of(ends, size, first), _run_of(ends, size, last) + 1)
                yield ProductStep(products, runs)


def _run_of(ends: GroupArray, count: int, number: Value) -> Value:
    """Returns the first of `count` runs that ends after that product, or else the last run."""
    run = constant(0, types.integer(32))
    while count := count // 2:
        run = select(ends[run + (count - 1)] <= number, run + count, run)
    return run


def _word_for(indices: Array) -> ir.Type:
    return types.integer(max(types.bits(indices.element), 32))
