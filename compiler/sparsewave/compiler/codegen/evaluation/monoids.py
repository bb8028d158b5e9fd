"""The ways in which a row's terms combine: a sum, a monoid given by a region, and the softmax."""

import abc
import math
import operator
from collections.abc import Sequence
from functools import reduce

import ml_dtypes

from sparsewave.bundle.elements import dtype_of
from sparsewave.compiler.codegen.evaluation.dataflow import is_zero
from sparsewave.compiler.codegen.evaluation.panels import Fragment, zipped
from sparsewave.compiler.codegen.evaluation.scope import Scope, multiply_add
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder.control import map_values
from sparsewave.compiler.ir.builder.values import Value, constant, exp, maximum, select
from sparsewave.compiler.ir.operations import producer

State = list[Fragment]
"""A lane's result for some of a row's entries."""


class Reduction(abc.ABC):
    """How a kernel builds up a row's totals. Padding contributes the identity."""

    def __init__(self, op: Compute, sizes: Sequence[int]) -> None:
        """Takes the operation, and in `sizes` the length of each term's fragments."""
        self._op, self._terms, self._sizes = op, op.term.yielded, sizes

    @staticmethod
    def of(op: Compute, sizes: Sequence[int]) -> "Reduction":
        if op.kind == "softmax":
            return Softmax(op, sizes)
        is_sum = not op.combine.exists or Sum.matches(op)
        return Sum(op, sizes) if is_sum else RegionMonoid(op, sizes)

    @abc.abstractmethod
    def identity(self) -> State: ...

    @abc.abstractmethod
    def combine(self, left: State, right: State) -> State: ...

    @abc.abstractmethod
    def fold(self, state: State, slots: Sequence[Scope]) -> State:
        """Returns `state` with the terms of those slots taken in."""

    def totals(self, state: State) -> list[Fragment]:
        """Returns what the epilogue takes, from a whole row's state."""
        return state


class Sum(Reduction):
    """A sum, which takes a product in with a fused multiply-add."""

    @staticmethod
    def matches(op: Compute) -> bool:
        arguments, count = list(op.combine.block.arguments), len(op.identity)
        return all(
            (adder := producer(result)) is not None
            and adder.name in ("arith.addf", "arith.addi")
            and set(adder.operands) == set(arguments[at::count])
            and is_zero(op.identity[at].handle)
            for at, result in enumerate(op.combine.yielded)
        )

    def identity(self) -> State:
        return [[constant(0, t.type)] * n for t, n in zip(self._terms, self._sizes, strict=True)]

    def combine(self, left: State, right: State) -> State:
        return map_values(operator.add, left, right)

    def fold(self, state: State, slots: Sequence[Scope]) -> State:
        for slot in slots:
            state = [
                _accumulated(total, slot.masked_factors(term))
                for total, term in zip(state, self._terms, strict=True)
            ]
        return state


class RegionMonoid(Reduction):
    """Any commutative monoid, which the operation's `combine` region defines."""

    def identity(self) -> State:
        return [[scalar] * max(self._sizes) for scalar in self._op.identity]

    def combine(self, left: State, right: State) -> State:
        results = (self._op.combine.inline(*scalars) for scalars in zipped(*left, *right))
        return list(map(list, zip(*results, strict=True)))

    def fold(self, state: State, slots: Sequence[Scope]) -> State:
        for slot in slots:
            pairs = zip(self._terms, self._op.identity, strict=True)
            state = self.combine(state, [_or_else(slot, slot[t], neutral) for t, neutral in pairs])
        return state


class Softmax(Reduction):
    """The online softmax, which stores no score.

    Its state is the largest score so far, then the sum of the weights and the weighted sum of each
    message, all relative to that score, so that no exponential overflows.
    """

    def identity(self) -> State:
        """Returns a state whose score is the lowest finite one, since -inf minus -inf is NaN."""
        type, (scores, *messages) = self._terms[0].type, self._sizes
        lowest, zero = float(ml_dtypes.finfo(dtype_of(str(type))).min), constant(0, type)
        sums = ([zero] * max(size, scores) for size in messages)
        return [[constant(lowest, type)] * scores, [zero] * scores, *sums]

    def combine(self, left: State, right: State) -> State:
        peak = map_values(maximum, left[0], right[0])
        return [peak, *map_values(operator.add, _rescaled(left, peak), _rescaled(right, peak))]

    def fold(self, state: State, slots: Sequence[Scope]) -> State:
        scores = list(map(self.score, slots))
        peak = [reduce(maximum, scalars) for scalars in zipped(state[0], *scores)]
        total, *sums = _rescaled(state, peak)
        weights = [exponentials(each, peak) for each in scores]
        for slot, weight in zip(slots, weights, strict=True):
            total, sums = _accumulated(total, [weight]), self.weighted(sums, slot, weight)
        return [peak, total, *sums]

    def score(self, slot: Scope) -> Fragment:
        return _or_else(slot, slot[self._terms[0]], -math.inf)

    def weighted(self, before: Sequence[Fragment], slot: Scope, weight: Fragment) -> list[Fragment]:
        """Returns the messages' sums with a slot taken in."""
        sums = list(before)
        for at, message in enumerate(self._terms[1:]):
            # Multiplying the narrower factor into the weight leaves one operation a feature.
            *narrower, widest = sorted(slot.masked_factors(message), key=len)
            scaled = [multiply_add(scalars, None) for scalars in zipped(weight, *narrower)]
            sums[at] = _accumulated(sums[at], [scaled, widest])
        return sums

    def totals(self, state: State) -> list[Fragment]:
        peak, total, *sums = state
        has_weight, inverse = [each != 0 for each in total], [1 / each for each in total]
        means = (
            [select(has, part * factor, 0) for has, part, factor in zipped(has_weight, s, inverse)]
            for s in sums
        )
        return [peak, total, *means]


def _accumulated(total: Fragment, factors: Sequence[Fragment]) -> Fragment:
    return [multiply_add(scalars, so_far) for so_far, *scalars in zipped(total, *factors)]


def _or_else(slot: Scope, fragment: Fragment, neutral: Value | float) -> Fragment:
    guard = slot.guard
    return fragment if guard is None else [select(guard, each, neutral) for each in fragment]


def exponentials(scores: Fragment, peak: Fragment) -> Fragment:
    return [exp(score - largest, approximate=True) for score, largest in zipped(scores, peak)]


def _rescaled(state: State, peak: Fragment) -> State:
    decay = exponentials(state[0], peak)
    return [[part * factor for part, factor in zipped(each, decay)] for each in state[1:]]
