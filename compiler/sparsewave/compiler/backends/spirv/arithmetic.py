"""Translates `arith`, `math` and `vector`, an element at a time."""

from collections.abc import Callable, Sequence

import numpy as np

from sparsewave.bundle.elements import dtype_of
from sparsewave.compiler.backends.spirv.assembler import SpirvModule, SpirvValue
from sparsewave.compiler.backends.spirv.conversions import narrow, widen, working_type
from sparsewave.compiler.backends.spirv.grammar import Op, OpenCl
from sparsewave.compiler.backends.spirv.translation import (
    FunctionBody,
    Parts,
    Untranslatable,
    part_types,
    scalar_type,
    translates,
)
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types

_SIGNED: dict[str, Op | OpenCl] = {
    "arith.divsi": Op.SDiv,
    "arith.remsi": Op.SRem,
    "arith.shrsi": Op.ShiftRightArithmetic,
    "arith.maxsi": OpenCl.s_max,
    "arith.minsi": OpenCl.s_min,
    "arith.sitofp": Op.ConvertSToF,
    "math.absi": OpenCl.s_abs,
}
_NAMESAKES = "atan ceil copysign cos erf exp exp2 expm1 floor fma log log10 log1p log2 round rsqrt"
_INSTRUCTIONS: dict[str, Op | OpenCl] = {
    **_SIGNED,
    "arith.addi": Op.IAdd,
    "arith.subi": Op.ISub,
    "arith.muli": Op.IMul,
    "arith.divui": Op.UDiv,
    "arith.remui": Op.UMod,
    "arith.shli": Op.ShiftLeftLogical,
    "arith.shrui": Op.ShiftRightLogical,
    "arith.maxui": OpenCl.u_max,
    "arith.minui": OpenCl.u_min,
    "arith.addf": Op.FAdd,
    "arith.subf": Op.FSub,
    "arith.mulf": Op.FMul,
    "arith.divf": Op.FDiv,
    "arith.remf": Op.FRem,
    "arith.negf": Op.FNegate,
    "arith.maxnumf": OpenCl.fmax,
    "arith.minnumf": OpenCl.fmin,
    "arith.uitofp": Op.ConvertUToF,
    "arith.fptosi": Op.ConvertFToS,
    "arith.fptoui": Op.ConvertFToU,
    "math.absf": OpenCl.fabs,
    "math.powf": OpenCl.pow,
    "math.roundeven": OpenCl.rint,
    "math.ctlz": OpenCl.clz,
    "math.cttz": OpenCl.ctz,
    "math.ctpop": OpenCl.popcount,
    "vector.fma": OpenCl.fma,
    **{f"math.{name}": OpenCl[name] for name in f"{_NAMESAKES} sin sqrt tan tanh trunc".split()},
}
_EXTREMA = {"arith.maximumf": OpenCl.fmax, "arith.minimumf": OpenCl.fmin}
_CLASSES = {"math.isnan": Op.IsNan, "math.isinf": Op.IsInf, "math.isfinite": Op.IsFinite}
# On integers, and on truth values.
_BITWISE = {
    "arith.andi": (Op.BitwiseAnd, Op.LogicalAnd),
    "arith.ori": (Op.BitwiseOr, Op.LogicalOr),
    "arith.xori": (Op.BitwiseXor, Op.LogicalNotEqual),
}
_RESIZES = {
    **dict.fromkeys(("arith.extsi", "arith.index_cast"), Op.SConvert),
    **dict.fromkeys(("arith.extui", "arith.index_castui", "arith.trunci"), Op.UConvert),
    **dict.fromkeys(("arith.extf", "arith.truncf"), Op.FConvert),
}
# In MLIR's order. The float predicates stand between `false` and `true`.
_ORDERS = ("LessThan", "LessThanEqual", "GreaterThan", "GreaterThanEqual")
_FLOAT_ORDERS = ("Equal", *_ORDERS[2:], *_ORDERS[:2], "NotEqual")
_PREDICATES = {
    "arith.cmpi": ["IEqual", "INotEqual", *(sign + order for sign in "SU" for order in _ORDERS)],
    "arith.cmpf": [
        "ConstantFalse",
        *(f"FOrd{order}" for order in _FLOAT_ORDERS),
        "Ordered",
        *(f"FUnord{order}" for order in _FLOAT_ORDERS),
        "Unordered",
        "ConstantTrue",
    ],
}


def _elementwise(
    body: FunctionBody, op: ir.Operation, compute: Callable[..., SpirvValue], signed: bool = False
) -> Parts:
    """Applies `compute`, which takes and gives working types, to each element."""
    columns = [
        [widen(body.code, part, types.element(operand.type), signed) for part in body[operand]]
        for operand in op.operands
    ]
    result = types.element(op.result.type)
    return [narrow(body.code, compute(*row), result) for row in zip(*columns, strict=True)]


@translates(*_INSTRUCTIONS)
def _instruction(body: FunctionBody, op: ir.Operation) -> Parts:
    instruction = _INSTRUCTIONS[op.name]
    type = working_type(body.module, types.element(op.result.type))
    return _elementwise(
        body, op, lambda *row: body.code.compute(instruction, type, *row), op.name in _SIGNED
    )


