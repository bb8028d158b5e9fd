"""The waits that RDNA 4 needs between writing a scalar register and reading it.

Without them the read may see the old value. LLVM 19 predates that knowledge, so they are added to
its assembly text. Later versions add fewer, since they follow which registers are at risk.
"""

import operator
import re
from collections.abc import Mapping
from functools import reduce

# The operands of `s_wait_alu`, in which a field of zero waits.
_FOR_SCALAR_UNIT, _FOR_VECTOR_UNIT, _FOR_VECTOR_UNITS_VCC = 0xFFFE, 0xF1FF, 0xFFFD
_WAIT_BYTES = 4

_VCC = -1
_REGISTER = re.compile(r"\bs(\d+)\b|\bs\[(\d+):(\d+)\]|\bvcc")
_SYMBOL_OFFSET = re.compile(r"(@(?:gotpc)?rel32@(?:lo|hi))([+-]\d+)?")
_ALU = re.compile(r"v_|s_(?!load|buffer_load)")
_JOIN_OR_JUMP = re.compile(r"\.LBB\w+:|s_c?branch|s_setpc|s_swappc")
_ONLY_READS = ("s_cmp", "s_bitcmp", "v_cmpx")
_HIDES_VCC = ("v_dual_cndmask", "v_div_fmas")
_WRITES_TWO = ("_co_", "_div_scale")


def add_alu_waits(assembly: str) -> str:
    lines: list[str] = []
    unwaited: dict[int, int] = {}  # For each written register, the wait that settles it.
    moved = 0  # A symbol's offset counts from `s_getpc`, and so must count the waits since.
    for line in assembly.split("\n"):
        statement = line.partition(";")[0].strip()
        if waits := _waits_ahead_of(statement, unwaited):
            lines.append(f"\ts_wait_alu {reduce(operator.and_, waits):#x}")
            unwaited = {each: wait for each, wait in unwaited.items() if wait not in waits}
            moved += _WAIT_BYTES
        if statement.startswith("s_getpc"):
            moved = 0
        if _ALU.match(statement):
            unwaited |= _written(statement)
            line = _with_offsets_moved(line, moved)
        lines.append(line)
    return "\n".join(lines)


def _waits_ahead_of(statement: str, unwaited: Mapping[int, int]) -> set[int]:
    """Returns the waits that must precede `statement`. A label or a branch needs all of them."""
    if _JOIN_OR_JUMP.match(statement):
        return set(unwaited.values())
    used = _registers(statement) if _ALU.match(statement) else set()
    return {unwaited[register] for register in used & unwaited.keys()}


def _with_offsets_moved(line: str, distance: int) -> str:
    return _SYMBOL_OFFSET.sub(lambda found: f"{found[1]}{int(found[2] or 0) + distance:+}", line)


def _registers(text: str) -> set[int]:
    found = {_VCC} if any(opcode in text for opcode in _HIDES_VCC) else set()
    for single, first, last in _REGISTER.findall(text):
        found.update(range(int(first), int(last) + 1) if first else [int(single or _VCC)])
    return found


def _written(statement: str) -> dict[int, int]:
    opcode, *operands = re.split(r"[\s,]+", statement)
    if opcode.startswith(_ONLY_READS):
        return {}
    if opcode.startswith("s_"):
        return dict.fromkeys(_registers("".join(operands[:1])), _FOR_SCALAR_UNIT)
    results = operands[: 2 if any(mark in opcode for mark in _WRITES_TWO) else 1]
    return {
        register: _FOR_VECTOR_UNITS_VCC if register == _VCC else _FOR_VECTOR_UNIT
        for register in _registers(" ".join(results))
    }
