"""Finds a register that is used while a load into it may still be under way.

The hardware does not stall for loads: code waits until a counter of outstanding ones has dropped.
Emulated loads complete at once, so a missing wait would never show. This follows every path.
"""

import functools
from dataclasses import dataclass

from sparsewave.runtime.emulator.code.flow import DecodedKernel, Exit
from sparsewave.runtime.emulator.code.listing import Line
from sparsewave.runtime.emulator.code.syntax import (
    Instruction,
    InstructionOperand,
    OperandKind,
    parse,
)
from sparsewave.runtime.emulator.errors import EmulationError

# Loads complete in order within the first two queues, and in any order within the third.
_MEMORY, _LDS, _SCALAR = "memory", "LDS", "scalar"
_QUEUES = {
    **dict.fromkeys(("global", "scratch", "buffer"), (_MEMORY,)),
    "flat": (_MEMORY, _LDS),
    "ds": (_LDS,),
}
_COUNTERS = {
    "vmcnt": (_MEMORY,),
    "lgkmcnt": (_LDS, _SCALAR),
    "s_wait_loadcnt": (_MEMORY,),
    "s_wait_dscnt": (_LDS,),
    "s_wait_kmcnt": (_SCALAR,),
}
_DEEPEST_QUEUE = 64
_LOW, _HIGH = 0, 1

_Register = tuple[OperandKind, int, int]
"""Half of one, since 16-bit loads fill each half on its own."""
_Pending = dict[tuple[_Register, str], int]
"""For each register that a queue has yet to fill, the fewest entries that can stand behind it."""


@dataclass(frozen=True)
class _Effect:
    uses: frozenset[_Register] = frozenset()
    fills: frozenset[_Register] = frozenset()
    queues: tuple[str, ...] = ()
    waits: tuple[tuple[str, int], ...] = ()


def check_waits(program: DecodedKernel, order: list[int]) -> None:
    """Checks one function, given its blocks in reverse postorder."""
    on_entry: dict[int, _Pending] = {order[0]: {}}
    stale = {order[0]}
    while stale:
        address = min(stale, key=program.rank.__getitem__)
        stale.remove(address)
        block, pending = program.blocks[address], on_entry[address]
        for line in block.lines:
            pending = _step(pending, line, _effect(line.text, program.mode.generation))
        if block.exit is Exit.CALL:  # Every function begins by waiting for everything.
            pending = {}
        for successor in block.successors:
            known = on_entry.get(successor, {})
            worse = {key: n for key, n in pending.items() if n < known.get(key, _DEEPEST_QUEUE)}
            if worse or successor not in on_entry:
                on_entry[successor] = known | worse
                stale.add(successor)


def _step(pending: _Pending, line: Line, effect: _Effect) -> _Pending:
    for register, queue in pending:
        overtakes = register in effect.fills and queue not in effect.queues
        if register in effect.uses or overtakes:
            name = f"{register[0].name[0].lower()}{register[1]}"
            raise EmulationError(f"{line}: {name} is used before the wait for its {queue} load")
    for drained, left in effect.waits:
        pending = {key: n for key, n in pending.items() if key[1] != drained or n < left}
    if effect.queues:
        pending = {
            key: n + (key[1] in effect.queues and key[1] != _SCALAR) for key, n in pending.items()
        }
        pending |= {(register, queue): 0 for register in effect.fills for queue in effect.queues}
    return pending


@functools.lru_cache(maxsize=1 << 14)
def _effect(text: str, generation: int) -> _Effect:
    instruction = parse(text)
    opcode, operands = instruction.opcode, instruction.operands
    if opcode.startswith("s_wait"):
        return _Effect(waits=_waits(instruction))
    queues = (_SCALAR,) if opcode.startswith("s_load") else _QUEUES.get(opcode.split("_")[0], ())
    if queues and _returns(instruction):
        return _Effect(_registers(operands[1:]), _registers(operands[:1], _halves(opcode)), queues)
    if generation > 9 and opcode != "global_inv":  # RDNA counts stores apart from loads.
        queues = tuple(queue for queue in queues if queue != _MEMORY)
    if "_store_" in opcode and not opcode.startswith("buffer"):
        address, data = (*operands[:1], *operands[2:]), operands[1:2]
        return _Effect(_registers(address) | _registers(data, _halves(opcode)), queues=queues)
    partner = instruction.partner.operands if instruction.partner else ()
    return _Effect(_registers(operands + partner), queues=queues)


def _returns(instruction: Instruction) -> bool:
    opcode, modifiers = instruction.opcode, instruction.modifiers
    if "_atomic_" in opcode:
        return "glc" in modifiers or "sc0" in modifiers or "RETURN" in modifiers.get("th", "")
    return any(word in opcode for word in ("_load_", "_rtn_", "permute", "swizzle"))


def _waits(instruction: Instruction) -> tuple[tuple[str, int], ...]:
    """The queues that a wait drains, each with how many entries it may leave."""
    value = int(instruction.operands[-1].value) if instruction.operands else 0
    if instruction.opcode == "s_wait_loadcnt_dscnt":
        return (_MEMORY, value >> 8), (_LDS, value & 0xFF)
    if instruction.opcode == "s_wait_storecnt_dscnt":
        return ((_LDS, value & 0xFF),)
    counts = {instruction.opcode: str(value), **instruction.modifiers}
    return tuple(
        (queue, int(counts[name]))
        for name, queues in _COUNTERS.items()
        if name in counts
        for queue in queues
    )


def _halves(opcode: str) -> tuple[int, ...]:
    """Those of its data register that a load fills, or that a store reads."""
    if "_d16_hi" in opcode:
        return (_HIGH,)
    is_narrow_store = "_store_" in opcode and opcode.endswith(("_b8", "_b16"))
    return (_LOW,) if "_d16" in opcode or is_narrow_store else (_LOW, _HIGH)


def _registers(
    operands: tuple[InstructionOperand, ...], halves: tuple[int, ...] = (_LOW, _HIGH)
) -> frozenset[_Register]:
    return frozenset(
        (operand.kind, operand.index + at, half)
        for operand in operands
        for at in range(operand.count)
        for half in halves
    )
