"""The operations of `sparsewave.torch` and their gradients. An entry's value is an operand here.

Where a docstring speaks of the transpose, the operation runs over that, with the entries' numbers
unchanged. The docstrings leave out the axis of heads, which holds a batch.
"""

from functools import partial
from typing import Any

from sparsewave.runtime.operations import builtin, reductions
from sparsewave.runtime.operations.operation import declare
from sparsewave.runtime.tracing import Traced, Tracer
from sparsewave.runtime.tracing.functions import astype, exp, minimum, where

STATISTICS = ("peak", "inverse", "mean")
"""What the two halves of attention's gradient pass on for each row, in the type of their sums."""

_declare = partial(declare, follows_strides=True)


@_declare("sum", x="columns heads? width")
def neighbour_sum(tracer: Tracer, x: Traced) -> Traced:
    """y[i, :] = sum over entries (i, j) of x[j, :]."""
    return reductions.total(tracer, x[tracer.entry.col])


@_declare("weighted_sum", x="columns heads? width", values="entries heads?")
def weighted_sum(tracer: Tracer, x: Traced, values: Traced) -> Traced:
    """y[i, :] = sum over entries e = (i, j) of values[e] * x[j, :]."""
    return reductions.total(tracer, _product(tracer, values, x))


@_declare("dot_products", is_map=True, left="rows heads? depth", right="columns heads? depth")
def dot_products(tracer: Tracer, left: Traced, right: Traced) -> Traced:
    """s[e] = left[i, :] . right[j, :], for each entry e = (i, j)."""
    return _dot(left[tracer.entry.row], right[tracer.entry.col])


@_declare("softmax", is_map=True, values="entries heads?")
def softmax(tracer: Tracer, values: Traced) -> Traced:
    return builtin.normalized(tracer, values[tracer.entry.index])


@_declare("softmax_gradient", is_map=True, weights="entries heads?", gradient="entries heads?")
def softmax_gradient(tracer: Tracer, weights: Traced, gradient: Traced) -> Traced:
    """dS[e] = P[e] * (dP[e] - sum over the entries f of e's row of P[f] * dP[f])."""
    P, dP = weights[tracer.entry.index], gradient[tracer.entry.index]
    return P * (dP - reductions.total(tracer, P * dP))


@_declare("maximum", outputs=2, x="columns heads? width", values="entries heads?")
def maximum(tracer: Tracer, x: Traced, values: Traced) -> list[Traced]:
    """Returns the largest values[e] * x[j, :] over a row, and the e that gives it.

    NaN is the largest, and the first entry wins a tie. An empty row gives 0 and -1.
    """
    largest, argmax = reductions.winner(tracer, _product(tracer, values, x))
    is_empty = argmax == argmax.literal(reductions.NO_ENTRY)
    return [where(is_empty, 0, largest), where(is_empty, -1, argmax)]


@_declare(
    "maximum_x_gradient",
    gradient="columns heads? width",
    argmax="columns heads? width",
    values="entries heads?",
)
def maximum_x_gradient(tracer: Tracer, gradient: Traced, argmax: Traced, values: Traced) -> Traced:
    """dx[j, f] = sum of values[e] * dy[i, f] over the entries that won, over the transpose."""
    has_won = argmax[tracer.entry.col] == reductions.entry_number(tracer)
    return reductions.total(tracer, where(has_won, _product(tracer, values, gradient), 0))


@_declare(
    "maximum_values_gradient",
    is_map=True,
    gradient="rows heads? width",
    argmax="rows heads? width",
    x="columns heads? width",
)
def maximum_values_gradient(tracer: Tracer, gradient: Traced, argmax: Traced, x: Traced) -> Traced:
    """dvalues[e] = sum of x[j, f] * dy[i, f] over the features in which e won."""
    entry = tracer.entry
    has_won = argmax[entry.row] == reductions.entry_number(tracer)
    return where(has_won, x[entry.col] * gradient[entry.row], 0).sum(-1)


@_declare(
    "attention", query="rows heads? depth", key="columns heads? depth", value="columns heads? width"
)
def attention(tracer: Tracer, query: Traced, key: Traced, value: Traced, scale: Traced) -> Any:
    return builtin.attention.define(tracer, query, key, value, scale)


@_declare(
    "query_gradient",
    outputs=4,
    query="rows heads? depth",
    key="columns heads? depth",
    value="columns heads? width",
    output="rows heads? width",
    gradient="rows heads? width",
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
    centered = dP - _dot(gradient[i], output[i])
    peak, total, dQ, D = tracer.softmax(score, centered[..., None] * key[j], dP)
    statistics = peak, where(total != 0, 1 / total, 0), D
    return [dQ * scale, *(astype(each, each.type.arithmetic_dtype) for each in statistics)]


@_declare(
    "key_value_gradient",
    outputs=2,
    query="columns heads? depth",
    key="rows heads? depth",
    value="rows heads? width",
    gradient="columns heads? width",
    peak="columns heads?",
    inverse="columns heads?",
    mean="columns heads?",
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
    terms = [
        dS[..., None] * where(inverse[i, ..., None] != 0, query[i], 0),
        P[..., None] * gradient[i],
    ]
    dK, dV = reductions.totals(tracer, terms)
    return [(dK * scale).to_type(key.type), dV.to_type(value.type)]


OPERATIONS = (
    *(neighbour_sum, weighted_sum, dot_products, softmax, softmax_gradient),
    *(maximum, maximum_x_gradient, maximum_values_gradient),
    *(attention, query_gradient, key_value_gradient),
)


def _product(tracer: Tracer, values: Traced, x: Traced) -> Traced:
    return values[tracer.entry.index][..., None] * x[tracer.entry.col]


def _dot(left: Traced, right: Traced) -> Traced:
    return (left * right).sum(-1)
