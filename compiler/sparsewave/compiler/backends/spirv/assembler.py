"""Builds a SPIR-V module an instruction at a time, and encodes it. It knows nothing of MLIR."""

import itertools
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto

from sparsewave.bundle.spirv import MAGIC
from sparsewave.compiler.backends.spirv import grammar
from sparsewave.compiler.backends.spirv.grammar import (
    BuiltIn,
    Capability,
    Decoration,
    Op,
    OpenCl,
    StorageClass,
)

_CAPABILITY_OF_TYPE = {
    (Op.TypeInt, 8): Capability.Int8,
    (Op.TypeInt, 16): Capability.Int16,
    (Op.TypeInt, 64): Capability.Int64,
    (Op.TypeFloat, 16): Capability.Float16Buffer,
    (Op.TypeFloat, 64): Capability.Float64,
}
_SUBGROUP_CAPABILITIES = {Capability.SubgroupDispatch, Capability.GroupNonUniformShuffle}


@dataclass(frozen=True)
class SpirvType:
    id: int
    kind: Op
    bits: int = 0
    """The width of an integer or a float."""
    storage: StorageClass | None = None
    """The storage class of a pointer."""


@dataclass(frozen=True)
class SpirvValue:
    id: int
    type: SpirvType


Operand = int | str | SpirvType | SpirvValue
Instruction = list[Operand]
"""The opcode, then the operands. It may grow until the module is encoded, as a phi does."""


class Section(IntEnum):
    """The sections of a SPIR-V module, in the order of the file."""

    PREAMBLE = auto()
    ENTRY_POINTS = auto()
    EXECUTION_MODES = auto()
    STRINGS = auto()
    NAMES = auto()
    DECORATIONS = auto()
    GLOBALS = auto()
    IMPORTED_FUNCTIONS = auto()
    FUNCTIONS = auto()


class SpirvModule:
    """A SPIR-V module. It declares each type and constant once, with the capabilities it needs."""

    def __init__(self, address_bits: int) -> None:
        self.capabilities = {Capability.Addresses, Capability.Kernel}
        self.sections: dict[Section, list[Instruction]] = {section: [] for section in Section}
        self.built_ins: dict[BuiltIn, SpirvValue] = {}
        self._ids = itertools.count(1)
        self._declared: dict[tuple[Operand, ...], int] = {}
        self.opencl = self._get_or_declare(Section.PREAMBLE, [Op.ExtInstImport], "OpenCL.std")
        addressing = grammar.ADDRESSING_MODELS[address_bits]
        self.add(Section.PREAMBLE, Op.MemoryModel, addressing, grammar.OPENCL_MEMORY_MODEL)
        self.index = self.integer(address_bits)
        self.void, self.boolean = self._type(Op.TypeVoid), self._type(Op.TypeBool)

    def new_id(self) -> int:
        return next(self._ids)

    def add(self, section: Section, *instruction: Operand) -> None:
        self.sections[section].append(list(instruction))

    def string(self, text: str) -> int:
        return self._get_or_declare(Section.STRINGS, [Op.String], text)

    def integer(self, bits: int) -> SpirvType:
        return self._type(Op.TypeInt, bits, 0, bits=bits)

    def floating(self, bits: int) -> SpirvType:
        return self._type(Op.TypeFloat, bits, bits=bits)

    def vector(self, element: SpirvType, count: int) -> SpirvType:
        if count > 4:
            self.capabilities.add(Capability.Vector16)
        return self._type(Op.TypeVector, element, count)

    def array(self, element: SpirvType, count: int) -> SpirvType:
        return self._type(Op.TypeArray, element, self.word(count))

    def pointer(self, storage: StorageClass, pointee: SpirvType) -> SpirvType:
        return self._type(Op.TypePointer, storage, pointee, storage=storage)

    def signature(self, result: SpirvType, parameters: Sequence[SpirvType]) -> SpirvType:
        return self._type(Op.TypeFunction, result, *parameters)

    def constant(self, type: SpirvType, bits: int) -> SpirvValue:
        """Returns the integer or the float that has those bits, or a truth value."""
        if type == self.boolean:
            head = [Op.ConstantTrue if bits else Op.ConstantFalse, type]
            return SpirvValue(self._get_or_declare(Section.GLOBALS, head), type)
        words = (bits % 2**type.bits >> at & 0xFFFFFFFF for at in range(0, type.bits, 32))
        return SpirvValue(self._get_or_declare(Section.GLOBALS, [Op.Constant, type], *words), type)

    def word(self, number: int) -> SpirvValue:
        return self.constant(self.integer(32), number)

    def null(self, type: SpirvType) -> SpirvValue:
        return SpirvValue(self._get_or_declare(Section.GLOBALS, [Op.ConstantNull, type]), type)

    def variable(self, storage: StorageClass, type: SpirvType) -> SpirvValue:
        variable = SpirvValue(self.new_id(), self.pointer(storage, type))
        self.add(Section.GLOBALS, Op.Variable, variable.type, variable, storage)
        return variable

    def built_in(self, which: BuiltIn) -> SpirvValue:
        """Returns the variable that holds the x, y and z of a built-in."""
        if which not in self.built_ins:
            variable = self.variable(StorageClass.Input, self.vector(self.index, 3))
            self.add(Section.DECORATIONS, Op.Decorate, variable, Decoration.BuiltIn, which)
            self.built_ins[which] = variable
        return self.built_ins[which]

    def encode(self) -> bytes:
        """Encodes the module as SPIR-V 1.0, which all consumers take, or 1.3 for subgroups."""
        minor = 3 if self.capabilities & _SUBGROUP_CAPABILITIES else 0
        words = [MAGIC, 1 << 16 | minor << 8, 0, self.new_id(), 0]
        needs: list[Instruction] = [[Op.Capability, c] for c in sorted(self.capabilities)]
        for instruction in itertools.chain(needs, *self.sections.values()):
            opcode, *operands = (word for operand in instruction for word in _words(operand))
            words += [(1 + len(operands)) << 16 | opcode, *operands]
        return struct.pack(f"<{len(words)}I", *words)

    def _type(
        self, kind: Op, *operands: Operand, bits: int = 0, storage: StorageClass | None = None
    ) -> SpirvType:
        if capability := _CAPABILITY_OF_TYPE.get((kind, bits)):
            self.capabilities.add(capability)
        return SpirvType(
            self._get_or_declare(Section.GLOBALS, [kind], *operands), kind, bits, storage
        )

    def _get_or_declare(self, section: Section, head: Sequence[Operand], *tail: Operand) -> int:
        """Returns the id of the instruction `head`, id, `tail`, and declares it if it is new."""
        key = (*head, *tail)
        if key not in self._declared:
            self._declared[key] = self.new_id()
            self.add(section, *head, self._declared[key], *tail)
        return self._declared[key]


