"""Online softmax: a weighted mean of rows, built up without storing a score.

Its state is a list: the largest score so far, then the sum of the weights and the weighted sums of
the rows, both relative to that score, so that no exponential overflows.
"""

from collections.abc import Callable, Sequence
from functools import reduce

import ml_dtypes

from sparsewave.bundle.elements import dtype_of
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value, constant, exp, maximum, select


def empty(zeros: list[Value]) -> list[Value]:
    """The state before any row. Its score is finite, since -inf minus -inf would be NaN."""
    scalar = types.element(zeros[0].type)
    lowest = float(ml_dtypes.finfo(dtype_of(str(scalar))).min)
    return [constant(lowest, scalar), constant(0, scalar), *zeros]


def include(
    state: list[Value],
    scores: Sequence[Value],
    accumulate: Callable[[list[Value], list[Value]], list[Value]],
) -> list[Value]:
    """Takes in rows that have `scores`. `accumulate(weights, sums)` adds them to the sums."""
    peak = reduce(maximum, scores, state[0])
    total, *sums = _relative_to(peak, state)
    weights = [exp(score - peak, approximate=True) for score in scores]
    return [peak, sum(weights, total), *accumulate(weights, sums)]


def merge(left: list[Value], right: list[Value]) -> list[Value]:
    peak = maximum(left[0], right[0])
    pairs = zip(_relative_to(peak, left), _relative_to(peak, right), strict=True)
    return [peak, *(ours + theirs for ours, theirs in pairs)]


def mean(state: list[Value]) -> list[Value]:
    """The result, which is zeros for no rows."""
    _, total, *sums = state
    factor = select(total != 0, 1 / total, 0)
    return [part * factor for part in sums]


def _relative_to(peak: Value, state: list[Value]) -> list[Value]:
    decay = exp(state[0] - peak, approximate=True)
    return [part * decay for part in state[1:]]
