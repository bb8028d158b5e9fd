"""The kinds of operand, attribute and result that an operation can declare."""

import abc
from collections.abc import Sequence
from typing import Any, ClassVar

from sparsewave.compiler.dialect.operation import (
    AttributeField,
    OperandField,
    Operation,
    ResultField,
    View,
)
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.operations import integer_attribute, known_integer


class Memref(OperandField[Array]):
    """A memref of any layout, with one of the given ranks.

    An `output` is written while the other operands are read. It `may_be` the one of that name.
    """

    _elements: ClassVar[Any] = ir.Type
    _description = ""

    def __init__(
        self, rank: int | Sequence[int] = 1, *, output: bool = False, may_be: str | None = None
    ) -> None:
        self.ranks = [rank] if isinstance(rank, int) else list(rank)
        self.output = output
        self.may_be = may_be

    def read(self, operation: Operation) -> Array:
        return Array(*operation.operands_of(self))

    def verify(self, operation: Operation) -> None:
        type = self.read(operation).handle.type
        if not isinstance(type, ir.MemRefType) or type.rank not in self.ranks:
            ranks = " or ".join(f"rank-{rank}" for rank in self.ranks)
            raise operation.error(f"'{self.name}' must be a {ranks} memref, but is {type}")
        if not isinstance(type.element_type, self._elements):
            raise operation.error(
                f"'{self.name}' must have {self._description} elements, but has {type.element_type}"
            )


class IndexArray(Memref):
    _elements = (ir.IntegerType, ir.IndexType)
    _description = "integer or index"


class FloatArray(Memref):
    _elements = ir.FloatType
    _description = "floating-point"


class NumberArray(Memref):
    _elements = (ir.FloatType, ir.IntegerType, ir.IndexType)
    _description = "floating-point or integer"


class Scalar(OperandField[Value]):
    """A value whose type the operation's own verifier checks."""

    def read(self, operation: Operation) -> Value:
        return Value(*operation.operands_of(self))

    def verify(self, operation: Operation) -> None:
        pass


class Index(Scalar):
    """A position, bound, worker or count: an `index` that is at least `minimum`."""

    implied_type = "index"

    def __init__(self, minimum: int = 0) -> None:
        self.minimum = minimum

    def verify(self, operation: Operation) -> None:
        _verify_index(operation, self.name, self.read(operation), self.minimum)


class Scalars(OperandField[list[Value]]):
    variadic = True

    def read(self, operation: Operation) -> list[Value]:
        return [Value(handle) for handle in operation.operands_of(self)]

    def verify(self, operation: Operation) -> None:
        pass


class Memrefs(OperandField[list[Array]]):
    variadic = True

    def read(self, operation: Operation) -> list[Array]:
        return [Array(handle) for handle in operation.operands_of(self)]

    def verify(self, operation: Operation) -> None:
        for handle in operation.operands_of(self):
            if not isinstance(handle.type, ir.MemRefType):
                raise operation.error(f"'{self.name}' must be memrefs, but one is {handle.type}")


class Indices(Scalars):
    """Any number of `index` values, none of them negative."""

    implied_type = "index"

    def verify(self, operation: Operation) -> None:
        for axis, value in enumerate(self.read(operation)):
            _verify_index(operation, f"{self.name}[{axis}]", value, minimum=0)


class ScalarResult(ResultField[Value]):
    def read(self, operation: Operation) -> Value:
        return Value(operation.handle.results[operation.result_fields.index(self)])

    def verify(self, operation: Operation) -> None:
        type = self.read(operation).type
        if self.implied_type not in (None, str(type)):
            raise operation.error(
                f"result '{self.name}' must be {self.implied_type}, but is {type}"
            )


class IndexResult(ScalarResult):
    implied_type = "index"


class _Attribute(AttributeField[View]):
    """An attribute that is checked by its `objection`."""

    optional: ClassVar[bool] = False

    def verify(self, operation: Operation) -> None:
        attribute = operation.attribute(self.key)
        if attribute is None and not self.optional:
            raise operation.error(f"requires attribute '{self.key}'")
        if attribute is not None and (expected := self.objection(attribute)):
            found = attribute.value if is_integer(attribute) else attribute
            raise operation.error(f"'{self.name}' must be {expected}, but is {found}")

    @abc.abstractmethod
    def objection(self, attribute: ir.Attribute) -> str | None:
        """Returns what `attribute` should have been, or None if it is right."""


