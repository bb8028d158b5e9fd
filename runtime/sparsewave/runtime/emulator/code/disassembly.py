"""Lists a linked code object through llvm-objdump."""

import re
import subprocess

from sparsewave.bundle.chips import Chip, find_chip
from sparsewave.bundle.code_object import CodeObject
from sparsewave.bundle.llvm_tools import find_disassembler
from sparsewave.runtime.emulator.code import encodings
from sparsewave.runtime.emulator.code.listing import Line, Listing, is_branch
from sparsewave.runtime.emulator.errors import EmulationError

_LINE = re.compile(r"^\t(.*?) *// ([0-9A-F]+):((?: [0-9A-F]{8})+)", re.MULTILINE)


def disassemble(code: bytes, code_object: CodeObject) -> Listing:
    chip, image = find_chip(code_object.chip), code_object.image
    lines = _objdump(code, chip.name)
    if chip.generation > 9:
        lines, shown = _retry_rejected(lines, code, image, chip)
    if chip.generation > 10:
        for address, line in lines.items():
            if address in shown or "16" in line.text:
                encoding = _encoding(image, address)
                text = encodings.true_text(line.text, encoding, shown.get(address, encoding))
                lines[address] = line._replace(text=text)
    return Listing(lines, code_object.symbols, image)


def _encoding(image: bytes, address: int) -> int:
    return int.from_bytes(image[address : address + 8], "little")


def _retry_rejected(
    lines: dict[int, Line], code: bytes, image: bytes, chip: Chip
) -> tuple[dict[int, Line], dict[int, int]]:
    """Disassembles again with plainer encodings until none is left to try; returns those too."""
    untried: dict[int, list[int]] = {}
    shown: dict[int, int] = {}
    while True:
        rejected = [at for at, line in lines.items() if ".long" in line.text or "/*" in line.text]
        for at in rejected:
            untried.setdefault(at, encodings.plainer_forms(_encoding(image, at), chip.generation))
        retry = [at for at in rejected if untried[at]]
        # The rest of a rejected long instruction is misread as short ones, so those go last.
        retry = [at for at in retry if not encodings.is_short(_encoding(image, at))] or retry
        if not retry and all(at in lines for at in shown):
            return lines, shown
        shown = {at: plain for at, plain in shown.items() if at in lines}
        shown |= {at: untried[at].pop(0) for at in retry}
        patched = bytearray(code)
        shift = code.index(image[min(lines) : lines[max(lines)].following]) - min(lines)
        for at, plain in sorted(shown.items()):
            patched[at + shift : at + shift + 8] = plain.to_bytes(8, "little")
        lines = _objdump(bytes(patched), chip.name)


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
