"""Reads a linalg body as an expression, for a given set of matrices that store an entry.

Arithmetic takes an absent entry for zero. As in MLIR's sparsifier, that zero absorbs any factor,
even a NaN, and an operation that keeps it zero passes the absence on. `sparse_tensor.unary`,
`binary` and `reduce` then choose their regions by which of their operands are absent.
"""

import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from sparsewave.compiler.frontends.linalg.expressions import (
    Accumulator,
    Apply,
    BodyValue,
    Invariant,
    Number,
    nodes,
)
from sparsewave.compiler.frontends.linalg.support import Unsupported
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.operations import producer


@dataclass(frozen=True, eq=False, kw_only=True)
class Zero(Number):
    """A zero that follows from a matrix's pattern."""

    value: float = 0
    is_absent: bool = True
    is_skipped: bool = False
    """Whether a `sparse_tensor` operation gave no value, so that the output stays as it is."""


def _names(arith: str, math: str = "") -> set[str]:
    return {*(f"arith.{name}" for name in arith.split()), *(f"math.{n}" for n in math.split())}


_PRODUCTS = _names("mulf muli andi minui")
_SUMS = _names("addf addi ori xori maxui")
_DIFFERENCES = _names("subf subi")
_EXTREMA = _names("maximumf minimumf maxnumf minnumf maxsi minsi")
_ZERO_IF_FIRST_IS = _names(
    "negf extf truncf extsi extui trunci sitofp uitofp fptosi fptoui index_cast index_castui "
    "bitcast shli shrsi shrui divsi divui ceildivsi ceildivui floordivsi remsi remui",
    "absf absi ceil floor round roundeven trunc sqrt expm1 log1p tanh ctpop copysign",
)

# The predicates by MLIR's numbers, for operands that are not NaN.
_ORDERED = (operator.eq, operator.gt, operator.ge, operator.lt, operator.le, operator.ne)
_SIGNED = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_PREDICATES: dict[str, dict[int, Callable[[float, float], bool]]] = {
    "arith.cmpf": dict(enumerate(_ORDERED, 1)) | dict(enumerate(_ORDERED, 8)),
    "arith.cmpi": dict(enumerate(_SIGNED)),
}


def scalar(value: ir.Value) -> BodyValue:
    """Returns the expression for a scalar that is the same at every iteration."""
    op = producer(value)
    number = op.attributes["value"] if op is not None and op.name == "arith.constant" else None
    if isinstance(number, ir.FloatAttr | ir.IntegerAttr | ir.BoolAttr):
        return Number(value.type, value=number.value)
    return Invariant(value.type, value=value)


def is_zero(expression: BodyValue) -> bool:
    return isinstance(expression, Number) and expression.value == 0


def is_skipped(expression: BodyValue) -> bool:
    return isinstance(expression, Zero) and expression.is_skipped


def interpret(
    op: ir.Operation, arguments: Sequence[BodyValue], loops: Sequence[BodyValue]
) -> BodyValue:
    """Returns what the body of `op` yields. An absent argument is a `Zero`."""
    return _Interpreter(loops).run(op.regions[0], arguments)


