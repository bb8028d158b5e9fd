"""The operation that evaluates an equation."""

from functools import lru_cache

from sparsewave.bundle.computation import Expression
from sparsewave.bundle.computation.expression import COLUMN, ROW, rewritten
from sparsewave.bundle.elements import FLOATS, dtype_of
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.runtime.operations import reductions
from sparsewave.runtime.operations.operation import ArrayType, Parameter, SparseOperation
from sparsewave.runtime.tracing import Traced, Tracer
from sparsewave.runtime.tracing.equation import COLUMNS, ENTRIES, Equation
from sparsewave.runtime.tracing.functions import astype, maximum, where
from sparsewave.runtime.tracing.promotion import pytorch_rules
from sparsewave.runtime.tracing.trace import Trace

_STATISTICS = {"mean": 1, "max": 1, "min": 1, "softmax": 2}
"""How many arrays a reduction of floats stores after its result, for its gradient."""

_TRANSPOSED = {ROW: COLUMN, COLUMN: ROW}


@lru_cache(1024)
def operation_of(equation: Equation) -> SparseOperation:
    """Returns the operation, which runs on the transpose if the equation is over the columns."""

    def transposed(node: Expression) -> Expression:
        return _TRANSPOSED.get(node, node)

    terms = equation.terms
    if equation.over == COLUMNS:
        terms = tuple(t._replace(expression=rewritten(t.expression, transposed)) for t in terms)

    @pytorch_rules()
    def define(tracer: Tracer, *_: Traced) -> list[Traced]:
        values = [term.traced(tracer.inputs.lift) for term in terms]
        if equation.reduce is None:
            return values
        result, *others = _reduced(tracer, equation.reduce, values)
        if equation.empty is not None:
            result = where(tracer.row_length == 0, equation.empty, result)
        return [result, *others]

    outputs = 1 if equation.reduce == "softmax" else len(terms)
    outputs += _STATISTICS.get(equation.reduce or "", 0) * (terms[0].element in FLOATS)
    parameters = tuple(Parameter(each.name, rank=len(each.shape)) for each in equation.arguments)
    is_map = equation.over == ENTRIES
    return SparseOperation("equation", define, parameters, is_map, outputs, follows_strides=True)


@lru_cache(1024)
def trace_of(equation: Equation) -> Trace:
    """Returns a trace on a dummy matrix, from which to read the results' types and row shapes."""
    operands = [
        ArrayType(tuple(map(abs, shape)), dtype_of(element)) if element else 0
        for _, element, shape, *_ in equation.arguments
    ]
    types = MatrixTypes("f32", "i32", is_renumbered=True)
    return operation_of(equation).trace(types, (1, 1, 1), operands)


def _reduced(tracer: Tracer, reduce: str, terms: list[Traced]) -> list[Traced]:
    """Returns the results and then the statistics, which `gradients.py` reads."""
    first = terms[0]
    if reduce == "softmax":
        peak, total, mean = tracer.softmax(*terms)
        return [mean, _widened(peak), _widened(where(total != 0, 1 / total, 0))]
    if reduce == "sum" and len(terms) > 1:
        # An integer among them is a table's row, which all of the entries share.
        floats = [term for term in terms if term.type.is_float]
        return [*reductions.totals(tracer, floats), *terms[len(floats) :]]
    if reduce in ("max", "min") and first.type.is_float:
        return reductions.winner(tracer, first, is_minimum=reduce == "min")
    result = reductions.REDUCTIONS[reduce](tracer, first)
    if reduce != "mean":
        return [result]
    share = 1 / astype(maximum(tracer.row_length, 1), first.type.arithmetic_dtype)
    return [result, share.broadcast_to(first.shape[:-1])]


def _widened(value: Traced) -> Traced:
    return astype(value, value.type.arithmetic_dtype)
