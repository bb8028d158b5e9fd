"""The waits that RDNA 4 needs between writing a scalar register and reading it.

Without them the read may see the old value. LLVM 19 predates that knowledge, so they are added to
its assembly text. Later versions add fewer, since they follow which registers are at risk.
"""

import re

# The operands of `s_wait_alu`, in which a field of zero waits.
_FOR_SCALAR_UNIT, _FOR_VECTOR_UNIT, _FOR_VECTOR_UNITS_VCC = 0xFFFE, 0xF1FF, 0xFFFD
_NO_WAIT, _WAIT_BYTES = 0xFFFF, 4

_VCC = -1
_REGISTER = re.compile(r"\bs(\d+)\b|\bs\[(\d+):(\d+)\]|\bvcc")
_SYMBOL_OFFSET = re.compile(r"(?<=@rel32@..\+)\d+|(?<=@gotpcrel32@..\+)\d+")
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
        is_edge, is_alu = _JOIN_OR_JUMP.match(statement), _ALU.match(statement)
        due = unwaited.keys() if is_edge else _registers(statement) if is_alu else ()
        if waits := {unwaited[register] for register in due if register in unwaited}:
            lines.append(f"\ts_wait_alu {_joined(waits):#x}")
            unwaited = {each: wait for each, wait in unwaited.items() if wait not in waits}
            moved += _WAIT_BYTES
        if is_alu:
            unwaited |= _written(statement)
            moved *= not statement.startswith("s_getpc")
            line = _with_offsets_moved(line, moved)
        lines.append(line)
    return "\n".join(lines)


def _joined(waits: set[int]) -> int:
    return _NO_WAIT - sum(_NO_WAIT - wait for wait in waits)


def _with_offsets_moved(line: str, distance: int) -> str:
    return _SYMBOL_OFFSET.sub(lambda offset: str(int(offset[0]) + distance), line)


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
