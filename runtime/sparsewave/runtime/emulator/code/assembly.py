"""Lists the compiler's assembly text, for machines that have no disassembler.

The text has no addresses, so each instruction is given four bytes of a range past the image.
Constants that the symbol table does not name are assembled anew and appended to the image.
"""

import codecs
import re

from sparsewave.bundle.code_object import CodeObject
from sparsewave.runtime.emulator.code.listing import Line, Listing, is_branch
from sparsewave.runtime.emulator.errors import EmulationError

_TEXT_START = 1 << 30
_STATEMENT = re.compile(r'(?:[^;"]|"(?:[^"\\]|\\.)*")*')
_RELATIVE = re.compile(r"(\S+)@rel32@(lo|hi)\+\d+")
_DIRECTIVE = re.compile(r"\.amdhsa_(\w+) (\d+)\n")
_INTEGER_SIZES = {".byte": 1, ".short": 2, ".long": 4, ".quad": 8}


def read_assembly(assembly: str, code_object: CodeObject) -> Listing:
    image, labels = bytearray(code_object.image), {}
    texts: list[str] = []
    in_text = True
    for line in assembly.partition(".amdgpu_metadata")[0].splitlines():
        statement = " ".join(_STATEMENT.findall(line)[0].strip(" \t\0").split("\t", 1))
        word, _, rest = statement.partition(" ")
        if statement.endswith(":"):
            label = statement[:-1]
            if in_text:
                labels[label] = _TEXT_START + 4 * len(texts)
            else:
                labels[label] = code_object.symbols.get(label, len(image))
        elif word in (".text", ".section", ".data", ".bss"):
            in_text = word == ".text" or rest.startswith(".text")
        elif not in_text:
            image += _data(word, rest.strip(), len(image))
        elif word and not word.startswith("."):
            texts.append(statement)
    return Listing(_lines(texts, labels), labels, bytes(image))


def directives_of(assembly: str, symbol: str) -> dict[str, int]:
    """Returns the fields of a kernel's descriptor that the text gives as plain numbers."""
    block = assembly.partition(f".amdhsa_kernel {symbol}\n")[2].partition(".end_amdhsa_kernel")[0]
    return {name: int(number) for name, number in _DIRECTIVE.findall(block)}


def _data(directive: str, argument: str, address: int) -> bytes:
    if size := _INTEGER_SIZES.get(directive):
        return (int(argument, 0) % (1 << 8 * size)).to_bytes(size, "little")
    if directive in (".ascii", ".asciz"):
        text = codecs.decode(argument[1:-1], "unicode_escape")
        return text.encode("latin-1") + bytes(directive == ".asciz")
    if directive == ".zero":
        count, _, value = argument.partition(",")
        return bytes([int(value or 0)]) * int(count)
    if directive == ".p2align":
        return bytes(-address % (1 << int(argument.partition(",")[0])))
    return b""


def _lines(texts: list[str], labels: dict[str, int]) -> dict[int, Line]:
    def resolve(label: str) -> int:
        if label not in labels:
            raise EmulationError(f"the assembly does not define '{label}'")
        return labels[label]

    lines, program_counter = {}, 0
    for number, text in enumerate(texts):
        address = _TEXT_START + 4 * number
        if text.startswith("s_getpc_b64"):
            program_counter = address + 4
        if match := _RELATIVE.search(text):
            distance = (resolve(match[1]) - program_counter) >> (32 if match[2] == "hi" else 0)
            text = text.replace(match[0], hex(distance % 2**32))
        target = resolve(text.split()[-1]) if is_branch(text) else None
        lines[address] = Line(address, text, address + 4, target)
    return lines
