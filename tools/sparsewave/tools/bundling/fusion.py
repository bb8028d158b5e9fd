"""Checks that the six operations of attention compute what the fused kernel does."""

from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.dialect.products import Sddmm
from sparsewave.compiler.dialect.rows import CsrRowwiseMap
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.operations import producer
from sparsewave.tools.bundling.recognition import CONSTANT, Recognized


def scale_of(attention: Recognized) -> float:
    """Returns the factor of the dot products, and raises unless the rest is a plain softmax."""
    exponential, quotient = CsrRowwiseMap.find_in(attention.function)
    shifted = _operands(_yielded(exponential), "math.exp")
    if not shifted or _operands(shifted[0], "arith.subf") != list(exponential.body.block.arguments):
        raise _unfusable(exponential, "exp(score - maximum)")
    if _operands(_yielded(quotient), "arith.divf") != list(quotient.body.block.arguments):
        raise _unfusable(quotient, "weight / sum")

    [scores] = Sddmm.find_in(attention.function)
    dot, score = scores.body.block.arguments[1], _through(_yielded(scores), "arith.truncf")
    factors = [_through(factor, "arith.extf") for factor in _operands(score, "arith.mulf")]
    if score == dot:
        return 1.0
    for factor in map(producer, factors if dot in factors else []):
        if factor is not None and factor.name == CONSTANT:
            return float(factor.attributes["value"].value)
    raise _unfusable(scores, "the dot product times a constant")


def _yielded(op: Sddmm | CsrRowwiseMap) -> ir.Value:
    *_, terminator = op.body.block.operations
    return terminator.operands[0]


def _operands(value: ir.Value, name: str) -> list[ir.Value]:
    """Returns the operands of the operation that gives `value`, if it has that name."""
    op = producer(value)
    return list(op.operands) if op is not None and op.name == name else []


def _through(value: ir.Value, cast: str) -> ir.Value:
    return next(iter(_operands(value, cast)), value)


def _unfusable(op: Operation, formula: str) -> CompileError:
    return op.error(f"cannot be fused: its region must yield {formula}; leave --fused out")