@translates(*_EXTREMA)
def _extremum(body: FunctionBody, op: ir.Operation) -> Parts:
    def propagating_nan(left: SpirvValue, right: SpirvValue) -> SpirvValue:
        code = body.code
        has_nan = code.compute(Op.Unordered, body.module.boolean, left, right)
        nan, best = (code.combine(how, left, right) for how in (Op.FAdd, _EXTREMA[op.name]))
        return code.compute(Op.Select, left.type, has_nan, nan, best)

    return _elementwise(body, op, propagating_nan)


@translates(*_PREDICATES, *_CLASSES)
def _test(body: FunctionBody, op: ir.Operation) -> Parts:
    test = _CLASSES.get(op.name) or Op[_PREDICATES[op.name][op.attributes["predicate"].value]]
    if test in (Op.ConstantFalse, Op.ConstantTrue):
        answer = body.module.constant(body.module.boolean, test is Op.ConstantTrue)
        return _elementwise(body, op, lambda *_: answer)
    signed = test.name.startswith("S")
    return _elementwise(
        body, op, lambda *row: body.code.compute(test, body.module.boolean, *row), signed
    )


@translates(*_RESIZES)
def _resize(body: FunctionBody, op: ir.Operation) -> Parts:
    how, element = _RESIZES[op.name], types.element(op.result.type)
    type = working_type(body.module, element)
    if "roundingmode" in op.attributes and op.attributes["roundingmode"].value:
        raise Untranslatable("it rounds only to the nearest")

    def resize(value: SpirvValue) -> SpirvValue:
        rounds_by_itself = how is Op.FConvert and types.bits(element) == 16
        is_done = value.type == type or rounds_by_itself
        return value if is_done else body.code.compute(how, type, value)

    return _elementwise(body, op, resize, signed=how is Op.SConvert)


@translates(*_BITWISE)
def _bitwise(body: FunctionBody, op: ir.Operation) -> Parts:
    instruction = _BITWISE[op.name][types.bits(op.result.type) == 1]
    pairs = zip(body[op.operands[0]], body[op.operands[1]], strict=True)
    return [body.code.combine(instruction, *pair) for pair in pairs]


@translates("arith.bitcast")
def _bitcast(body: FunctionBody, op: ir.Operation) -> Parts:
    type = scalar_type(body.module, types.element(op.result.type))
    return [body.code.bitcast(part, type) for part in body[op.operands[0]]]


@translates("builtin.unrealized_conversion_cast")
def _change_signedness(body: FunctionBody, op: ir.Operation) -> Parts:
    sides = [types.signless(value.type) for value in (*op.operands, *op.results)]
    if len(op.operands) != 1 or sides[1:] != sides[:1]:
        raise Untranslatable("it changes more than signedness")
    return body[op.operands[0]]


@translates("arith.select")
def _select(body: FunctionBody, op: ir.Operation) -> Parts:
    condition, if_true, if_false = op.operands
    pairs = list(zip(body.handed_on([if_true]), body.handed_on([if_false]), strict=True))
    return [
        body.code.compute(Op.Select, yes.type, holds, yes, no)
        for holds, (yes, no) in zip(_repeated(body[condition], len(pairs)), pairs, strict=True)
    ]


@translates("arith.constant")
def _constant(body: FunctionBody, op: ir.Operation) -> Parts:
    type, attribute = op.result.type, op.attributes["value"]
    count = len(part_types(body.module, type))
    if not types.is_vector(type):
        numbers = [attribute.value]
    elif attribute.is_splat:
        numbers = [attribute.get_splat_value().value] * count
    elif str(type.element_type) in ("f16", "bf16", "index"):
        raise Untranslatable(f"a constant {type} must hold one value throughout")
    else:
        numbers = [attribute[at] for at in range(count)]
    return [_number(body.module, number, types.element(type)) for number in numbers]


def _number(module: SpirvModule, number: float, type: ir.Type) -> SpirvValue:
    held = scalar_type(module, type)
    if types.is_float(type):
        number = int.from_bytes(np.array(number, dtype_of(str(type))).tobytes(), "little")
    return module.constant(held, int(number))


@translates("ub.poison")
def _anything(body: FunctionBody, op: ir.Operation) -> Parts:
    return [body.module.null(type) for type in part_types(body.module, op.result.type)]


@translates("vector.broadcast", "vector.splat", "vector.from_elements", "vector.to_elements")
def _regroup(body: FunctionBody, op: ir.Operation) -> Parts:
    count = sum(len(part_types(body.module, result.type)) for result in op.results)
    return _repeated(body.handed_on(op.operands), count)


@translates("vector.extract")
def _extract(body: FunctionBody, op: ir.Operation) -> Parts:
    return [body[op.operands[0]][_position(op, operands=1)]]


@translates("vector.insert")
def _insert(body: FunctionBody, op: ir.Operation) -> Parts:
    parts = list(body[op.operands[1]])
    parts[_position(op, operands=2)] = body.scalar(op.operands[0])
    return parts


@translates("vector.shuffle")
def _permute(body: FunctionBody, op: ir.Operation) -> Parts:
    both = body.handed_on(op.operands)
    return [both[getattr(at, "value", at)] for at in op.attributes["mask"]]


def _position(op: ir.Operation, operands: int) -> int:
    if len(op.operands) != operands or len(op.attributes["static_position"]) != 1:
        raise Untranslatable("its position must be one constant")
    return int(op.attributes["static_position"][0])


def _repeated(parts: Sequence[SpirvValue], count: int) -> Parts:
    return list(parts) * (count // len(parts))