@dataclass
class Code:
    """The body of a function."""

    module: SpirvModule
    label: int = 0
    """The label of the block that is being written."""
    variables: list[Instruction] = field(default_factory=list)
    instructions: list[Instruction] = field(default_factory=list)

    def begin_block(self, label: int) -> None:
        self.label = label
        self.do(Op.Label, label)

    def do(self, *instruction: Operand) -> Instruction:
        self.instructions.append(list(instruction))
        return self.instructions[-1]

    def compute(self, op: Op | OpenCl, type: SpirvType, *operands: Operand) -> SpirvValue:
        if isinstance(op, OpenCl):
            return self.compute(Op.ExtInst, type, self.module.opencl, op, *operands)
        result = SpirvValue(self.module.new_id(), type)
        self.do(op, type, result, *operands)
        return result

    def combine(self, op: Op | OpenCl, left: SpirvValue, right: SpirvValue | int) -> SpirvValue:
        """Builds a binary operation within one type. A number becomes a constant."""
        other = self.module.constant(left.type, right) if isinstance(right, int) else right
        return self.compute(op, left.type, left, other)

    def bitcast(self, value: SpirvValue, type: SpirvType) -> SpirvValue:
        return value if value.type == type else self.compute(Op.Bitcast, type, value)

    def pointer_to(self, type: SpirvType, pointer: SpirvValue) -> SpirvValue:
        """Returns `pointer`, cast to a pointer to `type`."""
        return self.bitcast(pointer, self.module.pointer(storage_of(pointer), type))

    def variable(self, type: SpirvType) -> SpirvValue:
        variable = SpirvValue(
            self.module.new_id(), self.module.pointer(StorageClass.Function, type)
        )
        self.variables.append([Op.Variable, variable.type, variable, StorageClass.Function])
        return variable

    def finished(self) -> list[Instruction]:
        """Returns the function's instructions, with the variables first in the first block."""
        return [*self.instructions[:1], *self.variables, *self.instructions[1:]]


def storage_of(pointer: SpirvValue) -> StorageClass:
    if pointer.type.storage is None:
        raise TypeError(f"%{pointer.id} is not a pointer")
    return pointer.type.storage


def _words(operand: Operand) -> Sequence[int]:
    if isinstance(operand, str):
        text = operand.encode(errors="replace")
        count = len(text) // 4 + 1
        return struct.unpack(f"<{count}I", text.ljust(4 * count, b"\0"))
    return [operand if isinstance(operand, int) else operand.id]
