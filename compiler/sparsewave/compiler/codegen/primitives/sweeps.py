"""A solver's passes over its vectors. Each updates them, sums, and advances the scalars."""

import math
import operator
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from sparsewave.bundle.formats.krylov import Register, SolverStatus
from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.codegen.primitives.lane_groups import arrives_last
from sparsewave.compiler.codegen.primitives.numbers import Complex, Numbers
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import (
    Carry,
    cond,
    flatten,
    for_loop,
    map_values,
    unflatten,
    when,
)
from sparsewave.compiler.ir.builder.values import Operand, Value, constant, select

_add = partial(map_values, operator.add)


class Registers(Numbers):
    """The scalars that `bundle.formats.krylov` lists."""

    def is_running(self) -> Value:
        return self[Register.STATUS].real == SolverStatus.RUNNING

    def iterations(self) -> Value:
        return self[Register.ITERATIONS].real.to(types.integer(32)).to_index()

    def halt_if(self, *reasons: tuple[Value, Operand]) -> None:
        """Takes conditions, each with its status. The first that holds wins."""
        status = self[Register.STATUS].real
        for condition, reason in reversed(reasons):
            status = select(condition, status.like(reason), status)
        self[Register.STATUS] = Complex(status)

    def end_iteration(self, norm: Value, *breakdowns: tuple[Value, Operand]) -> None:
        count = self[Register.ITERATIONS].real + 1
        self[Register.ITERATIONS], self[Register.NORM] = Complex(count), Complex(norm)
        self.halt_if(
            (~(norm < math.inf), SolverStatus.NOT_FINITE),
            (norm <= self[Register.TARGET].real, SolverStatus.AT_TARGET),
            (count >= self[Register.LIMIT].real, SolverStatus.AT_LIMIT),
            *breakdowns,
        )


@dataclass(frozen=True)
class SweepShare:
    """One block's share of a reduction. `partials` is indexed by reduction, block and float."""

    block: BlockGroup
    reduction: Value
    share: Value
    partials: Array
    arrivals: Array

    @contextmanager
    def totals(self, size: Value, zero: Carry, term: Callable[[Value], Carry]) -> Iterator[Carry]:
        """Sums `term` over the elements, and runs its body in one thread once all are done.

        The order of the additions depends on the sizes alone, not on that in which blocks run.
        """
        block, wave, blocks = self.block, self.block.thread.wave, self.partials.size(1)

        @for_loop(self.share * block.size + block.member, size, blocks * block.size, initial=zero)
        def own(at: Value, so_far: Carry) -> Carry:
            return _add(so_far, term(at))

        parts = flatten(block.reduce(own, _add, zero))

        def arrive() -> Value:
            for at, part in enumerate(parts):
                self.partials[self.reduction, self.share, at] = part
            is_last = arrives_last(self.arrivals, self.reduction, blocks)
            return is_last.to(types.integer(32), signed=False)

        is_last = cond(block.member == 0, arrive, constant(0, types.integer(32)))
        # Only the leader acquired the other blocks' sums, and a shuffle orders no memory access.
        block.thread.barrier()
        with when(wave.broadcast(is_last, 0) != 0):

            @for_loop(wave.lane, blocks, wave.size, initial=zero)
            def gathered(share: Value, so_far: Carry) -> Carry:
                loads = [self.partials[self.reduction, share, at] for at in range(len(parts))]
                return _add(so_far, unflatten(zero, loads))

            total = wave.reduce(gathered, _add)
            with block.leader():
                yield total


@contextmanager
def sweeping(
    grid: Grid, state: Registers, partials: Array, arrivals: Array, count: Operand = 1
) -> Iterator[SweepShare]:
    """Launches `count` reductions, unless the solver has halted.

    Neighbouring blocks take the same elements, so a vector that all of them read stays cached.
    """
    with grid.groups(BlockGroup, partials.size(1) * count) as block, when(state.is_running()):
        yield SweepShare(block, block.item % count, block.item // count, partials, arrivals)
