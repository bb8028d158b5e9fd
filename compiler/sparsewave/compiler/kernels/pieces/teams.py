"""Work distribution: each item of work goes to a team, which is a thread, a wave or a block."""

import abc
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from typing import TypeVar

from sparsewave.compiler.ir.builder.control import Carry, cond, for_loop, loop, when
from sparsewave.compiler.ir.builder.launch import Thread, launch
from sparsewave.compiler.ir.builder.values import Value, ceil_div, maximum, select
from sparsewave.compiler.kernels.pieces.ranges import Range
from sparsewave.compiler.kernels.pieces.reductions import Reduction


class Team(abc.ABC):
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
    def reduce(self, value: Value, reduction: Reduction) -> Value:
        """Combines the members' values, for the leader. All members must reach it."""

    def loop(self, span: Range) -> AbstractContextManager[Value]:
        """A `control.loop` over this member's share of `span`; neighbours take neighbours."""
        return loop(span.begin + self.member, span.end, self.size)

    def for_loop(
        self, span: Range, initial: Carry
    ) -> Callable[[Callable[[Value, Carry], Carry]], Carry]:
        """A `control.for_loop` over the same share."""
        return for_loop(span.begin + self.member, span.end, self.size, initial=initial)

    @contextmanager
    def leader(self) -> Iterator[None]:
        """Runs its body on the first member alone."""
        with when(self.member == 0):
            yield


class ThreadTeam(Team):
    @staticmethod
    def size_in(block_size: int, wave_size: int) -> int:
        return 1

    def reduce(self, value: Value, reduction: Reduction) -> Value:
        return value

    @contextmanager
    def leader(self) -> Iterator[None]:
        yield


class WaveTeam(Team):
    @staticmethod
    def size_in(block_size: int, wave_size: int) -> int:
        return wave_size

    def reduce(self, value: Value, reduction: Reduction) -> Value:
        return self.thread.wave.reduce(value, reduction.combine)


class BlockTeam(Team):
    """Its reductions and scans need a block of whole waves."""

    @staticmethod
    def size_in(block_size: int, wave_size: int) -> int:
        return block_size

    def reduce(self, value: Value, reduction: Reduction) -> Value:
        wave = self.thread.wave
        totals = self._gather_waves(wave.reduce(value, reduction.combine), reduction)
        return wave.reduce(totals, reduction.combine, group=self.thread.waves_per_block)

    def scan(self, value: Value, reduction: Reduction) -> tuple[Value, Value]:
        """The members' values up to and including this one's, combined; and all of them."""
        thread, wave = self.thread, self.thread.wave
        within = wave.scan(value, reduction.combine)
        totals = wave.scan(self._gather_waves(within, reduction), reduction.combine)
        previous_wave = maximum(thread.wave_in_block - 1, 0)
        carried = reduction.combine(wave.broadcast(totals, previous_wave), within)
        # Lets a loop scan again: nobody rewrites the workgroup memory until all have read it.
        thread.barrier()
        total = wave.broadcast(totals, wave.size - 1)
        return select(thread.wave_in_block > 0, carried, within), total

    def _gather_waves(self, value: Value, reduction: Reduction) -> Value:
        """Gives lane i of each wave the `value` of wave i's last lane, or else the identity."""
        thread, lane = self.thread, self.thread.wave.lane
        shared = thread.workgroup_array(thread.waves_per_block, value.type)
        with when(lane == thread.wave_size - 1):
            shared[thread.wave_in_block] = value
        thread.barrier()
        identity = value.like(reduction.identity)
        return cond(lane < thread.waves_per_block, lambda: shared[lane], identity)


TEAMS: dict[str, type[Team]] = {"thread": ThreadTeam, "wave": WaveTeam, "block": BlockTeam}

AnyTeam = TypeVar("AnyTeam", bound=Team)


@dataclass(frozen=True)
class Grid:
    """How a kernel is launched."""

    block_size: int
    wave_size: int
    name: str | None = None

    def helper(self, job: str) -> "Grid":
        """For a launch that prepares the main one, and so cannot have its name."""
        return replace(self, name=self.name and f"{self.name}_{job}")

    @contextmanager
    def teams(self, kind: type[AnyTeam], items: Value) -> Iterator[AnyTeam]:
        """Launches a kernel whose body one team runs for each of `items`."""
        per_block = self.block_size // kind.size_in(self.block_size, self.wave_size)
        blocks = ceil_div(items, per_block)
        with launch(blocks, self.block_size, self.wave_size, self.name) as thread:
            team = kind(thread)
            with when(team.item < items):
                yield team

    @contextmanager
    def threads(self, items: Value) -> Iterator[Value]:
        """Launches a kernel whose body one thread runs for each of `items`."""
        with self.teams(ThreadTeam, items) as team:
            yield team.item
