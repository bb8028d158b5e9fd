"""Sums a window's terms, or takes their softmax, on the matrix unit."""

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

from sparsewave.compiler.codegen.evaluation import BoundComputation, Scope, State
from sparsewave.compiler.codegen.evaluation.dataflow import Leaf
from sparsewave.compiler.codegen.evaluation.monoids import Softmax
from sparsewave.compiler.codegen.evaluation.panels import Fragment
from sparsewave.compiler.codegen.evaluation.products import WeightedRow
from sparsewave.compiler.codegen.traversals.staged_rows import is_finite
from sparsewave.compiler.codegen.traversals.weights import TOP_EXPONENT, Scale
from sparsewave.compiler.codegen.traversals.window_stretches import WindowRow
from sparsewave.compiler.codegen.traversals.window_tiles import TileSlot, TileWalk
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import cond, flatten, when, while_loop
from sparsewave.compiler.ir.builder.values import (
    Value,
    approximate_exp2,
    constant,
    exp,
    fma,
    maximum,
    select,
)

_LOG2_E = 1 / math.log(2)


class _Row(NamedTuple):
    """A row's state in the making."""

    peak: list[Fragment]
    """A softmax's largest score. A sum has none."""
    sums: list[Fragment]
    scales: dict[int, Scale]
    """By their numbers, the scales of the sums whose weights may have any size."""


