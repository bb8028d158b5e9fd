"""Computations as plain data, and their requests under each traversal, made without the runtime."""

import math

from sparsewave.bundle.computation import Computation, Expression, Kind, Monoid, Output
from sparsewave.bundle.computation import expression as e
from sparsewave.bundle.elements import accumulator_of
from sparsewave.bundle.formats import csr, segments, split_rows
from sparsewave.bundle.formats.sell import SellKernel
from sparsewave.bundle.formats.tiles import TileKernel
from sparsewave.bundle.request import Request, scalar

_K = e.axis(e.FIRST_CONTRACTED_AXIS)


def _apply(operator, *operands):
    return Expression(operator, operands[-1].type, operands)


def _total(number, type):
    return Expression("total", type, detail=number)


def _value(element):
    return e.cast(Expression("value", element), accumulator_of(element))


def _load(array, element, *indices):
    return e.cast(e.load(array, element, indices), accumulator_of(element))


def _dot(left, right):
    return Expression("contract", left.type, (_apply("multiply", left, right),), _K.detail)


def _scaled(result, element, *indices):
    """out = alpha * result + beta * out, which reads `out` only if beta is not 0."""
    alpha, beta = (Expression("scalar", result.type, detail=name) for name in ("alpha", "beta"))
    scaled = _apply("multiply", alpha, result)
    updated = _apply("fma", beta, _load("out", element, *indices), scaled)
    has_beta = Expression("ne", "i1", (beta, e.constant(0, beta.type)))
    stored = e.cast(_apply("where", has_beta, updated, scaled), element)
    return (Output("out", stored, e.FEATURE in indices),)


def _reduction(term, operator, identity, element, *feature):
    left, right = _total(0, term.type), _total(1, term.type)
    monoid = Monoid(operator, (e.constant(identity, term.type),), (_apply(operator, left, right),))
    return Computation(Kind.REDUCE, _scaled(left, element, e.ROW, *feature), (term,), monoid)


def spmv(element):
    term = _apply("multiply", _value(element), _load("x", element, e.COLUMN))
    return _reduction(term, "add", 0, element)


def plain_spmv(element):
    """y = A x with no epilogue, which is all that atomic adds can compute."""
    scaled, total = spmv(element), _total(0, element)
    return Computation(Kind.REDUCE, (Output("out", total, False),), scaled.terms, scaled.monoid)


def min_plus(element):
    term = _apply("add", _value(element), _load("x", element, e.COLUMN))
    return _reduction(term, "minimum", math.inf, element)


def argmax(element):
    """Each row's largest value and its column: a monoid over a pair of different types."""
    terms = _value(element), e.cast(e.COLUMN, "i32")
    a, i, b, j = (_total(at, term.type) for at, term in enumerate(terms * 2))
    is_left = Expression("gt", "i1", (a, b))
    identity = e.constant(-math.inf, a.type), e.constant(-1, "i32")
    monoid = Monoid("argmax", identity, (_apply("maximum", a, b), _apply("where", is_left, i, j)))
    outputs = Output("largest", e.cast(a, element), False), Output("argmax", i, False)
    return Computation(Kind.REDUCE, outputs, terms, monoid)


def softmax_mean(element):
    """The mean of x over each row's columns, weighted by the softmax of the row's values."""
    terms = _value(element), _load("x", element, e.COLUMN)
    return Computation(Kind.SOFTMAX, _scaled(_total(2, terms[0].type), element, e.ROW), terms)


def spmm(element):
    term = _apply("multiply", _value(element), _load("b", element, e.COLUMN, e.FEATURE))
    return _reduction(term, "add", 0, element, e.FEATURE)


def sddmm(element):
    dot = _dot(_load("lhs", element, e.ROW, _K), _load("rhs", element, e.COLUMN, _K))
    product = _apply("multiply", _value(element), dot)
    return Computation(Kind.MAP, _scaled(product, element, e.ENTRY))


def attention(element):
    query, key = (
        _load("query", element, e.ROW, e.HEAD, _K),
        _load("key", element, e.COLUMN, e.HEAD, _K),
    )
    score = _apply("multiply", _dot(query, key), Expression("scalar", key.type, detail="scale"))
    message = _load("messages", element, e.COLUMN, e.HEAD, e.FEATURE)
    outputs = _scaled(_total(2, key.type), element, e.ROW, e.HEAD, e.FEATURE)
    return Computation(Kind.SOFTMAX, outputs, (score, message), has_heads=True)


def request_for(computation, traversal, types, tiling, target):
    """Returns the request for `computation`. Only a traversal with lane groups takes `tiling`."""
    own, config = [], tiling.attributes()
    match traversal:
        case "segments":
            return segments.request(computation, types, tiling, target, types.index)
        case "sell":
            return SellKernel(256, batch=4).request(computation, types, target, is_compact=False)
        case "tiles":
            return TileKernel(256, depth=4).request(computation, types, target, is_compact=True)
        case "rowwise":
            own = [scalar("log_span", "index"), scalar("row_blocks", "index")]
        case "merge-path":
            own = [scalar("tile_steps", "index"), *split_rows.workspace(computation)]
        case "adaptive":
            config["rows_per_block"] = 8
        case _ if traversal != "chunks":
            config = {"block_size": tiling.block_size}
    storage = [*csr.operands(computation, types), *own]
    return Request.to_compute(computation, traversal, config, storage, target)
