"""Bridges the gap between a new compiler's RDNA code and an older llvm-objdump.

The older one rejects an instruction whose unused source fields hold the constant 0, and either
rejects one that names a half like `v0.h` or prints it without the half. So it is shown a plainer
encoding, and the halves are read from the true one. An encoding here is an instruction's first
eight bytes.
"""

import re

from sparsewave.runtime.emulator.code.syntax import OperandKind, parse
from sparsewave.runtime.emulator.isa.opcodes import DEFINITIONS

_VOP1, _VOPC = 0b0111111, 0b0111110
_VOP3, _VOP3P = 0b110101, 0b110011
_OP_SEL, _SOURCE_1, _SOURCE_2 = 11, 41, 50
_CONSTANT_ZERO = 0x80
_DPP_SOURCES = (233, 234, 250)
_REGISTER = re.compile(r"\bv(\d+|\[\d+:\d+\])(\.[lh])?")
_HIGH = 128
# `v_mov_b16` and `v_swap_b16`, which it may not know at all: the opcode's bits, their value, and
# their value in the 32-bit instruction of the same name.
_TWINS = ((0xFFFF_0000, 0xD59C_0000, 0xD581_0000), (0xFE01_FE00, 0x7E00_CC00, 0x7E00_CA00))
_SIGNATURES = {name: signature for name, (signature, _) in DEFINITIONS.items()}
_SIGNATURES["v_swap_b16"] = "u16 <- u16"


def _register_fields(encoding: int) -> list[int]:
    """Where a short vector instruction's encoding names vector registers, in the text's order."""
    form, source = encoding >> 25 & 0x7F, encoding & 0x1FF
    fields = [] if form == _VOPC else [17]
    fields += [32] if source in _DPP_SOURCES else [0] if source >= 256 else []
    return fields if form == _VOP1 else [*fields, 9]


def is_short(encoding: int) -> bool:
    """Whether it is a vector instruction in one of the 32-bit formats."""
    return not encoding >> 31 & 1


def _wider_twin(encoding: int) -> int | None:
    for mask, narrow, wide in _TWINS:
        if encoding & mask == narrow:
            return encoding ^ narrow ^ wide
    return None


def plainer_forms(encoding: int, generation: int) -> list[int]:
    """The encodings to try in a rejected one's place, the least changed first."""
    form, forms = encoding >> 26 & 0x3F, [encoding]
    if generation >= 11 and (twin := _wider_twin(encoding)):
        forms.append(twin)
    if is_short(encoding) and generation >= 11:
        forms.append(forms[-1] & ~sum(_HIGH << field for field in _register_fields(encoding)))
    if form in (_VOP3, _VOP3P):
        for source in (_SOURCE_2, _SOURCE_1):
            if encoding >> source & 0x1FF != _CONSTANT_ZERO:
                break
            forms.append(forms[-1] ^ _CONSTANT_ZERO << source)
    if form == _VOP3 and generation >= 11 and encoding >> _OP_SEL & 0xF:
        forms = [other for plain in forms for other in (plain, plain & ~(0xF << _OP_SEL))]
    return forms[1:]


def true_text(text: str, encoding: int, shown: int) -> str:
    """Corrects the text that was printed for `shown`, so that it says what `encoding` does."""
    if _wider_twin(encoding):
        text = text.replace("_b32", "_b16")
    if corrected := _with_halves(text, encoding):
        return corrected
    hidden = (encoding ^ shown) & (-1 if is_short(encoding) else 0xF << _OP_SEL)
    return f".long {encoding % 2**32:#x}" if hidden else text


def _with_halves(text: str, encoding: int) -> str | None:
    """None for an instruction without a 16-bit vector operand."""
    instruction = parse(text)
    if not text.startswith("v_") or instruction.opcode not in _SIGNATURES:
        return None
    types = [name for name in _SIGNATURES[instruction.opcode].split() if name.isalnum()]
    narrow = [
        name.endswith("16")
        for name, operand in zip(types, instruction.operands, strict=False)
        if operand.kind is OperandKind.VECTOR
    ]
    if not any(narrow):
        return None
    if not is_short(encoding):
        selects = [encoding >> _OP_SEL + bit & 1 for bit in range(4)]
        has_result = not text.startswith("v_cmp")
        sources = sum(name != "mask" for name in types[has_result:])
        chosen = ",".join(map(str, selects[:sources] + selects[3:]))
        return f"{text} op_sel:[{chosen}]" if any(selects) and "op_sel" not in text else text
    registers = zip(_register_fields(encoding), narrow, strict=True)

    def corrected(match: re.Match[str]) -> str:
        field, is_narrow = next(registers)
        number = encoding >> field & 0xFF
        return f"v{number % _HIGH}.{'lh'[number // _HIGH]}" if is_narrow else f"v{number}"

    return _REGISTER.sub(corrected, text)
