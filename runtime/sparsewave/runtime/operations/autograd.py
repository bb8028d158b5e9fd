"""The operations of `sparsewave.torch` and their gradients. An entry's value is an operand here.

Where a docstring speaks of the transpose, the operation runs over that, with the entries' numbers
unchanged.
"""

import math
from typing import Any

import numpy as np

from sparsewave.runtime.operations import builtin, reductions
from sparsewave.runtime.operations.operation import declare
from sparsewave.runtime.tracing import Traced, Tracer
from sparsewave.runtime.tracing.functions import astype, exp, minimum, where

MOST_ENTRIES_FOR_ARGMAX = _NO_ENTRY = 2**31 - 1
STATISTICS = ("peak", "inverse", "mean")
"""What the two halves of attention's gradient pass on for each row, in the type of their sums."""


@declare("sum", x="columns width")
def neighbour_sum(tracer: Tracer, x: Traced) -> Traced:
    """y[i, :] = sum over entries (i, j) of x[j, :]."""
    return reductions.total(tracer, x[tracer.entry.col])


@declare("weighted_sum", x="columns width", values="entries")
def weighted_sum(tracer: Tracer, x: Traced, values: Traced) -> Traced:
    """y[i, :] = sum over entries e = (i, j) of values[e] * x[j, :]."""
    return reductions.total(tracer, values[tracer.entry.index] * x[tracer.entry.col])


@declare("dot_products", is_map=True, left="rows depth", right="columns depth")
def dot_products(tracer: Tracer, left: Traced, right: Traced) -> Traced:
    """s[e] = left[i, :] . right[j, :], for each entry e = (i, j)."""
    return _dot(left[tracer.entry.row], right[tracer.entry.col])


@declare("softmax", is_map=True, values="entries")
def softmax(tracer: Tracer, values: Traced) -> Traced:
    return builtin.normalized(tracer, values[tracer.entry.index])


@declare("softmax_gradient", is_map=True, weights="entries", gradient="entries")
def softmax_gradient(tracer: Tracer, weights: Traced, gradient: Traced) -> Traced:
    """dS[e] = P[e] * (dP[e] - sum over the entries f of e's row of P[f] * dP[f])."""
    P, dP = weights[tracer.entry.index], gradient[tracer.entry.index]
    return P * (dP - reductions.total(tracer, P * dP))


@declare("maximum", outputs=2, x="columns width", values="entries")
def maximum(tracer: Tracer, x: Traced, values: Traced) -> list[Traced]:
    """Returns the largest values[e] * x[j, :] over a row, and the e that gives it.

    NaN is the largest, and the first entry wins a tie. An empty row gives 0 and -1.
    """

    def better(a: Traced, of_a: Traced, b: Traced, of_b: Traced) -> list[Traced]:
        a_is_nan, b_is_nan = a.isnan(), b.isnan()
        is_tie = (a == b) | (a_is_nan & b_is_nan)
        b_wins = where(is_tie, of_b < of_a, (b > a) | b_is_nan)
        return [where(b_wins, b, a), where(b_wins, of_b, of_a)]

    product = values[tracer.entry.index] * x[tracer.entry.col]
    terms = [product, _number(tracer).broadcast_to(product.shape)]
    largest, argmax = tracer.reduce("argmax", terms, [-math.inf, _NO_ENTRY], better)
    is_empty = argmax == argmax.literal(_NO_ENTRY)
    return [where(is_empty, 0, largest), where(is_empty, -1, argmax)]


@declare("maximum_x_gradient", gradient="columns width", argmax="columns width", values="entries")
def maximum_x_gradient(tracer: Tracer, gradient: Traced, argmax: Traced, values: Traced) -> Traced:
    """dx[j, f] = sum of values[e] * dy[i, f] over the entries that won, over the transpose."""
    entry = tracer.entry
    has_won = argmax[entry.col] == _number(tracer)
    return reductions.total(tracer, where(has_won, values[entry.index] * gradient[entry.col], 0))


