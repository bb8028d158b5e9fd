"""Cuts a listing into basic blocks of executable operations."""

import enum
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sparsewave.runtime.emulator.code.listing import Line, Listing
from sparsewave.runtime.emulator.code.syntax import OperandKind, parse
from sparsewave.runtime.emulator.errors import EmulationError
from sparsewave.runtime.emulator.isa.decoder import Decoder, Mode
from sparsewave.runtime.emulator.isa.opcodes import operation_of
from sparsewave.runtime.emulator.isa.operands import U64, writer
from sparsewave.runtime.emulator.memory.storage import Array
from sparsewave.runtime.emulator.waves import EXEC, SCC, VCC, Operation, Waves


class Exit(enum.Enum):
    FALL = enum.auto()
    JUMP = enum.auto()
    BRANCH = enum.auto()
    CALL = enum.auto()
    RETURN = enum.auto()
    BARRIER = enum.auto()
    END = enum.auto()


# A branch's register, and whether it is taken when that is not zero.
_CONDITIONS = {
    "s_cbranch_scc0": (SCC, False),
    "s_cbranch_scc1": (SCC, True),
    "s_cbranch_vccz": (VCC, False),
    "s_cbranch_vccnz": (VCC, True),
    "s_cbranch_execz": (EXEC, False),
    "s_cbranch_execnz": (EXEC, True),
}
_EXITS = {
    **dict.fromkeys(_CONDITIONS, Exit.BRANCH),
    "s_branch": Exit.JUMP,
    "s_swappc_b64": Exit.CALL,
    "s_setpc_b64": Exit.RETURN,
    "s_barrier": Exit.BARRIER,
    "s_barrier_wait": Exit.BARRIER,
    "s_endpgm": Exit.END,
    "s_trap": Exit.END,
}
_INDEX_MODE = re.compile(r"s_set_gpr_idx_on (\w+), gpr_idx\((SRC0|DST)\)")
_ATOMIC_LOAD = re.compile(r"global_load.* (glc|glc dlc|sc1|scope:SCOPE_(DEV|SYS))")


@dataclass(frozen=True)
class BasicBlock:
    lines: tuple[Line, ...]
    steps: tuple[tuple[Operation, Line], ...]
    exit: Exit
    successors: tuple[int, ...]
    """A branch's target comes last."""
    is_taken: Callable[[Waves], Array] | None
    polls: bool
    """Whether it has an atomic load, with which a wave may be waiting for another."""


class DecodedKernel:
    """The code that one kernel reaches."""

    def __init__(self, listing: Listing, mode: Mode, registers: int) -> None:
        self.blocks: dict[int, BasicBlock] = {}
        self.rank: dict[int, int] = {}
        """Reverse postorder. Running the lowest first lets waves that have parted meet again."""
        self.mode = mode
        self._registers = registers
        self._lines = listing.lines
        self._targets = {line.target for line in listing.lines.values()}

    def add_function(self, entry: int) -> list[int]:
        """Decodes all that is new from `entry` on; returns its blocks in reverse postorder."""
        finished: list[int] = []
        stack: list[tuple[int, Iterator[int]]] = []

        def visit(address: int) -> None:
            self.blocks[address] = block = self._block(address)
            stack.append((address, iter(sorted(block.successors, reverse=True))))

        visit(entry)
        while stack:
            successor = next((a for a in stack[-1][1] if a not in self.blocks), None)
            if successor is None:
                self.rank[stack[-1][0]] = -len(self.rank)
                finished.append(stack.pop()[0])
            else:
                visit(successor)
        return finished[::-1]

    def _block(self, address: int) -> BasicBlock:
        lines: list[Line] = []
        exit_ = Exit.FALL
        while exit_ is Exit.FALL and not (lines and address in self._targets):
            if address not in self._lines:
                raise EmulationError(f"the code runs on to {address:#x}, where no instruction is")
            lines.append(line := self._lines[address])
            exit_, address = _EXITS.get(parse(line.text).opcode, Exit.FALL), line.following
        steps = tuple(
            (step, line) for line in _without_index_mode(lines) if (step := self._operation(line))
        )
        successors = [] if exit_ in (Exit.JUMP, Exit.RETURN, Exit.END) else [address]
        successors += [] if line.target is None else [line.target]
        is_taken = self._condition(parse(line.text).opcode) if exit_ is Exit.BRANCH else None
        polls = any(_ATOMIC_LOAD.fullmatch(line.text) for line in lines)
        return BasicBlock(tuple(lines), steps, exit_, tuple(successors), is_taken, polls)

    def _operation(self, line: Line) -> Operation | None:
        instruction = parse(line.text)
        if instruction.opcode == "s_trap":
            return _trap
        if instruction.opcode in _EXITS:
            return None
        if instruction.opcode == "s_getpc_b64":
            return save_program_counter(line)
        try:
            for half in filter(None, (instruction, instruction.partner)):
                for operand in Decoder(half, self.mode).operands:
                    if (
                        operand.kind is OperandKind.VECTOR
                        and operand.index + operand.count > self._registers
                    ):
                        raise EmulationError(f"the kernel has only {self._registers} registers")
            return operation_of(line.text, self.mode)
        except EmulationError as error:
            raise EmulationError(f"{line}: {error}") from None
        except (ValueError, LookupError) as error:
            raise EmulationError(f"{line}: unknown form of operands") from error

    def _condition(self, opcode: str) -> Callable[[Waves], Array]:
        register, if_set = _CONDITIONS[opcode]
        compare = np.not_equal if if_set else np.equal
        if register != SCC and self.mode.wave_size == 64:
            return lambda waves: compare(waves.scalar_pairs[:, register // 2], 0)
        return lambda waves: compare(waves.scalar[:, register], 0)


def _without_index_mode(lines: list[Line]) -> Iterator[Line]:
    """Spells CDNA's moves under `s_set_gpr_idx_on` as RDNA's, which are relative to M0."""
    relative_move = None
    for line in lines:
        if match := _INDEX_MODE.fullmatch(line.text):
            relative_move = "v_movrels_b32" if match[2] == "SRC0" else "v_movreld_b32"
            yield line._replace(text=f"s_mov_b32 m0, {match[1]}")
        elif line.text == "s_set_gpr_idx_off":
            relative_move = None
        elif relative_move and line.text.startswith("v_"):
            if parse(line.text).opcode != "v_mov_b32":
                raise EmulationError(f"{line}: the emulator indexes registers only in moves")
            yield line._replace(text=f"{relative_move} {line.text.partition(' ')[2]}")
        else:
            yield line


def save_program_counter(line: Line) -> Operation:
    """Writes the next line's address to the line's first operand."""
    write = writer(parse(line.text).operands[0], U64)
    return lambda waves: write(
        waves, np.array([[waves.batch.image_address + line.following]]), True
    )


def _trap(waves: Waves) -> None:
    raise EmulationError("the kernel trapped")
