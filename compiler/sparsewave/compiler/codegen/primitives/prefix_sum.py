"""Parallel prefix sums, in place. No block waits for another."""

import itertools
from dataclasses import replace
from functools import partial

from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array, device_buffer
from sparsewave.compiler.ir.builder.control import cond, for_loop, when
from sparsewave.compiler.ir.builder.values import Value, ceil_div, constant, minimum

_BLOCK_SIZE = 256
"""Whole waves of either size, whatever the operation's own block size."""
_RUN = 8
"""The neighbouring counts that a thread scans by itself."""
_MOST_BLOCKS = 1024


def prefix_sum(counts: Array, grid: Grid) -> None:
    """Adds to each count all those before it, in two launches.

    Each block sums a share of the counts. Then it scans that share, from the sum of those before.
    """
    grid, everything = replace(grid, block_size=_BLOCK_SIZE), Range.up_to(counts.size())
    blocks = minimum(ceil_div(counts.size(), _BLOCK_SIZE * _RUN), _MOST_BLOCKS)
    with device_buffer(_MOST_BLOCKS, types.integer(64)) as totals:
        with grid.helper("scan_totals").groups(BlockGroup, blocks) as block:
            total = _sum(block, counts, everything.share(block.item, blocks))
            with block.leader():
                totals[block.item] = total
        with grid.helper("scan_carries").groups(BlockGroup, blocks) as block:
            carry = _sum(block, totals, Range.up_to(block.item))
            scan_in_block(block, counts, everything.share(block.item, blocks), carry)


def scan_in_block(block: BlockGroup, counts: Array, span: Range, carry: Value) -> None:
    """Scans the counts of `span`, as if `carry` came before them."""

    @for_loop(span.begin, span.end, block.size * _RUN, initial=carry)
    def _total(first: Value, before: Value) -> Value:
        places = [first + block.member * _RUN + step for step in range(_RUN)]
        loaded = (cond(at < span.end, partial(_count, counts, at), constant(0)) for at in places)
        run = list(itertools.accumulate(loaded))
        through, total = block.prefix_sum(run[-1])
        for at, so_far in zip(places, run, strict=True):
            with when(at < span.end):
                counts[at] = before + (through - run[-1]) + so_far
        return before + total


def _sum(block: BlockGroup, counts: Array, span: Range) -> Value:
    """Returns the sum of the counts of `span`, to every thread."""

    @block.for_loop(span, initial=constant(0))
    def own(at: Value, so_far: Value) -> Value:
        return so_far + _count(counts, at)

    return block.prefix_sum(own)[1]


def _count(counts: Array, at: Value) -> Value:
    return counts[at].to_index()
