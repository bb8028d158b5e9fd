"""The base of every operation's declaration."""

import abc
import functools
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Generic, Self, TypeVar

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.launch import KERNEL_NAME
from sparsewave.compiler.ir.diagnostics import CompileError, op_error
from sparsewave.compiler.ir.discovery import named_subclasses
from sparsewave.compiler.ir.operations import create, find, integer_attribute

PREFIX = "sparsewave."
SEGMENT_SIZES = "operandSegmentSizes"

View = TypeVar("View", covariant=True)


class Field(abc.ABC, Generic[View]):
    """A part of an operation. On the class it is a declaration, and on an instance a `View`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, operation: "Operation", owner: type) -> View:
        return self.read(operation)

    @abc.abstractmethod
    def read(self, operation: "Operation") -> View: ...

    @abc.abstractmethod
    def verify(self, operation: "Operation") -> None: ...


class OperandField(Field[View]):
    variadic: ClassVar[bool] = False
    implied_type: ClassVar[str | None] = None
    """The only type that it may have, which the custom syntax leaves out."""


class AttributeField(Field[View]):
    stored_as: str | None = None

    @property
    def key(self) -> str:
        """Returns the field's name in the generic syntax."""
        return self.stored_as or self.name

    @abc.abstractmethod
    def attribute(self, value: Any) -> ir.Attribute: ...


class ResultField(Field[View]):
    implied_type: ClassVar[str | None] = None


class RegionField(Field[View]):
    pass


class Operation:
    """Declares an operation, and is the typed view of one.

        class PositionSplit(Operation):
            name = "sparsewave.position_split"
            syntax = "$position by $factor attr-dict : index"

            position = Index()
            factor = Integer(minimum=1)
            outer = IndexResult()
            inner = IndexResult()

    Operands and results stand in the order of the generic syntax. In `syntax`, `$field` is an
    operand, an attribute or a region; `operands` is all operands; `types` is the types of those
    whose type is not implied; `[...]` is optional; and all else is literal.
    """

    name: ClassVar[str]
    syntax: ClassVar[str] = "operands attr-dict : types"
    pure: ClassVar[bool] = False
    """It writes no memory, so it can be erased when its results are unused."""
    stable: ClassVar[bool] = True

    fields: ClassVar[dict[str, Field[Any]]] = {}
    operand_fields: ClassVar[list[OperandField[Any]]]
    attribute_fields: ClassVar[list[AttributeField[Any]]]
    result_fields: ClassVar[list[ResultField[Any]]]
    region_fields: ClassVar[list[RegionField[Any]]]
    has_hidden_region: ClassVar[bool]
    """MLIR takes an unregistered operation with exactly one region for a symbol table, which breaks
    `inline` and `symbol-dce`. So an empty second region follows, and is never printed."""
    has_segments: ClassVar[bool]
    """With two lists of operands, an attribute says where each field's operands end."""

    def __init_subclass__(cls) -> None:
        own = {name: field for name, field in vars(cls).items() if isinstance(field, Field)}
        cls.fields = cls.fields | own
        fields = cls.fields.values()
        cls.operand_fields = [field for field in fields if isinstance(field, OperandField)]
        cls.attribute_fields = [field for field in fields if isinstance(field, AttributeField)]
        cls.result_fields = [field for field in fields if isinstance(field, ResultField)]
        cls.region_fields = [field for field in fields if isinstance(field, RegionField)]
        cls.has_hidden_region = len(cls.region_fields) == 1
        cls.has_segments = sum(field.variadic for field in cls.operand_fields) > 1

    def __init__(self, handle: ir.Operation) -> None:
        self.handle = handle.operation

    @classmethod
    def find_in(cls, root: ir.Operation) -> list[Self]:
        """Returns every such operation under `root`, innermost first."""
        return [cls(op) for op in find(root, cls.name)]

    @classmethod
    def build(cls, *, kernel_name: str | None = None, **parts: Any) -> Self:
        """Builds the operation at the insertion point, from its operands and attributes by name."""
        groups = [
            parts.pop(field.name, []) if field.variadic else [parts.pop(field.name)]
            for field in cls.operand_fields
        ]
        attributes = {
            field.key: field.attribute(value)
            for field in cls.attribute_fields
            if (value := parts.pop(field.name, None)) is not None
        }
        if parts:
            raise TypeError(f"{cls.name} has no {', '.join(parts)}")
        if cls.has_segments:
            attributes[SEGMENT_SIZES] = ir.DenseI32ArrayAttr.get([len(group) for group in groups])
        if kernel_name is not None:
            attributes[KERNEL_NAME] = ir.StringAttr.get(kernel_name)
        operands = [operand.handle for group in groups for operand in group]
        results = [
            ir.Type.parse(field.implied_type) if field.implied_type else operands[0].type
            for field in cls.result_fields
        ]
        regions = len(cls.region_fields) + cls.has_hidden_region
        return cls(create(cls.name, operands, results, regions, **attributes))

    @classmethod
    def group(cls, operands: Sequence[Any], sizes: Sequence[int] = ()) -> dict[str, Sequence[Any]]:
        """Distributes a flat list of operands, or of their types, among the operand fields."""
        spare = len(operands) - len(cls.operand_fields)
        sizes = sizes or [1 + spare * field.variadic for field in cls.operand_fields]
        groups, start = {}, 0
        for field, size in zip(cls.operand_fields, sizes, strict=True):
            groups[field.name] = operands[start : start + size]
            start += size
        return groups

    def operands_of(self, field: OperandField[Any]) -> Sequence[ir.Value]:
        operands = self.handle.operands
        if not any(field.variadic for field in self.operand_fields):
            return [operands[self.operand_fields.index(field)]]
        sizes = list(self.handle.attributes[SEGMENT_SIZES]) if self.has_segments else []
        return self.group(list(operands), sizes)[field.name]

    def attribute(self, key: str) -> ir.Attribute | None:
        attributes = self.handle.attributes
        try:
            return attributes[key] if key in attributes else None  # noqa: SIM401 (none in MLIR 19)
        except (RuntimeError, TypeError):  # The bindings have no class for `array<i128>`, say.
            raise self.error(f"'{key}' is an array of an unsupported element type") from None

    def set_attributes(self, settings: Mapping[str, str | int | bool]) -> None:
        kinds = {str: ir.StringAttr.get, bool: ir.BoolAttr.get, int: integer_attribute}
        for key, setting in settings.items():
            self.handle.attributes[key] = kinds[type(setting)](setting)

    @property
    def kernel_name(self) -> str | None:
        name = self.attribute(KERNEL_NAME)
        return None if name is None else str(name.value)

    def error(self, message: str) -> CompileError:
        return op_error(self.handle, message)

    def verify(self) -> None:
        """Checks how the fields fit together. Each has been checked alone before."""

    def verify_regions(self) -> None:
        """Checks what the regions hold and yield. All the rest has been checked before."""


@functools.cache
def declarations() -> dict[str, type[Operation]]:
    """Returns every operation of the dialect, by its full name."""
    return named_subclasses(Operation, __name__.rpartition(".")[0])


def view(op: ir.Operation) -> Operation:
    """Returns the typed view of an operation of the dialect."""
    return declarations()[op.operation.name](op)
