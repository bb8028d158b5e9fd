"""Instructions on two values at once, and FMA on a mix of f16 and f32."""

from dataclasses import replace
from functools import partial

import numpy as np

from sparsewave.runtime.emulator.code.syntax import HALVES, InstructionOperand, OperandKind
from sparsewave.runtime.emulator.isa import floating, integer
from sparsewave.runtime.emulator.isa.alu import AluOperation, Function, clamped, pair
from sparsewave.runtime.emulator.isa.bits import same
from sparsewave.runtime.emulator.isa.decoder import Builder, Decoder
from sparsewave.runtime.emulator.isa.operands import TYPES, U32, Type, reader, writer
from sparsewave.runtime.emulator.isa.rounding import fma
from sparsewave.runtime.emulator.waves import Operation

_F16, _F32 = TYPES["f16"], TYPES["f32"]


def _element(operand: InstructionOperand, dtype: Type, high: int) -> InstructionOperand:
    """One of the two values that an operand holds."""
    if dtype.itemsize == 2:
        return replace(operand, field=HALVES[high])
    if operand.kind is OperandKind.CONSTANT and high:
        negative = isinstance(operand.value, int) and operand.value < 0
        return replace(operand, value=-negative)
    return replace(operand, index=operand.index + high, count=1)


def _lanewise(
    function: Function,
    result: InstructionOperand,
    dtype: Type,
    sources: list[tuple[InstructionOperand, Type]],
) -> AluOperation:
    readers = [reader(*source) for source in sources]
    return AluOperation(
        readers, function, [writer(result, dtype)], lambda waves: waves.active.where
    )


def _packed(signature: str, function: Function, decoder: Decoder) -> Operation:
    dtype = TYPES[signature.split()[0]]
    result, *sources = decoder.operands
    if "dst:" in signature:
        sources.append(result)
    if decoder.flag("clamp"):
        function = clamped(function, dtype)
    halves = []
    for high, (select, negate) in enumerate((("op_sel", "neg_lo"), ("op_sel_hi", "neg_hi"))):
        choices = decoder.numbers(select, 3, default=high), decoder.numbers(negate, 3)
        elements = [
            (replace(_element(source, dtype, chosen), negate=bool(negated)), dtype)
            for source, chosen, negated in zip(sources, *choices, strict=False)
        ]
        halves.append(_lanewise(function, _element(result, dtype, high), dtype, elements))
    return pair(*halves)


def _move(decoder: Decoder) -> Operation:
    """Each word of the result comes from a source of its own."""
    result, *sources = decoder.operands
    chosen = decoder.numbers("op_sel", 2)
    decoder.ignore("op_sel_hi")
    low, high = (
        _lanewise(same, _element(result, U32, at), U32, [(_element(source, U32, chosen[at]), U32)])
        for at, source in enumerate(sources)
    )
    return pair(low, high)


def _mixed(half: int | None, decoder: Decoder) -> Operation:
    """`op_sel_hi` says which sources are f16, and `op_sel` in which half."""
    result, *sources = decoder.operands
    choices = decoder.numbers("op_sel_hi", 3), decoder.numbers("op_sel", 3)
    typed = [
        (_element(source, _F16, high), _F16) if narrow else (source, _F32)
        for source, narrow, high in zip(sources, *choices, strict=True)
    ]
    function: Function = fma
    if half is not None:  # The f32 result is rounded again, to f16.
        result = _element(result, _F16, half)
        function = lambda a, b, c: fma(a, b, c).astype(np.float32)  # noqa: E731
    if decoder.flag("clamp"):
        function = clamped(function, _F32)
    return _lanewise(function, result, _F32 if half is None else _F16, typed).operation()


_UNPACKED = integer.DEFINITIONS | floating.DEFINITIONS
_NAMES = (
    *(f"{name}_{t}" for name in ("add", "mul", "fma") for t in ("f16", "f32")),
    *(
        f"{name}_f16"
        for name in ("min", "max", "minimum", "maximum", "minimum3", "maximum3", "fmac")
    ),
    *(f"{name}_{t}" for name in ("add_nc", "sub_nc", "mad", "min", "max") for t in ("i16", "u16")),
    *("mul_lo_u16", "lshlrev_b16", "lshrrev_b16", "ashrrev_i16"),
)

BUILDERS: dict[str, Builder] = {
    **{
        f"v_pk_{name.replace('_nc', '')}": partial(_packed, *_UNPACKED[f"v_{name}"])
        for name in _NAMES
    },
    "v_pk_mov_b32": _move,
    "v_fma_mix_f32": partial(_mixed, None),
    "v_fma_mixlo_f16": partial(_mixed, 0),
    "v_fma_mixhi_f16": partial(_mixed, 1),
}