class _Integer(_Attribute[View]):
    def __init__(
        self, minimum: int = 0, maximum: int | None = None, stored_as: str | None = None
    ) -> None:
        self.minimum, self.maximum, self.stored_as = minimum, maximum, stored_as

    def attribute(self, value: int) -> ir.Attribute:
        return integer_attribute(value)

    def objection(self, attribute: ir.Attribute) -> str | None:
        if not is_integer(attribute):
            return "an integer"
        if self.maximum is None:
            return None if attribute.value >= self.minimum else f"at least {self.minimum}"
        fits = self.minimum <= attribute.value <= self.maximum
        return None if fits else f"between {self.minimum} and {self.maximum}"


class Integer(_Integer[int]):
    def read(self, operation: Operation) -> int:
        return int(operation.handle.attributes[self.key].value)


class OptionalInteger(_Integer[int | None]):
    optional = True

    def read(self, operation: Operation) -> int | None:
        attribute = operation.attribute(self.key)
        return None if attribute is None else int(attribute.value)


class IntegerList(_Attribute[list[int]]):
    """Held as `array<i64: 1, 0>`; the generic syntax may also give `[1, 0]`."""

    def read(self, operation: Operation) -> list[int]:
        attribute = operation.handle.attributes[self.key]
        is_dense = isinstance(attribute, ir.DenseI64ArrayAttr)
        return [number if is_dense else number.value for number in attribute]

    def attribute(self, value: Sequence[int]) -> ir.Attribute:
        return ir.DenseI64ArrayAttr.get(list(value))

    def objection(self, attribute: ir.Attribute) -> str | None:
        if isinstance(attribute, ir.ArrayAttr) and all(map(is_integer, attribute)):
            return None
        return None if isinstance(attribute, ir.DenseI64ArrayAttr) else "a list of integers"


class Enumeration(_Attribute[str]):
    """One of a few strings."""

    def __init__(self, *choices: str) -> None:
        self.choices = choices

    def read(self, operation: Operation) -> str:
        return str(operation.handle.attributes[self.key].value)

    def attribute(self, value: str) -> ir.Attribute:
        return ir.StringAttr.get(value)

    def objection(self, attribute: ir.Attribute) -> str | None:
        spellings = [f'"{choice}"' for choice in self.choices]
        return None if str(attribute) in spellings else " or ".join(spellings)


class OptionalString(_Attribute[str | None]):
    optional = True

    def read(self, operation: Operation) -> str | None:
        attribute = operation.attribute(self.key)
        return None if attribute is None else _text_of(attribute)

    def attribute(self, value: str) -> ir.Attribute:
        return ir.StringAttr.get(value)

    def objection(self, attribute: ir.Attribute) -> str | None:
        return None if isinstance(attribute, ir.StringAttr) else "a string"


class Strings(_Attribute[list[str]]):
    """A list of strings, which is empty when it is left out."""

    optional = True

    def read(self, operation: Operation) -> list[str]:
        return list(map(_text_of, operation.attribute(self.key) or ()))

    def attribute(self, value: Sequence[str]) -> ir.Attribute:
        return ir.ArrayAttr.get([ir.StringAttr.get(each) for each in value])

    def objection(self, attribute: ir.Attribute) -> str | None:
        is_list = isinstance(attribute, ir.ArrayAttr)
        fits = is_list and all(isinstance(each, ir.StringAttr) for each in attribute)
        return None if fits else "a list of strings"


class Flag(_Attribute[bool]):
    """`true` or `false`, and false when it is left out."""

    optional = True

    def read(self, operation: Operation) -> bool:
        attribute = operation.attribute(self.key)
        return attribute is not None and bool(attribute.value)

    def attribute(self, value: bool) -> ir.Attribute:
        return ir.BoolAttr.get(value)

    def objection(self, attribute: ir.Attribute) -> str | None:
        return None if isinstance(attribute, ir.BoolAttr) else "true or false"


def is_integer(attribute: ir.Attribute) -> bool:
    """Returns whether `attribute` is an integer of at most 64 bits, which the bindings can read."""
    return isinstance(attribute, ir.IntegerAttr) and 1 < getattr(attribute.type, "width", 64) <= 64


def _text_of(attribute: ir.Attribute) -> str:
    return str(attribute.value_bytes.decode(errors="replace"))


def _verify_index(operation: Operation, name: str, value: Value, minimum: int) -> None:
    if not isinstance(value.type, ir.IndexType):
        raise operation.error(f"'{name}' must be index, but is {value.type}")
    number = known_integer(value.handle)
    if number is not None and number < minimum:
        rule = f"be at least {minimum}" if minimum else "not be negative"
        raise operation.error(f"'{name}' must {rule}, but is {number}")
