"""The computations behind a matrix's arithmetic. `other` has an element for each stored entry."""

from functools import partial

from sparsewave.bundle.elements import FLOATS, dtype_of
from sparsewave.runtime.operations import reductions
from sparsewave.runtime.operations.operation import SparseOperation, declare
from sparsewave.runtime.tracing import Traced, Tracer
from sparsewave.runtime.tracing.functions import astype, maximum, minimum, sqrt, where


@declare("add", is_map=True, other="entries")
def add(tracer: Tracer, other: Traced) -> Traced:
    return tracer.entry.value + other[tracer.entry.index]


@declare("subtract", is_map=True, other="entries")
def subtract(tracer: Tracer, other: Traced) -> Traced:
    return tracer.entry.value - other[tracer.entry.index]


@declare("multiply", is_map=True, other="entries")
def multiply(tracer: Tracer, other: Traced) -> Traced:
    return tracer.entry.value * other[tracer.entry.index]


@declare("divide", is_map=True, other="entries")
def divide(tracer: Tracer, other: Traced) -> Traced:
    return tracer.entry.value / other[tracer.entry.index]


@declare("absolute", is_map=True)
def absolute(tracer: Tracer) -> Traced:
    return abs(tracer.entry.value)


@declare("hypotenuse", is_map=True, other="entries")
def hypotenuse(tracer: Tracer, other: Traced) -> Traced:
    """The absolute value of a complex entry, with no square that could overflow."""
    legs = abs(tracer.entry.value), abs(other[tracer.entry.index])
    longer, shorter = maximum(*legs), minimum(*legs)
    ratio = where(shorter == longer, 1, shorter / longer)
    return longer * sqrt(1 + ratio * ratio)


@declare("reciprocal", is_map=True)
def reciprocal(tracer: Tracer) -> Traced:
    return 1 / tracer.entry.value


def _precise_product(tracer: Tracer, x: Traced) -> Traced:
    """A @ x in float64. A residual in float32 may be all rounding error, or round to zero."""
    return reductions.total(tracer, astype(tracer.entry.value, float) * x[tracer.entry.col])


precise_spmv = declare("precise_spmv", in_matrix_type=True, x="columns")(_precise_product)
precise_spmm = declare("precise_spmm", in_matrix_type=True, x="columns width")(_precise_product)


def _cast(element: str, tracer: Tracer) -> Traced:
    return astype(tracer.entry.value, dtype_of(element))


CASTS = {
    element: SparseOperation("astype", partial(_cast, element), (), is_map=True)
    for element in FLOATS
}
"""With an alpha, the cast to a matrix's own type scales it."""

OPERATIONS = (
    *(add, subtract, multiply, divide, absolute, hypotenuse, reciprocal),
    *(precise_spmv, precise_spmm, CASTS["f32"], CASTS["f64"]),
)
