"""Bridges the gap between a new compiler's RDNA code and an older llvm-objdump.

The older one rejects an instruction whose unused source fields hold the constant 0, and either
rejects one that names a half like `v0.h` or prints it without the half. So it is shown a plainer
encoding, and the halves are read from the true one. An encoding here is an instruction's first
eight bytes.
"""

import re

from sparsewave.runtime.emulator.code.syntax import Kind, parse
from sparsewave.runtime.emulator.isa.opcodes import DEFINITIONS

_VOP1, _VOPC = 0b0111111, 0b0111110
_VOP3, _VOP3P = 0b110101, 0b110011
_OP_SEL, _SOURCE_1, _SOURCE_2 = 11, 41, 50
_CONSTANT_ZERO = 0x80
_DPP_SOURCES = (233, 234, 250)
_REGISTER = re.compile(r"\bv(\d+|\[\d+:\d+\])(\.[lh])?")
_HIGH = 128


def _register_fields(encoding: int) -> list[int]:
    """Where a short vector instruction's encoding names vector registers, in the text's order."""
    form, source = encoding >> 25 & 0x7F, encoding & 0x1FF
    fields = [] if form == _VOPC else [17]
    fields += [32] if source in _DPP_SOURCES else [0] if source >= 256 else []
    return fields if form == _VOP1 else [*fields, 9]


def is_short(encoding: int) -> bool:
    """Whether it is a vector instruction in one of the 32-bit formats."""
    return not encoding >> 31 & 1


def plainer_forms(encoding: int, generation: int) -> list[int]:
    """The encodings to try in a rejected one's place, the least changed first."""
    form, forms = encoding >> 26 & 0x3F, [encoding]
    if is_short(encoding) and generation >= 11:
        forms.append(encoding & ~sum(_HIGH << field for field in _register_fields(encoding)))
    if form in (_VOP3, _VOP3P):
        for source in (_SOURCE_2, _SOURCE_1):
            if encoding >> source & 0x1FF != _CONSTANT_ZERO:
                break
            forms.append(forms[-1] ^ _CONSTANT_ZERO << source)
    if form == _VOP3 and generation >= 11 and encoding >> _OP_SEL & 0xF:
        forms = [other for plain in forms for other in (plain, plain & ~(0xF << _OP_SEL))]
    return forms[1:]


def same_halves(encoding: int, plain: int) -> bool:
    return not is_short(encoding) and not (encoding ^ plain) >> _OP_SEL & 0xF


def with_halves(text: str, encoding: int) -> str | None:
    """Corrects an instruction's text by its true encoding; None if it has no 16-bit operand."""
    instruction = parse(text)
    if not text.startswith("v_") or instruction.opcode not in DEFINITIONS:
        return None
    types = [name for name in DEFINITIONS[instruction.opcode][0].split() if name.isalnum()]
    narrow = [
        name.endswith("16")
        for name, operand in zip(types, instruction.operands, strict=False)
        if operand.kind is Kind.VECTOR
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