@declare(
    "maximum_values_gradient",
    is_map=True,
    gradient="rows width",
    argmax="rows width",
    x="columns width",
)
def maximum_values_gradient(tracer: Tracer, gradient: Traced, argmax: Traced, x: Traced) -> Traced:
    """dvalues[e] = sum of x[j, f] * dy[i, f] over the features in which e won."""
    entry = tracer.entry
    return where(argmax[entry.row] == _number(tracer), x[entry.col] * gradient[entry.row], 0).sum(
        -1
    )


@declare("attention", query="rows depth", key="columns depth", value="columns width")
def attention(tracer: Tracer, query: Traced, key: Traced, value: Traced, scale: Traced) -> Any:
    return builtin.attention.define(tracer, query, key, value, scale)


@declare(
    "query_gradient",
    outputs=4,
    query="rows depth",
    key="columns depth",
    value="columns width",
    output="rows width",
    gradient="rows width",
)
def query_gradient(
    tracer: Tracer,
    query: Traced,
    key: Traced,
    value: Traced,
    output: Traced,
    gradient: Traced,
    scale: Traced,
) -> list[Traced]:
    """Returns dQ, and the three statistics of each row from which `key_value_gradient` gets P.

    With the weights P, dP[i, j] = dO[i] . V[j] and its weighted mean D[i] = dO[i] . O[i], the
    scores' gradient is dS = P * (dP - D), and dQ[i] = scale * sum over j of dS[i, j] * K[j].

    The statistics are the largest score, the inverse of the weights' sum, and D. The first two stay
    apart, because a large score would swallow the logarithm of the sum.
    """
    i, j = tracer.entry.row, tracer.entry.col
    score, dP = _dot(query[i], key[j]) * scale, _dot(gradient[i], value[j])
    peak, total, dQ, D = tracer.softmax(score, (dP - _dot(gradient[i], output[i])) * key[j], dP)
    statistics = peak, where(total != 0, 1 / total, 0), D
    return [dQ * scale, *(astype(each, each.type.arithmetic_dtype) for each in statistics)]


@declare(
    "key_value_gradient",
    outputs=2,
    query="columns depth",
    key="rows depth",
    value="rows width",
    gradient="columns width",
    peak="columns",
    inverse="columns",
    mean="columns",
)
def key_value_gradient(
    tracer: Tracer,
    query: Traced,
    key: Traced,
    value: Traced,
    gradient: Traced,
    peak: Traced,
    inverse: Traced,
    mean: Traced,
    scale: Traced,
) -> list[Traced]:
    """dK[j] = scale * sum of dS[i, j] Q[i] and dV[j] = sum of P[i, j] dO[i], on the transpose."""
    j, i = tracer.entry.row, tracer.entry.col
    # The score is summed in another order than its peak was, so it may round to above that.
    score = minimum(_dot(key[j], query[i]) * scale, peak[i])
    P = exp(score - peak[i]) * inverse[i]
    dS = P * (_dot(value[j], gradient[i]) - mean[i])
    # A row of only -inf has no weight, though its query may be infinite.
    terms = [dS * where(inverse[i] != 0, query[i], 0), P * gradient[i]]
    dK, dV = tracer.reduce(
        "sum", terms, [0, 0], lambda k, v, other_k, other_v: [k + other_k, v + other_v]
    )
    return [(dK * scale).to_type(key.type), dV.to_type(value.type)]


OPERATIONS = (
    *(neighbour_sum, weighted_sum, dot_products, softmax, softmax_gradient),
    *(maximum, maximum_x_gradient, maximum_values_gradient),
    *(attention, query_gradient, key_value_gradient),
)


def _dot(left: Traced, right: Traced) -> Traced:
    return (left * right).sum(-1)


def _number(tracer: Tracer) -> Traced:
    return astype(tracer.entry.index, np.int32)
