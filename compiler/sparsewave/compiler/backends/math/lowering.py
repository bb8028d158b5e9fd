"""Rewrites `math` operations into those that every GPU has an instruction for."""

import math
from collections.abc import Callable, Collection
from functools import partial

from sparsewave.compiler.backends.math import exponentials, logarithms
from sparsewave.compiler.backends.math.floats import LN_2, LN_10, apply, either_is_nan
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value, select, vector_of
from sparsewave.compiler.ir.diagnostics import op_error
from sparsewave.compiler.ir.operations import before, replace, walk

Function = Callable[..., Value]

_SUPPORTED_TYPES = ("f16", "bf16", "f32", "f64")
_EXACT = frozenset(
    f"math.{name}"
    for name in (
        *("absf", "ceil", "copysign", "floor", "fma", "round", "roundeven", "sqrt", "trunc"),
        *("absi", "ctlz", "ctpop", "cttz", "isfinite", "isinf", "isnan"),
    )
)
_COMPOSED: dict[str, Function] = {
    "math.exp": exponentials.exp,
    "math.exp2": exponentials.exp2,
    "math.expm1": exponentials.expm1,
    "math.tanh": exponentials.tanh,
    "math.log": logarithms.log,
    "math.log2": partial(logarithms.log, ln_base=LN_2),
    "math.log10": partial(logarithms.log, ln_base=LN_10),
    "math.log1p": logarithms.log1p,
    "math.powf": logarithms.power,
    "math.rsqrt": lambda x: 1 / apply("math.sqrt", x),
}
_EXTREMA = frozenset({"arith.maximumf", "arith.minimumf", "arith.maxnumf", "arith.minnumf"})


def lower_math(module: ir.Operation, exp2: Function, native_extrema: Collection[str]) -> None:
    """`exp2` is the hardware's, in f32. Narrower types are computed in f32."""
    for op in walk(module, lambda name: name.startswith("math.") or name in _EXTREMA):
        type = op.result.type
        element = str(types.element(type))
        if op.name in _EXACT:
            if element != "bf16":
                continue
            function: Function = partial(apply, op.name)
        elif op.name in _EXTREMA:
            function = partial(_extremum, op.name, native_extrema)
        elif op.name in _COMPOSED:
            function = _COMPOSED[op.name] if element == "f64" else _in_f32(op, exp2)
        else:
            known = ", ".join(sorted(name.removeprefix("math.") for name in (*_COMPOSED, *_EXACT)))
            raise op_error(op, f"needs a device library; kernels may use {known}")
        if element not in _SUPPORTED_TYPES or (types.is_vector(type) and type.rank != 1):
            raise op_error(op, f"is not supported in a kernel for {type}")
        with before(op):
            replace(op, [_elementwise(function, list(map(Value, op.operands))).handle])


def _in_f32(op: ir.Operation, exp2: Function) -> Function:
    if op.name == "math.exp2":
        return exp2
    if op.name != "math.exp":
        return _COMPOSED[op.name]
    if _may_approximate(op):
        return lambda x: exp2(x * float(1 / LN_2))
    return partial(exponentials.exp_by_hardware, exp2=exp2)


def _may_approximate(op: ir.Operation) -> bool:
    # The bindings give no other view of the flags than their spelling.
    flags = str(op.attributes["fastmath"]).partition("<")[2].rstrip(">").split(",")
    return not {"afn", "fast"}.isdisjoint(map(str.strip, flags))


def _extremum(name: str, native: Collection[str], left: Value, right: Value) -> Value:
    kind = name.removeprefix("arith.").removesuffix("f")
    if kind.endswith("num") or str(left.type) in native:
        return apply(f"llvm.intr.{kind}", left, right)
    of_numbers = apply(f"llvm.intr.{kind.removesuffix('imum')}num", left, right)
    return select(either_is_nan(left, right), left.like(math.nan), of_numbers)


def _elementwise(function: Function, operands: list[Value]) -> Value:
    type = operands[0].type
    element = types.element(type)
    working = types.accumulator(element)
    columns = zip(*(operand.to(working).elements() for operand in operands), strict=True)
    result = vector_of([function(*scalars) for scalars in columns]).to(element)
    return operands[0].like(result)  # A vector of one element has become a scalar.