class WindowSums:
    """Reduces a lane's rows over its block's tiles.

    Padding has a weight of zero, but zero times an infinity is NaN. So a block with any total that
    is not finite starts over, with zeros for such dense elements. That gives the rows that name
    none the very bits that they would have had. The other rows are summed entry by entry.
    """

    def __init__(self, computation: BoundComputation, walk: TileWalk) -> None:
        self._walk, self._reduction, self._flow = walk, computation.reduction, computation.flow
        self._is_softmax = isinstance(self._reduction, Softmax)
        self._has_slot_values = "slot_values" in computation.op.named_storage
        self._summed: list[ir.Value | None] = list(self._flow.terms)
        """The term behind each sum of a state. None stands for 1."""
        if self._is_softmax:
            self._summed[0] = None

    def states(self) -> list[State]:
        walk, thread = self._walk, self._walk.group.thread
        alarm = thread.workgroup_array(1, types.integer(32))
        with when(thread.in_block == 0):  # The walk's barriers come before any other access.
            alarm[0] = 0
        identity, peaks = self._reduction.identity(), int(self._is_softmax)
        scaled = [at for at, term in enumerate(self._summed) if self._needs_scale(term)]
        empty = _Row(identity[:peaks], identity[peaks:], dict.fromkeys(scaled, Scale.initial()))
        nothing = [empty] * len(walk.rows)
        (first, end), no = walk.tiles, constant(0, types.integer(1))

        # Were the first tile not carried, LLVM would hoist its loads and keep them in registers.
        @while_loop(lambda last: last[0] < end, initial=(first, no, [identity] * len(walk.rows)))
        def attempt(last: tuple[Value, Value, list[State]]) -> tuple[Value, Value, list[State]]:
            start, is_second, _ = last
            rows = walk.by_tiles(self._fold, nothing, start, only_finite=is_second)
            states = list(map(self._finished, rows))
            with when(~_are_finite(states)):
                alarm.relaxed_update("ori", 0, constant(1, alarm.element))
            thread.barrier()
            is_alarmed = alarm[0] != 0
            return select(is_alarmed & ~is_second, first, end), is_alarmed, states

        _, is_alarmed, states = attempt
        return cond(is_alarmed, lambda: list(map(self._repaired, walk.rows, states)), states)

    def _fold(self, slots: list[list[TileSlot]], before: list[_Row]) -> list[_Row]:
        rows, shares = zip(*map(self._softmax_step, slots, before), strict=True)
        for at in range(len(self._summed)):
            for row, total in zip(rows, self._added(at, slots, shares, rows), strict=True):
                row.sums[at] = total
        return list(rows)

    def _softmax_step(self, slots: Sequence[TileSlot], row: _Row) -> tuple[_Row, list[Fragment]]:
        """Returns a copy of the row under its new peak, and each slot's share of any softmax.

        A share is 2 ** `TOP_EXPONENT` times the weight, so that small ones keep their digits.
        """
        if not self._is_softmax:
            return _Row([], list(row.sums), dict(row.scales)), [[] for _ in slots]
        score, [[earlier]] = self._flow.terms[0], row.peak
        scores = [select(slot.is_present, slot.scope[score][0], -math.inf) for slot in slots]
        peak = self._walk.group.reduce(reduce(maximum, scores, earlier), maximum)
        decay, top = exp(earlier - peak, approximate=True), peak.like(TOP_EXPONENT)
        sums = [[part * decay for part in each] for each in row.sums]
        scales = {at: Scale(each.largest * decay, each.exponent) for at, each in row.scales.items()}
        shares = [[approximate_exp2(fma(each - peak, _LOG2_E, top))] for each in scores]
        return _Row([[peak]], sums, scales), shares

    def _added(
        self,
        at: int,
        slots: list[list[TileSlot]],
        shares: Sequence[list[Fragment]],
        rows: Sequence[_Row],
    ) -> list[Fragment]:
        """Returns the rows' sums of that number with a tile taken in, and updates their scales."""
        walk, term, totals = self._walk, self._summed[at], [row.sums[at] for row in rows]
        weighted = walk.products.rows.get(term)
        if weighted and self._has_narrow_weights(weighted):
            exact = [[self._narrow_weight(weighted, slot) for slot in row] for row in slots]
            return walk.staging.messages[term].weighted_sums(exact, totals)
        factors = weighted.weights if weighted else [] if term is None else [term]
        weights = [
            [_product(factors, *pair) for pair in zip(*row, strict=True)]
            for row in zip(slots, shares, strict=True)
        ]
        if not weighted:
            pairs = zip(weights, totals, strict=True)
            return [[reduce(operator.add, each, total)] for each, [total] in pairs]
        for number, row in enumerate(rows):
            if at in row.scales:
                row.scales[at], weights[number], totals[number] = row.scales[at].taking(
                    weights[number], totals[number], walk.group
                )
        rounded = [[each.to(weighted.row.load.type) for each in row] for row in weights]
        return walk.staging.messages[term].weighted_sums(rounded, totals)

    def _has_narrow_weights(self, weighted: WeightedRow) -> bool:
        """Returns whether the weights are ones, or come in the dense row's type."""
        narrow = list(map(self._walk.products.narrow, weighted.weights))
        has_type = all(each is not None and each.type == weighted.row.load.type for each in narrow)
        return not self._is_softmax and len(narrow) <= 1 and has_type

    def _narrow_weight(self, weighted: WeightedRow, slot: TileSlot) -> Value:
        if not weighted.weights:
            return select(slot.is_present, constant(1, weighted.row.load.type), 0)
        [given] = slot.scope[narrow := self._walk.products.narrow(*weighted.weights)]
        is_zero_in_padding = self._has_slot_values and self._flow.source(narrow) is Leaf.VALUE
        return given if is_zero_in_padding else select(slot.is_present, given, 0)

    def _needs_scale(self, term: ir.Value | None) -> bool:
        weighted = self._walk.products.rows.get(term)
        if not weighted or not weighted.weights or self._has_narrow_weights(weighted):
            return False
        return str(weighted.row.load.type) == "f16"

    def _finished(self, row: _Row) -> State:
        """Undoes the scales, and adds up the sums of which each lane of a line has a part."""
        sums = list(row.sums)
        for at, term in enumerate(self._summed):
            if at in row.scales:
                sums[at] = row.scales[at].undone(sums[at])
            if term not in self._walk.products.rows:
                sums[at] = [self._walk.group.reduce(sums[at][0], operator.add)]
            if self._is_softmax:
                sums[at] = [each * 2.0**-TOP_EXPONENT for each in sums[at]]
        return row.peak + sums

    def _repaired(self, row: WindowRow, state: State) -> State:
        """The first walk sums nothing, so that a lane never holds two states of one row."""
        walk, reduction = self._walk, self._reduction

        def checked(slot: Scope, so_far: Value) -> Value:
            dense = [each.row.evaluate(slot) for each in walk.products.rows.values()]
            return so_far & _are_finite([dense])

        def summed(slot: Scope, so_far: State) -> State:
            return reduction.fold(so_far, [slot])

        is_right = walk.by_entries(row, checked, _are_finite([state]))
        return cond(~is_right, lambda: walk.by_entries(row, summed, reduction.identity()), state)


def _product(factors: Sequence[ir.Value], slot: TileSlot, share: Fragment) -> Value:
    """Multiplies a slot's factors and its share of the softmax, which is zero in padding."""
    if not factors:
        return share[0]
    product = reduce(operator.mul, [slot.scope[factor][0] for factor in factors])
    return reduce(operator.mul, share, select(slot.is_present, product, 0))


def _are_finite(states: Sequence[State]) -> Value:
    return reduce(operator.and_, map(is_finite, flatten(states)))
