"""Reads SPIR-V modules, as far as launching and linking them needs."""

import struct
from collections.abc import Sequence
from typing import NamedTuple

from sparsewave.bundle.errors import InputError

MAGIC = 0x07230203
HEADER_BYTES = 20

_STRING, _LINE, _ENTRY_POINT = 7, 8, 15
_TYPE_INT, _TYPE_FLOAT, _FUNCTION, _PARAMETER = 21, 22, 54, 55
_LEAST_OPERANDS = {_LINE: 3} | dict.fromkeys(
    (_STRING, _ENTRY_POINT, _TYPE_INT, _TYPE_FLOAT, _FUNCTION, _PARAMETER), 2
)


class SpirvInstruction(NamedTuple):
    opcode: int
    operands: Sequence[int]

    def encode(self) -> bytes:
        length = 1 + len(self.operands)
        return struct.pack(f"<{length}I", length << 16 | self.opcode, *self.operands)


def instructions_of(code: bytes) -> list[SpirvInstruction]:
    if not code.startswith(struct.pack("<I", MAGIC)) or len(code) % 4:
        raise InputError("not a SPIR-V module")
    words, at = struct.unpack(f"<{len(code) // 4}I", code), HEADER_BYTES // 4
    found = []
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        if not _LEAST_OPERANDS.get(opcode, 0) < length <= len(words) - at:
            raise InputError("a damaged SPIR-V module")
        found.append(SpirvInstruction(opcode, words[at + 1 : at + length]))
        at += length
    return found


def text_of(words: Sequence[int]) -> bytes:
    """Returns the string with which `words` begin."""
    return struct.pack(f"<{len(words)}I", *words).partition(b"\0")[0]


def strings_of(instructions: Sequence[SpirvInstruction]) -> dict[int, str]:
    strings = (words for opcode, words in instructions if opcode == _STRING)
    return {words[0]: text_of(words[1:]).decode(errors="replace") for words in strings}


def parameter_sizes(code: bytes, symbol: str) -> list[int | None]:
    """Returns the size in bytes of each of a kernel's parameters, with None for a pointer."""
    sizes: dict[int, int] = {}
    parameters: dict[int, list[int | None]] = {}
    kernels: dict[str, int] = {}
    current: list[int | None] = []
    for opcode, words in instructions_of(code):
        if opcode == _ENTRY_POINT:
            kernels[text_of(words[2:]).decode(errors="replace")] = words[1]
        elif opcode in (_TYPE_INT, _TYPE_FLOAT):
            sizes[words[0]] = words[1] // 8
        elif opcode == _FUNCTION:
            current = parameters[words[1]] = []
        elif opcode == _PARAMETER:
            current.append(sizes.get(words[0]))
    if kernels.get(symbol) not in parameters:
        listed = ", ".join(kernels) or "none"
        raise InputError(f"the module has no kernel '{symbol}'; it has {listed}")
    return parameters[kernels[symbol]]
