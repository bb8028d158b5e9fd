"""Rows of a product differ in size by many orders, so each size has a kernel of its own."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Literal, NamedTuple

from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import (
    Carry,
    flatten,
    loop,
    unflatten,
    when,
)
from sparsewave.compiler.ir.builder.launch import Thread, launch
from sparsewave.compiler.ir.builder.values import Operand, Value, ceil_div, maximum, minimum, select

BLOCK_SIZE = 256

_TABLE_BYTES = 24 * 1024
"""The workgroup memory of the largest tier's table. The rest of 32 KiB is for its bookkeeping."""
_MOST_THREADS = 2**19
"""A grid of a few times what a large chip holds at once."""
_BATCHES = 4
"""A row of the left matrix with more entries than this for each thread goes to a larger tier."""


class Tier(NamedTuple):
    """Groups of `size` threads, each of which holds up to `capacity` entries of the result."""

    name: str
    size: int
    capacity: int

    def holds(self, entries: Value, left_entries: Value) -> Value:
        fits = entries <= self.capacity
        return fits if self.size == BLOCK_SIZE else fits & (left_entries <= _BATCHES * self.size)


def tiers_for(entry_bytes: int, wave_size: int) -> list[Tier]:
    """Returns the tiers from small to large, if an entry takes that much workgroup memory."""
    most = 1 << (_TABLE_BYTES // entry_bytes).bit_length() - 1
    return [
        Tier("lanes", 8, most // 32),
        Tier("wave", wave_size, most // 4),
        Tier("block", BLOCK_SIZE, most),
    ]


def tier_of(tiers: Sequence[Tier], entries: Value, left_entries: Value) -> Value:
    """Returns the number of the first tier that holds a row, or `len(tiers)` if none does."""
    number = entries.like(len(tiers))
    for at, tier in reversed(list(enumerate(tiers))):
        number = select(tier.holds(entries, left_entries), number.like(at), number)
    return number


class GroupArray:
    """One group's part of an array in workgroup memory."""

    def __init__(self, array: Array, start: Value) -> None:
        self._array, self._start, self.element = array, start, array.element

    def __getitem__(self, place: Operand) -> Value:
        return self._array[self._start + place]

    def __setitem__(self, place: Value, value: Operand) -> None:
        self._array[self._start + place] = value

    def update(self, kind: Literal["minu", "ori"], place: Value, value: Value) -> Value:
        """Updates an element atomically, and returns the old one."""
        return self._array.relaxed_update(kind, self._start + place, value)


class RowGroup:
    """The threads that share a row: a whole block, or some lanes of a block of one wave.

    They meet at the block's barrier, since a wave's lanes need not run in lockstep. So a loop that
    holds a barrier or a shuffle must make `most` trips in every group. Places are i32.
    """

    def __init__(self, thread: Thread, size: int) -> None:
        self.thread, self.size, self.barrier = thread, size, thread.barrier
        in_block = thread.in_block.to(types.integer(32))
        self.number, self.member = in_block // size, in_block % size

    def array(self, count: int, element: ir.Type) -> GroupArray:
        whole = self.thread.workgroup_array(count * self.thread.block_size // self.size, element)
        return GroupArray(whole, self.number * count)

    def loop(self, count: Value) -> AbstractContextManager[Value]:
        """Builds a loop over this member's part of `count` places. Neighbours take neighbours."""
        return loop(self.member, count, self.size)

    def most(self, count: Value) -> Value:
        """Returns the block's largest `count`, on which the members of each group must agree."""
        size = self.size
        while size < self.thread.block_size:
            count, size = maximum(count, self.thread.wave.exchange(count, size)), 2 * size
        return count

    def prefix_sum(self, count: Value) -> tuple[Value, Value]:
        """Returns the sum of the members' counts up to and including this one's, and of all."""
        wave = self.thread.wave
        if self.size > wave.size:
            return BlockGroup(self.thread).prefix_sum(count)
        for distance in (1 << step for step in range(self.size.bit_length() - 1)):
            count += select(self.member >= distance, wave.shuffle_up(count, distance), 0)
        return count, wave.broadcast(count, wave.lane | (self.size - 1))


@contextmanager
def row_groups(
    grid: Grid, size: int, candidates: Value, choose: Callable[[Value], tuple[Value, Carry]]
) -> Iterator[tuple[RowGroup, Carry, Value]]:
    """Launches a kernel whose body a group of `size` threads runs for each chosen candidate.

    `choose` says whether a candidate is wanted, and describes it. A thread tests one at a time,
    and the block queues the chosen ones, so rows need no sorting by tier. The body gets the group,
    a description, and whether that is the group's own: an idle group must follow without effect.
    """
    block_size = max(size, grid.wave_size)
    groups = block_size // size
    # An odd number of blocks, so that heavy rows at a power-of-two stride are spread among them.
    blocks = minimum(ceil_div(candidates, groups), _MOST_THREADS // block_size - 1)
    with launch(blocks, block_size, grid.wave_size, grid.name) as thread:
        group, stride = RowGroup(thread, size), maximum(blocks, 1) * groups
        with loop(thread.block * groups, candidates, stride * size) as first:
            candidate = first + thread.in_block // groups * stride + thread.in_block % groups
            is_chosen, description = choose(minimum(candidate, candidates - 1))
            is_chosen &= candidate < candidates
            tally = is_chosen.to(types.integer(32), signed=False)
            rank, count = RowGroup(thread, block_size).prefix_sum(tally)
            queues = [thread.workgroup_array(block_size, v.type) for v in flatten(description)]
            thread.barrier()
            with when(is_chosen):
                for queue, value in zip(queues, flatten(description), strict=True):
                    queue[rank - 1] = value
            thread.barrier()
            with loop(0, count, groups) as taken:
                place = taken + group.number
                queued = [queue[minimum(place, count - 1)] for queue in queues]
                yield group, unflatten(description, queued), place < count
