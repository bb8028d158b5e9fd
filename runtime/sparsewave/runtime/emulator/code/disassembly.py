"""Lists a linked code object through llvm-objdump."""

import re
import subprocess

from sparsewave.bundle.code_object import CodeObject
from sparsewave.bundle.llvm_tools import find_disassembler
from sparsewave.runtime.emulator.code.listing import Line, Listing, is_branch
from sparsewave.runtime.emulator.errors import EmulationError

_LINE = re.compile(r"^\t(.*?) *// ([0-9A-F]+):((?: [0-9A-F]{8})+)", re.MULTILINE)


def disassemble(code: bytes, code_object: CodeObject) -> Listing:
    return Listing(_objdump(code, code_object.chip), code_object.symbols, code_object.image)


def _objdump(code: bytes, chip: str) -> dict[int, Line]:
    command = [str(find_disassembler(chip)), "--disassemble", f"--mcpu={chip}", "-"]
    answer = subprocess.run(command, input=code, capture_output=True, check=False)
    if answer.returncode:
        raise EmulationError(f"{command[0]} failed: {answer.stderr.decode(errors='replace')}")
    lines = {}
    for text, start, encoding in _LINE.findall(answer.stdout.decode(errors="replace")):
        address, words = int(start, 16), encoding.split()
        following = address + 4 * len(words)
        target = following + 4 * _signed(int(words[0][4:], 16)) if is_branch(text) else None
        lines[address] = Line(address, text, following, target)
    return lines


def _signed(half_word: int) -> int:
    return half_word - (half_word >> 15 << 16)
