"""Sums a window's terms, or takes their softmax, on the matrix unit."""

import math
import operator
from collections.abc import Sequence
from functools import reduce

from sparsewave.compiler.codegen.evaluation import BoundComputation, State
from sparsewave.compiler.codegen.evaluation.dataflow import Leaf
from sparsewave.compiler.codegen.evaluation.monoids import Softmax
from sparsewave.compiler.codegen.evaluation.panels import Fragment
from sparsewave.compiler.codegen.evaluation.products import WeightedRow
from sparsewave.compiler.codegen.traversals.staging import is_finite
from sparsewave.compiler.codegen.traversals.weights import TOP_EXPONENT, halves, scale_of, scaled
from sparsewave.compiler.codegen.traversals.window_tiles import TileSlot, TileWalk
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import cond, flatten, select_all, when, while_loop
from sparsewave.compiler.ir.builder.values import Value, constant, maximum, select

_FIXED_SCALE = 2.0**TOP_EXPONENT

_Progress = tuple[list[State], list[list[Value]]]
"""The rows' states and, for each of their sums, the rows' largest exponents for `scale_of`."""


class WindowSums:
    """Reduces a lane's rows over its block's tiles.

    Padding has a weight of zero, but zero times an infinity is NaN. So a block with any total that
    is not finite starts over, with zeros for such dense elements. That gives the rows that name
    none the very bits that they would have had. The other rows are summed entry by entry.
    """

    def __init__(self, computation: BoundComputation, walk: TileWalk) -> None:
        self._walk, self._reduction, self._flow = walk, computation.reduction, computation.flow
        self._is_softmax = isinstance(self._reduction, Softmax)
        self._is_padded = "slot_values" in computation.op.named_storage
        self._summed: list[ir.Value | None] = list(self._flow.terms)
        """The term behind each sum of a state. None stands for 1."""
        if self._is_softmax:
            self._summed[0] = None

    def states(self) -> list[State]:
        walk, thread = self._walk, self._walk.group.thread
        alarm = thread.workgroup_array(1, types.integer(32))
        with when(thread.in_block == 0):  # The walk's barriers come before any other access.
            alarm[0] = 0
        nothing = [self._reduction.identity() for _ in walk.rows]
        exponents = [[constant(0, types.integer(32))] * len(walk.rows)] * len(self._summed)
        (first, end), no = walk.tiles, constant(0, types.integer(1))

        # Were the first tile not carried, LLVM would hoist its loads and keep them in registers.
        @while_loop(lambda last: last[0] < end, initial=(first, no, nothing))
        def attempt(last: tuple[Value, Value, list[State]]) -> tuple[Value, Value, list[State]]:
            start, is_second, _ = last
            states, _ = walk.by_tiles(
                self._fold, (nothing, exponents), start, only_finite=is_second
            )
            with when(~_are_finite(states)):
                alarm.relaxed_update("ori", 0, constant(1, alarm.element))
            thread.barrier()
            is_alarmed = alarm[0] != 0
            return select(is_alarmed & ~is_second, first, end), is_alarmed, states

        _, is_alarmed, shares = attempt
        states = list(map(self._finished, shares))
        return cond(is_alarmed, lambda: self._repaired(states), states)

    def _fold(self, rows: list[list[TileSlot]], progress: _Progress) -> _Progress:
        states, exponents = progress[0], list(map(list, progress[1]))
        peaks, sums, shares = zip(*map(self._softmax_step, rows, states), strict=True)
        for at, term in enumerate(self._summed):
            totals = self._added(term, rows, shares, [each[at] for each in sums], exponents[at])
            for each, total in zip(sums, totals, strict=True):
                each[at] = total
        return list(map(operator.add, peaks, sums)), exponents

    def _softmax_step(
        self, slots: Sequence[TileSlot], state: State
    ) -> tuple[State, State, list[Fragment]]:
        """Returns a row's new peak, its sums, and each slot's share, where there is a softmax."""
        if not self._is_softmax:
            return [], list(state), [[] for _ in slots]
        score = self._flow.terms[0]
        scores = [select(slot.is_present, slot.scope[score][0], -math.inf) for slot in slots]
        peak = [self._walk.group.reduce(reduce(maximum, scores, state[0][0]), maximum)]
        return [peak], *Softmax.relative_to(peak, state, [[each] for each in scores])

    def _added(
        self,
        term: ir.Value | None,
        rows: list[list[TileSlot]],
        shares: Sequence[list[Fragment]],
        totals: list[Fragment],
        exponents: list[Value],
    ) -> list[Fragment]:
        """Returns the rows' totals of a term with a tile taken in, and updates `exponents`."""
        walk, weighted = self._walk, self._walk.products.rows.get(term)
        if weighted and (exact := self._narrow_weights(weighted, rows)):
            return walk.messages[term].weighted_sums([exact], totals)
        factors = weighted.weights if weighted else [] if term is None else [term]
        weights = [
            [_product(factors, *pair) for pair in zip(*row, strict=True)]
            for row in zip(rows, shares, strict=True)
        ]
        if not weighted:
            pairs = zip(weights, totals, strict=True)
            return [[reduce(operator.add, each, total)] for each, [total] in pairs]

        summed, type = walk.messages[term].weighted_sums, weighted.row.load.type
        if str(type) != "f16":
            return summed(halves(weights, type), totals)
        if self._has_fixed_scale(term):
            return summed(halves(scaled(weights, [_FIXED_SCALE] * len(rows)), type), totals)
        found = [scale_of(*row, walk.group) for row in zip(weights, exponents, strict=True)]
        scales, inverses, exponents[:] = zip(*found, strict=True)
        return scaled(
            summed(halves(scaled(weights, scales), type), scaled(totals, scales)), inverses
        )

    def _narrow_weights(
        self, weighted: WeightedRow, rows: list[list[TileSlot]]
    ) -> list[Fragment] | None:
        """Returns the weights in the dense row's type, if they are ones or come in that type."""
        type, narrow = (
            weighted.row.load.type,
            list(map(self._walk.products.narrow, weighted.weights)),
        )
        if self._is_softmax or len(narrow) > 1 or any(n is None or n.type != type for n in narrow):
            return None
        is_zero_in_padding = self._is_padded and [*map(self._flow.source, narrow)] == [Leaf.VALUE]

        def weight(slot: TileSlot) -> Value:
            [given] = slot.scope[narrow[0]] if narrow else [constant(1, type)]
            return given if is_zero_in_padding else select(slot.is_present, given, 0)

        return [list(map(weight, slots)) for slots in rows]

    def _has_fixed_scale(self, term: ir.Value | None) -> bool:
        """A softmax's own weights reach 1, so their totals can stay scaled until the walk's end."""
        weighted = self._walk.products.rows.get(term)
        is_f16 = weighted and not weighted.weights and str(weighted.row.load.type) == "f16"
        return self._is_softmax and bool(is_f16)

    def _finished(self, state: State) -> State:
        """Undoes fixed scales, and adds up the sums of which each lane of a line has a part."""
        peak, sums = state[: self._is_softmax], state[self._is_softmax :]
        for at, term in enumerate(self._summed):
            if self._has_fixed_scale(term):
                sums[at] = [each * (1 / _FIXED_SCALE) for each in sums[at]]
            elif term not in self._walk.messages:
                sums[at] = [self._walk.group.reduce(sums[at][0], operator.add)]
        return peak + sums

    def _repaired(self, states: Sequence[State]) -> list[State]:
        reduction, repaired = self._reduction, []
        for row, state in zip(self._walk.rows, states, strict=True):
            exact = self._walk.by_entries(
                row, lambda slot, so_far: reduction.fold(so_far, [slot]), reduction.identity()
            )
            repaired.append(select_all(_are_finite([exact, state]), state, exact))
        return repaired


def _product(factors: Sequence[ir.Value], slot: TileSlot, share: Fragment) -> Value:
    """Multiplies a slot's factors and its share of the softmax, which is zero in padding."""
    product = reduce(operator.mul, share + [slot.scope[factor][0] for factor in factors])
    return select(slot.is_present, product, 0) if factors else product


def _are_finite(states: Sequence[State]) -> Value:
    return reduce(operator.and_, map(is_finite, flatten(states)))
