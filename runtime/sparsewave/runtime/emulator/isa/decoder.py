"""Hands out an instruction's modifiers, and notices those that nobody asked for."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from sparsewave.runtime.emulator.code.syntax import Instruction, InstructionOperand, OperandKind
from sparsewave.runtime.emulator.errors import EmulationError
from sparsewave.runtime.emulator.waves import Operation


@dataclass(frozen=True)
class Mode:
    """All that an instruction's meaning depends on, besides its text."""

    generation: int
    wave_size: int
    first_accumulator: int
    """Where CDNA's `a` registers start in the vector file."""


class Decoder:
    def __init__(self, instruction: Instruction, mode: Mode) -> None:
        self.opcode = instruction.opcode
        self.mode = mode
        self.operands = [self._placed(operand) for operand in instruction.operands]
        self._modifiers = dict(instruction.modifiers)

    def take(self, name: str) -> str | None:
        return self._modifiers.pop(name, None)

    def flag(self, name: str) -> bool:
        return self.take(name) is not None

    def number(self, name: str, default: int = 0) -> int:
        return int(self.take(name) or str(default), 0)

    def numbers(self, name: str, count: int, default: int = 0) -> list[int]:
        """A list like `op_sel:[1,0]`, filled up to `count`."""
        text = self.take(name)
        given = [int(item, 0) for item in text.strip("[]").split(",")] if text else []
        return given + [default] * (count - len(given))

    def ignore(self, *names: str) -> None:
        for name in names:
            self.take(name)

    def finish(self) -> None:
        if self._modifiers:
            raise EmulationError(f"unknown modifier '{next(iter(self._modifiers))}'")

    def _placed(self, operand: InstructionOperand) -> InstructionOperand:
        if operand.kind is not OperandKind.ACCUMULATOR:
            return operand
        return replace(
            operand, kind=OperandKind.VECTOR, index=self.mode.first_accumulator + operand.index
        )


Builder = Callable[[Decoder], Operation]
