"""Takes the types that SPIR-V cannot compute in, i1, f16 and bf16, to those that it can."""

from sparsewave.compiler.backends.spirv.assembler import Code, SpirvModule, SpirvType, SpirvValue
from sparsewave.compiler.backends.spirv.grammar import ROUND_TO_NEAREST_EVEN, Op, OpenCl
from sparsewave.compiler.backends.spirv.translation import (
    NARROW_FLOATS,
    Untranslatable,
    scalar_type,
)
from sparsewave.compiler.ir.bindings import ir

_QUIET_BF16_NAN = 0x7FC0


def working_type(module: SpirvModule, type: ir.Type) -> SpirvType:
    if str(type) in NARROW_FLOATS:
        return module.floating(32)
    return module.integer(32) if str(type) == "i1" else scalar_type(module, type)


def widen(code: Code, value: SpirvValue, type: ir.Type, signed: bool) -> SpirvValue:
    """Converts `value`, which is of `type`, to the type in which SPIR-V computes with it."""
    module, working = code.module, working_type(code.module, type)
    match str(type):
        case "i1":
            true = module.word(-1 if signed else 1)
            return code.compute(Op.Select, working, value, true, module.word(0))
        case "bf16":
            word = code.compute(Op.UConvert, module.integer(32), value)
            return code.bitcast(code.combine(Op.ShiftLeftLogical, word, 16), working)
        case "f16":
            bits, half = _half_variable(code)
            code.do(Op.Store, bits, value)
            return code.compute(OpenCl.vload_half, working, module.constant(module.index, 0), half)
    return value


def narrow(code: Code, value: SpirvValue, type: ir.Type) -> SpirvValue:
    """Converts a result of `widen` back to `type`. Floats round to the nearest, ties to even."""
    module = code.module
    match str(type):
        case "i1" if value.type != module.boolean:
            lowest = code.combine(Op.BitwiseAnd, value, 1)
            return code.compute(Op.INotEqual, module.boolean, lowest, module.word(0))
        case "bf16":
            return _round_to_bf16(code, value)
        case "f16":
            (bits, half), first = _half_variable(code), module.constant(module.index, 0)
            code.compute(
                OpenCl.vstore_half_r, module.void, value, first, half, ROUND_TO_NEAREST_EVEN
            )
            return code.compute(Op.Load, module.integer(16), bits)
    return value


def _half_variable(code: Code) -> tuple[SpirvValue, SpirvValue]:
    """Returns a new 16-bit variable, as a pointer to bits and as a pointer to a half.

    Every device can convert halves on their way to and from memory.
    """
    bits = code.variable(code.module.integer(16))
    return bits, code.pointer_to(code.module.floating(16), bits)


def _round_to_bf16(code: Code, value: SpirvValue) -> SpirvValue:
    module = code.module
    if value.type.bits != 32:
        raise Untranslatable("going from f64 to bf16 would round twice")
    word = code.bitcast(value, module.integer(32))
    is_odd = code.combine(Op.BitwiseAnd, code.combine(Op.ShiftRightLogical, word, 16), 1)
    raised = code.combine(Op.IAdd, word, code.combine(Op.IAdd, is_odd, 0x7FFF))
    rounded = code.combine(Op.ShiftRightLogical, raised, 16)
    is_nan = code.compute(Op.IsNan, module.boolean, value)
    chosen = code.compute(Op.Select, word.type, is_nan, module.word(_QUIET_BF16_NAN), rounded)
    return code.compute(Op.UConvert, module.integer(16), chosen)
