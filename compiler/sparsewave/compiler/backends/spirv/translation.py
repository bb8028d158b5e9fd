"""What MLIR's types and values become in SPIR-V, and the table of each operation's translator.

A value is a list of parts: a scalar has one, a vector its elements, and a memref its pointer,
offset, sizes and strides. So branches, calls and selections treat every type alike.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.backends.llvm.accesses import address_space
from sparsewave.compiler.backends.spirv.assembler import Code, SpirvModule, SpirvType, SpirvValue
from sparsewave.compiler.backends.spirv.grammar import StorageClass
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.transforms.bare_pointers import extents_of

Parts = Sequence[SpirvValue]

NARROW_FLOATS = ("f16", "bf16")
"""These types are held as bits and computed in f32, since many devices lack their arithmetic."""

_STORAGE = {
    llvm.GENERIC: StorageClass.CrossWorkgroup,
    llvm.GLOBAL: StorageClass.CrossWorkgroup,
    llvm.WORKGROUP: StorageClass.Workgroup,
    llvm.PRIVATE: StorageClass.Function,
}


class Untranslatable(Exception):
    """The reason why an operation has no SPIR-V form. The writer adds its name and location."""


def scalar_type(module: SpirvModule, type: ir.Type) -> SpirvType:
    name = str(types.signless(type))
    if name == "index":
        return module.index
    if name == "i1":
        return module.boolean
    if name in ("i8", "i16", "i32", "i64", *NARROW_FLOATS):
        return module.integer(type.width)
    if name in ("f32", "f64"):
        return module.floating(type.width)
    raise Untranslatable(f"it has no type for {type}")


def part_types(module: SpirvModule, type: ir.Type) -> list[SpirvType]:
    if types.is_vector(type) and type.rank == 1:
        return [scalar_type(module, type.element_type)] * int(type.shape[0])
    if not isinstance(type, ir.MemRefType):
        return [scalar_type(module, type)]
    element, space = scalar_type(module, type.element_type), address_space(type)
    extents = extents_of(type)
    if extents is None or space is None or space not in _STORAGE or element == module.boolean:
        raise Untranslatable(f"it has no type for {type}")
    return [module.pointer(_STORAGE[space], element), *[module.index] * len(extents)]


@dataclass
class FunctionBody:
    """The state of one function's translation."""

    code: Code
    symbols: dict[str, int]
    block_size: Sequence[int]
    """The block's x, y and z, if the function declares them."""
    has_barriers: bool
    parts: dict[ir.Value, Parts] = field(default_factory=dict)

    @property
    def module(self) -> SpirvModule:
        return self.code.module

    def __getitem__(self, value: ir.Value) -> Parts:
        return self.parts[value]

    def scalar(self, value: ir.Value) -> SpirvValue:
        (only,) = self.parts[value]
        return only

    def handed_on(self, values: Sequence[ir.Value]) -> Parts:
        """Returns the parts of `values`, for a receiver that knows only their MLIR types."""
        for value in values:
            if [part.type for part in self[value]] != part_types(self.module, value.type):
                raise Untranslatable(f"the type {value.type} does not say that it is private")
        return [part for value in values for part in self[value]]


Translator = Callable[[FunctionBody, ir.Operation], Parts | None]
"""Writes one operation, and returns the parts of its results, one result after another."""

TRANSLATORS: dict[str, Translator] = {}


def translates(*names: str) -> Callable[[Translator], Translator]:
    def register(translator: Translator) -> Translator:
        TRANSLATORS.update(dict.fromkeys(names, translator))
        return translator

    return register
