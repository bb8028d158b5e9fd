"""The computations behind a matrix's arithmetic. `other` has an element for each stored entry."""

from functools import partial

from sparsewave.bundle.elements import FLOATS, dtype_of
from sparsewave.runtime.operations import reductions
from sparsewave.runtime.operations.operation import SparseOperation, declare
from sparsewave.runtime.tracing import Traced, Tracer
from sparsewave.runtime.tracing.functions import astype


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


@declare("reciprocal", is_map=True)
def reciprocal(tracer: Tracer) -> Traced:
    return 1 / tracer.entry.value


@declare("precise_spmv", in_matrix_type=True, x="columns")
def precise_spmv(tracer: Tracer, x: Traced) -> Traced:
    """A @ x in float64. A residual in float32 may be all rounding error, or round to zero."""
    return reductions.total(tracer, astype(tracer.entry.value, float) * x[tracer.entry.col])


def _cast(element: str, tracer: Tracer) -> Traced:
    return astype(tracer.entry.value, dtype_of(element))


CASTS = {
    element: SparseOperation("astype", partial(_cast, element), (), is_map=True)
    for element in FLOATS
}
"""With an alpha, the cast to a matrix's own type scales it."""

OPERATIONS = (
    add,
    subtract,
    multiply,
    divide,
    absolute,
    reciprocal,
    precise_spmv,
    CASTS["f32"],
    CASTS["f64"],
)