class _Interpreter:
    def __init__(self, loops: Sequence[BodyValue]) -> None:
        self._loops = loops
        self._known: dict[ir.Value, BodyValue] = {}

    def run(self, region: ir.Region, arguments: Sequence[BodyValue]) -> BodyValue:
        [block] = region.blocks
        # Under MLIR 19, `linalg.map` has no argument for its output.
        self._known.update(zip(block.arguments, arguments, strict=False))
        *body, terminator = (each.operation for each in block.operations)
        for op in body:
            self._known[op.result] = self._result(op, list(map(self._lookup, op.operands)))
        return self._lookup(terminator.operands[0])

    def _lookup(self, value: ir.Value) -> BodyValue:
        return self._known.get(value) or scalar(value)

    def _result(self, op: ir.Operation, operands: list[BodyValue]) -> BodyValue:
        present = [each for each in operands if not (isinstance(each, Zero) and each.is_absent)]
        match op.name, len(present):
            case "arith.constant", _:
                return scalar(op.result)
            case "linalg.index", _:
                return self._loops[int(op.attributes["dim"].value)]
            case "sparse_tensor.unary", count:
                return self._branch(op, 1 - count, present)
            case "sparse_tensor.binary", 2:
                return self._branch(op, 0, present)
            case "sparse_tensor.binary", 1:
                is_left = present[0] is operands[0]
                if ("left_identity" if is_left else "right_identity") in op.attributes:
                    return present[0]
                return self._branch(op, 1 if is_left else 2, present)
            case "sparse_tensor.reduce", 3:
                return self._branch(op, 0, operands[:2])
            case "sparse_tensor.binary" | "sparse_tensor.reduce", _:
                return Zero(op.result.type, is_skipped=True)
        named = (op.attributes[at] for at in range(len(op.attributes)))
        attributes = {each.name: each.attr for each in named}
        applied = Apply(op.result.type, tuple(operands), name=op.name, attributes=attributes)
        return _simplified(applied)

    def _branch(self, op: ir.Operation, region: int, arguments: list[BodyValue]) -> BodyValue:
        if not len(op.regions[region].blocks):
            return Zero(op.result.type, is_skipped=True)
        result = self.run(op.regions[region], arguments)
        return Zero(result.type, is_absent=False) if isinstance(result, Zero) else result


def _simplified(node: Apply) -> BodyValue:
    """Returns `node`, or what it comes to where some of its operands are `Zero`."""
    name, operands = node.name, node.operands
    zeros = [each for each in operands if isinstance(each, Zero)]
    if not zeros:
        return node
    zero = Zero(
        node.type,
        is_absent=any(each.is_absent for each in zeros),
        is_skipped=any(each.is_skipped for each in zeros),
    )
    first, last = operands[0], operands[-1]
    if name in _PRODUCTS or (name in _ZERO_IF_FIRST_IS and first in zeros):
        return zero
    if name in _SUMS | _DIFFERENCES and len(zeros) == 2:
        return replace(zero, is_absent=all(each.is_absent for each in zeros))
    if name in _SUMS | _DIFFERENCES and last in zeros:
        return first
    if name in _SUMS:
        return last
    if name in _EXTREMA and (numbers := _numbers(node)):
        return zero if (max if "max" in name else min)(numbers) == 0 else node
    if name in _EXTREMA and zero.is_skipped and any(map(_reads_output, operands)):
        raise Unsupported(
            f"its '{name}' may take a missing value either for zero or for nothing; "
            "reduce with 'sparse_tensor.reduce'"
        )
    if name in ("arith.divf", "math.powf") and first in zeros and isinstance(last, Number):
        return zero if (last.value if name == "math.powf" else abs(last.value)) > 0 else node
    if name == "math.fma" and not set(zeros).isdisjoint(operands[:2]):
        return last
    if name == "arith.select" and all(map(is_zero, operands[1:])):
        return zero
    if name == "arith.select" and isinstance(first, Number):
        chosen = operands[1] if first.value else last
        return zero if is_zero(chosen) else chosen
    if name in _PREDICATES and (numbers := _numbers(node)):
        holds = _PREDICATES[name].get(node.attributes["predicate"].value)
        false = Zero(node.type, is_absent=len(zeros) == 2)
        return node if holds is None else Number(node.type, value=1) if holds(*numbers) else false
    return node


def _numbers(node: Apply) -> list[float]:
    """Returns the operands, if all are numbers that Python orders as MLIR does."""
    numbers = [each.value for each in node.operands if isinstance(each, Number)]
    is_signed = types.bits(node.operands[0].type) > 1  # The bindings read an i1 of -1 as True.
    are_ordered = is_signed and not any(map(math.isnan, numbers))
    return numbers if are_ordered and len(numbers) == len(node.operands) else []


def _reads_output(expression: BodyValue) -> bool:
    return any(isinstance(each, Accumulator) for each in nodes([expression]))
