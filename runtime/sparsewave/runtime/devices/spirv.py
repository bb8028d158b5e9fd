"""Reads a kernel's parameters off its SPIR-V module, since OpenCL need not tell them."""

import struct
from collections.abc import Iterator

from sparsewave.bundle.errors import InputError

_MAGIC = struct.pack("<I", 0x07230203)
_HEADER_WORDS = 5
_ENTRY_POINT, _TYPE_INT, _TYPE_FLOAT, _FUNCTION, _PARAMETER = 15, 21, 22, 54, 55


def parameter_sizes(code: bytes, symbol: str) -> list[int | None]:
    """In bytes for each number that the kernel takes, and None for each pointer."""
    sizes: dict[int, int] = {}
    parameters: dict[int, list[int | None]] = {}
    kernels: dict[str, int] = {}
    current: list[int | None] = []
    for opcode, words in _instructions(code):
        if opcode == _ENTRY_POINT:
            name = struct.pack(f"<{len(words) - 2}I", *words[2:]).partition(b"\0")[0]
            kernels[name.decode(errors="replace")] = words[1]
        elif opcode in (_TYPE_INT, _TYPE_FLOAT):
            sizes[words[0]] = words[1] // 8
        elif opcode == _FUNCTION:
            current = parameters[words[1]] = []
        elif opcode == _PARAMETER:
            current.append(sizes.get(words[0]))
    if kernels.get(symbol) not in parameters:
        raise InputError(
            f"the module has no kernel '{symbol}'; it has {', '.join(kernels) or 'none'}"
        )
    return parameters[kernels[symbol]]


def _instructions(code: bytes) -> Iterator[tuple[int, tuple[int, ...]]]:
    if not code.startswith(_MAGIC) or len(code) % 4:
        raise InputError("the code is not a SPIR-V module")
    words, at = struct.unpack(f"<{len(code) // 4}I", code), _HEADER_WORDS
    while at < len(words):
        length, opcode = divmod(words[at], 1 << 16)
        if not 0 < length <= len(words) - at:
            raise InputError("the SPIR-V module is damaged")
        yield opcode, words[at + 1 : at + length]
        at += length
