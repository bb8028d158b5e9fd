"""Sums by key: each position gives a key and a value, and the value is added to `output[key]`."""

import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from sparsewave.compiler.codegen.options import PositionSchedule
from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.dialect.positions import PositionFor, PositionParallel, PositionSpace
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, for_loop, when
from sparsewave.compiler.ir.builder.lanes import Wave
from sparsewave.compiler.ir.builder.values import Value, constant, maximum, select
from sparsewave.compiler.ir.operations import integer_attribute

WAVE_SIZE = "sparsewave.wave_size"
"""On a `position_parallel` whose body shuffles: the only wave size for which it is right."""

_KEYS_PER_BLOCK = 4096
"""16 KiB of f32 sums, which fit the workgroup memory of every chip."""


class Term(NamedTuple):
    key: Value
    value: Value

    @staticmethod
    def nothing(element: ir.Type) -> "Term":
        """Returns a term that adds nothing, and so is harmless even to an empty output."""
        return Term(constant(0), constant(0, element))


def adds_atomically(output: Array) -> bool:
    """Returns whether sums can build up in `output`. In f16 or bf16 each add would round them."""
    return bool(types.accumulator(output.element) == output.element)


@dataclass(frozen=True)
class KeyedSum:
    positions: Range
    term_at: Callable[[Value], Term]
    output: Array

    def build(self, schedule: PositionSchedule, name: str | None) -> None:
        grid = Grid(schedule.block_size, schedule.wave_size, name)
        if not adds_atomically(self.output):
            self._in_workgroup_memory(grid)
            return
        with _workers("thread", self.output.size(), grid.helper("zero")) as (key, _):
            self.output[key] = 0
        if schedule.mapping == "wave":
            self._by_waves(grid)
            return
        chunk_size = schedule.thread_chunk_size
        with _workers("thread", self.positions.chunk_count(chunk_size), grid) as (worker, _):
            if schedule.thread_reduction == "segmented":
                self._add_runs(self.positions.chunk(worker, chunk_size))
            else:
                self._add_each(worker, chunk_size)

    def _add(self, term: Term) -> None:
        with when(term.value != 0):
            self.output.atomic_add(term.key, term.value)

    def _add_each(self, worker: Value, chunk_size: int) -> None:
        lower, upper = self.positions
        chunk = PositionFor.build(lower=lower, upper=upper, worker=worker, factor=chunk_size)
        with chunk.body.define() as (position, _):
            self._add(self.term_at(position))

    def _add_runs(self, chunk: Range) -> None:
        """Carries a sum for as long as the key stays the same."""

        @for_loop(*chunk, initial=Term.nothing(self.output.element))
        def last_run(position: Value, run: Term) -> Term:
            term = self.term_at(position)
            ended = term.key != run.key
            with when(ended):
                self._add(run)
            return Term(term.key, select(ended, term.value, run.value + term.value))

        self._add(last_run)

    def _by_waves(self, grid: Grid) -> None:
        """Sums with a lane to a position.

        The last lane of a run of equal keys adds the run's sum.
        """
        lower, upper = self.positions
        waves = maximum(self.positions.chunk_count(grid.wave_size), 1)
        with _workers("wave", waves, grid) as (worker, lane):
            share = PositionSpace.build(lower=lower, upper=upper, worker=worker, count=waves)
            position, idle = share.begin + lane, Term.nothing(self.output.element)
            key, value = cond(position < share.end, lambda: self.term_at(position), idle)

            wave = Wave(grid.wave_size, lane.to(types.integer(32)))
            # Lane 0 has no neighbour to compare with, but gives 0 either way.
            starts_run = key != wave.shuffle_up(key, 1)
            run_start = wave.scan(select(starts_run, wave.lane, 0), maximum)
            run_sum = wave.scan(value, operator.add, start=run_start)
            next_start = wave.shuffle_down(run_start, 1)
            with when((wave.lane == wave.size - 1) | (next_start != run_start)):
                self._add(Term(key, run_sum))

    def _in_workgroup_memory(self, grid: Grid) -> None:
        """Sums a tile of keys in each block, in f32 in workgroup memory, and rounds once.

        This reads every position once for each tile, but needs no memory besides the output.
        """
        keys, element = Range.up_to(self.output.size()), self.output.element
        with grid.groups(BlockGroup, keys.chunk_count(_KEYS_PER_BLOCK)) as group:
            tile = keys.chunk(group.item, _KEYS_PER_BLOCK)
            sums = group.thread.workgroup_array(_KEYS_PER_BLOCK, types.accumulator(element))
            with group.loop(tile) as key:
                sums[key - tile.begin] = 0
            group.thread.barrier()
            with group.loop(self.positions) as position:
                key, value = self.term_at(position)
                with when(tile.holds(key)):
                    sums.atomic_add(key - tile.begin, value.to(sums.element))
            group.thread.barrier()
            with group.loop(tile) as key:
                self.output[key] = sums[key - tile.begin]


@contextmanager
def _workers(mapping: str, count: Value, grid: Grid) -> Iterator[list[Value]]:
    """Builds a `position_parallel`, and yields its worker and participant inside its body."""
    parallel = PositionParallel.build(
        count=count, mapping=mapping, block_size=grid.block_size, kernel_name=grid.name
    )
    if mapping == "wave":
        parallel.handle.attributes[WAVE_SIZE] = integer_attribute(grid.wave_size)
    with parallel.body.define() as arguments:
        yield arguments[:2]
