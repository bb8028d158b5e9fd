"""Cooperative groups: each item of work goes to a thread, a wave or a block."""

import abc
import operator
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.ir.builder.control import (
    Carry,
    Combine,
    cond,
    flatten,
    for_loop,
    loop,
    unflatten,
    when,
)
from sparsewave.compiler.ir.builder.launch import Thread, launch
from sparsewave.compiler.ir.builder.values import Value, ceil_div, maximum, select


class CooperativeGroup(abc.ABC):
    """The threads that share one item, as one of them sees it."""

    def __init__(self, thread: Thread) -> None:
        self.thread = thread
        self.size = self.size_in(thread.block_size, thread.wave_size)
        self.item = thread.block * (thread.block_size // self.size) + thread.in_block // self.size
        self.member = thread.in_block % self.size

    @staticmethod
    @abc.abstractmethod
    def size_in(block_size: int, wave_size: int) -> int: ...

    @abc.abstractmethod
    def reduce(self, value: Carry, combine: Combine[Carry], identity: Carry) -> Carry:
        """Combines the members' values, for the leader. All members must reach it."""

    def loop(self, span: Range) -> AbstractContextManager[Value]:
        """Builds a `control.loop` over this member's part of `span`. Neighbours take neighbours."""
        return loop(span.begin + self.member, span.end, self.size)

    def for_loop(
        self, span: Range, initial: Carry
    ) -> Callable[[Callable[[Value, Carry], Carry]], Carry]:
        """Builds a `control.for_loop` over this member's part of `span`."""
        return for_loop(span.begin + self.member, span.end, self.size, initial=initial)

    @contextmanager
    def leader(self) -> Iterator[None]:
        """Runs its body on the first member alone."""
        with when(self.member == 0):
            yield


class ThreadGroup(CooperativeGroup):
    @staticmethod
    def size_in(block_size: int, wave_size: int) -> int:
        return 1

    def reduce(self, value: Carry, combine: Combine[Carry], identity: Carry) -> Carry:
        return value

    @contextmanager
    def leader(self) -> Iterator[None]:
        yield


class WaveGroup(CooperativeGroup):
    @staticmethod
    def size_in(block_size: int, wave_size: int) -> int:
        return wave_size

    def reduce(self, value: Carry, combine: Combine[Carry], identity: Carry) -> Carry:
        return self.thread.wave.reduce(value, combine)


class BlockGroup(CooperativeGroup):
    """A block as a cooperative group. Its reductions and scans need a block of whole waves."""

    @staticmethod
    def size_in(block_size: int, wave_size: int) -> int:
        return block_size

    def reduce(self, value: Carry, combine: Combine[Carry], identity: Carry) -> Carry:
        wave = self.thread.wave
        totals = self._gather_waves(wave.reduce(value, combine), identity)
        return wave.reduce(totals, combine, group=self.thread.waves_per_block)

    def prefix_sum(self, value: Value) -> tuple[Value, Value]:
        """Returns the sum of the members' values up to and including this one's, and of all."""
        thread, wave = self.thread, self.thread.wave
        within = wave.scan(value, operator.add)
        totals = wave.scan(self._gather_waves(within, value.like(0)), operator.add)
        carried = wave.broadcast(totals, maximum(thread.wave_in_block - 1, 0)) + within
        # Lets a loop scan again: nobody rewrites the workgroup memory until all have read it.
        thread.barrier()
        total = wave.broadcast(totals, wave.size - 1)
        return select(thread.wave_in_block > 0, carried, within), total

    def _gather_waves(self, value: Carry, identity: Carry) -> Carry:
        """Gives lane i of each wave the `value` of wave i's last lane, or else the identity."""
        thread, lane, parts = self.thread, self.thread.wave.lane, flatten(value)
        shared = [thread.workgroup_array(thread.waves_per_block, part.type) for part in parts]
        with when(lane == thread.wave_size - 1):
            for array, part in zip(shared, parts, strict=True):
                array[thread.wave_in_block] = part
        thread.barrier()
        has_wave = lane < thread.waves_per_block
        return cond(has_wave, lambda: unflatten(value, [each[lane] for each in shared]), identity)


GROUPS: dict[str, type[CooperativeGroup]] = {
    "thread": ThreadGroup,
    "wave": WaveGroup,
    "block": BlockGroup,
}

AnyGroup = TypeVar("AnyGroup", bound=CooperativeGroup)


@dataclass(frozen=True)
class Grid:
    """The block size, wave size and name with which a kernel is launched."""

    block_size: int
    wave_size: int
    name: str | None = None

    def helper(self, job: str) -> "Grid":
        """Returns the grid of a launch that prepares the main one, under a name of its own."""
        return replace(self, name=self.name and f"{self.name}_{job}")

    @contextmanager
    def groups(self, kind: type[AnyGroup], items: Value) -> Iterator[AnyGroup]:
        """Launches a kernel whose body one group runs for each of `items`."""
        per_block = self.block_size // kind.size_in(self.block_size, self.wave_size)
        blocks = ceil_div(items, per_block)
        with launch(blocks, self.block_size, self.wave_size, self.name) as thread:
            group = kind(thread)
            with when(group.item < items):
                yield group

    @contextmanager
    def threads(self, items: Value) -> Iterator[Value]:
        """Launches a kernel whose body one thread runs for each of `items`."""
        with self.groups(ThreadGroup, items) as group:
            yield group.item
