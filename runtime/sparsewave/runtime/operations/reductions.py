"""The reductions over a row that `reduce=` names.

Each takes what the user's function returned, and gives the row's result. `Tracer.reduce` takes any
commutative monoid, and every traversal that reduces can run it. It has a gradient only if
`gradients.py` gives it one.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from sparsewave.runtime.tracing import Traced, TraceError, Tracer, axes, functions
from sparsewave.runtime.tracing.promotion import Type, promoted
from sparsewave.runtime.tracing.traced import common_shape

NO_ENTRY = 2**31 - 1
"""`winner` numbers the entries in 32 bits, so there must be fewer than this."""


def total(tracer: Tracer, term: Any) -> Traced:
    """Returns the row's sum. Booleans and integers add up in int64, as they do in NumPy."""
    term = single(tracer, term)
    return _monoid(
        tracer, "sum", term if term.type.is_float else term.to_type(Type("i64")), 0, operator.add
    )


def totals(tracer: Tracer, terms: Sequence[Traced]) -> list[Traced]:
    """Returns the row's sums of several terms, from one walk."""
    count = len(terms)
    return tracer.reduce(
        "sum", terms, [0] * count, lambda *pair: [*map(operator.add, pair, pair[count:])]
    )


def mean(tracer: Tracer, term: Any) -> Traced:
    term = single(tracer, term)
    return total(tracer, term.to_type(term.type.as_float())) / functions.maximum(
        tracer.row_length, 1
    )


def maximum(tracer: Tracer, term: Any) -> Traced:
    term = single(tracer, term)
    return _monoid(tracer, "maximum", term, _limits(term)[0], functions.maximum)


def minimum(tracer: Tracer, term: Any) -> Traced:
    term = single(tracer, term)
    return _monoid(tracer, "minimum", term, _limits(term)[1], functions.minimum)


def any_of(tracer: Tracer, term: Any) -> Traced:
    return maximum(tracer, single(tracer, term).to_type(Type("i1")))


def softmax(tracer: Tracer, pair: Any) -> Traced:
    """Returns the sum of the messages, weighted by the softmax of the scores."""
    return tracer.softmax(*score_and_message(tracer, pair))[-1]


def score_and_message(tracer: Tracer, pair: Any) -> tuple[Traced, Traced]:
    """Returns the two in one type. The score has the message's shape, or that less its last axis.

    A score with fewer axes than the message stands for its leading ones, such as the heads.
    """
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TraceError('with reduce="softmax", the function must return a score and a message')
    score, message = (single(tracer, part) for part in pair)
    type = promoted([score.type, message.type]).as_float()
    score = score[..., *[None] * (message.ndim - score.ndim)] if score.ndim else score
    shape = common_shape(score.shape, message.shape)
    if score.shape[-1:] == (1,):
        first = axes.substituted(score.expression, {-1: axes.FIRST})
        score = Traced(first, score.shape, score.type, score.lift).sum(-1).broadcast_to(shape[:-1])
    else:
        score = score.broadcast_to(shape if score.ndim else shape[:-1])
    return score.to_type(type), message.broadcast_to(shape).to_type(type)


def winner(tracer: Tracer, term: Traced, is_minimum: bool = False) -> list[Traced]:
    """Returns the row's largest or smallest float, and the number of the entry that has it.

    NaN wins, and the first entry wins a tie. An empty row's number is `NO_ENTRY`.
    """

    def better(a: Traced, of_a: Traced, b: Traced, of_b: Traced) -> list[Traced]:
        a_is_nan, b_is_nan = a.isnan(), b.isnan()
        is_tie = (a == b) | (a_is_nan & b_is_nan)
        b_wins = functions.where(is_tie, of_b < of_a, (b < a if is_minimum else b > a) | b_is_nan)
        return [functions.where(b_wins, b, a), functions.where(b_wins, of_b, of_a)]

    terms = [term, entry_number(tracer).broadcast_to(term.shape)]
    name, worst = ("argmin", math.inf) if is_minimum else ("argmax", -math.inf)
    return tracer.reduce(name, terms, [worst, NO_ENTRY], better)


def entry_number(tracer: Tracer) -> Traced:
    return functions.astype(tracer.entry.index, np.int32)


REDUCTIONS: dict[str, Callable[[Tracer, Any], Traced]] = {
    "sum": total,
    "mean": mean,
    "max": maximum,
    "min": minimum,
    "any": any_of,
    "softmax": softmax,
}


def _monoid(
    tracer: Tracer,
    name: str,
    term: Traced,
    identity: float,
    combine: Callable[[Traced, Traced], Traced],
) -> Traced:
    """Reduces one term. Shuffles move 32 bits at least, so a boolean is reduced as an integer."""
    is_boolean = term.type.element == "i1"
    word = term.to_type(Type("i32" if is_boolean else term.type.element))
    [result] = tracer.reduce(name, [word], [identity], lambda left, right: [combine(left, right)])
    return result.to_type(Type(term.type.element))


def _limits(term: Traced) -> tuple[float, float]:
    """Returns the least and the greatest value of the term's type."""
    if term.type.is_float:
        return -math.inf, math.inf
    return (
        (0, 1)
        if term.type.element == "i1"
        else (np.iinfo(term.dtype).min, np.iinfo(term.dtype).max)
    )


def single(tracer: Tracer, term: Any) -> Traced:
    if isinstance(term, tuple):
        raise TraceError('the function returns a tuple, which only reduce="softmax" takes')
    return tracer.inputs.lift(term)
