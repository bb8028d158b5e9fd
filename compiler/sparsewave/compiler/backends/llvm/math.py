"""Rewrites `math` operations into those that every GPU has an instruction for."""

import math
from collections.abc import Callable, Collection
from functools import partial

from sparsewave.bundle.elements import FLOATS
from sparsewave.compiler.backends.llvm.builder import intrinsic
from sparsewave.compiler.backends.math import exponentials, logarithms
from sparsewave.compiler.backends.math.floats import LN_2, LN_10, apply, either_is_nan
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value, constant, select
from sparsewave.compiler.ir.diagnostics import op_error
from sparsewave.compiler.ir.operations import before, find, replace, walk

Function = Callable[..., Value]

_INTRINSICS = {
    **{f"math.{name}": f"llvm.{name}" for name in ("ceil", "floor", "round", "roundeven", "trunc")},
    **{f"math.{name}": f"llvm.{name}" for name in ("copysign", "fma", "sqrt")},
    **{f"arith.{name}f": f"llvm.{name}" for name in ("maximum", "minimum", "maxnum", "minnum")},
    "math.absf": "llvm.fabs",
}
_LEFT_TO_UPSTREAM = tuple(
    f"math.{name}" for name in ("absi", "ctlz", "ctpop", "cttz", "isfinite", "isinf", "isnan")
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
_IGNORING_NAN = {"llvm.maximum": "llvm.maxnum", "llvm.minimum": "llvm.minnum"}


def lower_math(module: ir.Operation, exp2: Function, native_extrema: Collection[str]) -> None:
    """Rewrites the `math` operations in terms of arithmetic and the hardware's f32 `exp2`.

    Types narrower than f32 are computed in f32.
    """
    for op in walk(module, lambda name: name.startswith(("math.", "arith.remf"))):
        if op.name in _COMPOSED:
            is_double = types.bits(op.result.type) == 64
            _rewrite(op, _COMPOSED[op.name] if is_double else _in_f32(op, exp2))
        elif op.name not in (known := (*_COMPOSED, *_INTRINSICS, *_LEFT_TO_UPSTREAM)):
            listed = ", ".join(sorted(name for name in known if name.startswith("math.")))
            raise op_error(op, f"needs a device library; kernels may use {listed}")
    # Upstream would call a library for these too, and refuses their own LLVM operations.
    for op in find(module, *_INTRINSICS):
        _rewrite(op, partial(_call, _INTRINSICS[op.name], native_extrema))


def _in_f32(op: ir.Operation, exp2: Function) -> Function:
    if op.name == "math.exp2":
        return partial(exp2, flushes=_may_approximate(op))
    if op.name != "math.exp":
        return _COMPOSED[op.name]
    if _may_approximate(op):
        return lambda x: exp2(x * float(1 / LN_2), flushes=True)
    return partial(exponentials.exp_by_hardware, exp2=exp2)


def _may_approximate(op: ir.Operation) -> bool:
    # The bindings give no other view of the flags than their spelling.
    flags = str(op.attributes["fastmath"]).partition("<")[2].rstrip(">").split(",")
    return not {"afn", "fast"}.isdisjoint(map(str.strip, flags))


def _call(name: str, native_extrema: Collection[str], *operands: Value) -> Value:
    type = operands[0].type
    if name not in _IGNORING_NAN or str(type) in native_extrema:
        return intrinsic(name, operands, type)
    of_numbers = intrinsic(_IGNORING_NAN[name], operands, type)
    return select(either_is_nan(*operands), constant(math.nan, type), of_numbers)


def _rewrite(op: ir.Operation, function: Function) -> None:
    """Replaces `op` with `function` of each element, in f32 or f64."""
    type = op.result.type
    element = types.element(type)
    if str(element) not in FLOATS:
        raise op_error(op, f"is not supported in a kernel for {type}")
    with before(op):
        operands = [Value(operand).to(types.accumulator(element)) for operand in op.operands]
        columns = zip(*(operand.elements() for operand in operands), strict=True)
        result = operands[0].with_elements([function(*scalars) for scalars in columns])
        replace(op, [result.to(element).handle])
