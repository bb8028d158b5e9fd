"""The reductions over a row that `reduce=` names. A new one is a function here, and nothing else.

Each takes what the user's function returned, and gives the row's result. `Tracer.reduce` takes any
commutative monoid, and every traversal that reduces can run it.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sparsewave.runtime.tracing import Traced, TraceError, Tracer, functions
from sparsewave.runtime.tracing.promotion import Type, promoted


def total(tracer: Tracer, term: Any) -> Traced:
    """Returns the row's sum. Booleans and integers add up in int64, as they do in NumPy."""
    term = _one(tracer, term)
    return _monoid(
        tracer, "sum", term if term.type.is_float else term.to_type(Type("i64")), 0, operator.add
    )


def mean(tracer: Tracer, term: Any) -> Traced:
    term = _one(tracer, term)
    return total(tracer, term.to_type(term.type.as_float())) / functions.maximum(
        tracer.row_length, 1
    )


def maximum(tracer: Tracer, term: Any) -> Traced:
    term = _one(tracer, term)
    return _monoid(tracer, "maximum", term, _limits(term)[0], functions.maximum)


def minimum(tracer: Tracer, term: Any) -> Traced:
    term = _one(tracer, term)
    return _monoid(tracer, "minimum", term, _limits(term)[1], functions.minimum)


def any_of(tracer: Tracer, term: Any) -> Traced:
    return maximum(tracer, _one(tracer, term).to_type(Type("i1")))


def softmax(tracer: Tracer, pair: Any) -> Traced:
    """Returns the sum of the messages, weighted by the softmax of the scores.

    A score with fewer axes than the message stands for its leading ones, such as the heads.
    """
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TraceError('with reduce="softmax", the function must return a score and a message')
    score, message = (_one(tracer, part) for part in pair)
    type = promoted([score.type, message.type]).as_float()
    score = score[..., *[None] * (message.ndim - score.ndim)] if score.ndim else score
    return tracer.softmax(score.to_type(type), message.to_type(type))[-1]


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


def _one(tracer: Tracer, term: Any) -> Traced:
    if isinstance(term, tuple):
        raise TraceError('the function returns a tuple, which only reduce="softmax" takes')
    return tracer.inputs.lift(term)
