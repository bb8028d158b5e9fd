"""Scalars and short vectors, with Python's operators."""

import itertools
from collections.abc import Sequence

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.operations import create, integer_attribute

# MLIR's numbering of the signed and the ordered predicates. Float `ne` alone is unordered.
_INTEGER_PREDICATES = {"eq": 0, "ne": 1, "lt": 2, "le": 3, "gt": 4, "ge": 5}
_FLOAT_PREDICATES = {"eq": 1, "gt": 2, "ge": 3, "lt": 4, "le": 5, "ne": 13}


class Value:
    """An SSA value. A Python number beside it becomes a constant of its type.

    Integers compare as signed, and divide and shift as unsigned: kernels divide only counts and
    positions, and an unsigned division by a power of two is one shift.
    """

    def __init__(self, handle: ir.Value) -> None:
        self.handle = handle

    @property
    def type(self) -> ir.Type:
        return self.handle.type

    def like(self, other: "Operand") -> "Value":
        """Returns `other` in this value's type: a number as a constant, a scalar as a splat."""
        if not isinstance(other, Value):
            return constant(other, self.type)
        if types.is_vector(self.type) and not types.is_vector(other.type):
            return vector_of([other] * self.type.shape[0])
        return other

    def _binary(self, other: "Operand", on_integers: str, on_floats: str = "") -> "Value":
        name = on_floats if types.is_float(self.type) else on_integers
        return emit(f"arith.{name}", [self, self.like(other)], self.type)

    def _compare(self, other: "Operand", predicate: str) -> "Value":
        floats = types.is_float(self.type)
        number = (_FLOAT_PREDICATES if floats else _INTEGER_PREDICATES)[predicate]
        return emit(
            "arith.cmpf" if floats else "arith.cmpi",
            [self, self.like(other)],
            types.shaped_like(self.type, types.integer(1)),
            predicate=integer_attribute(number),
        )

    def __add__(self, other: "Operand") -> "Value":
        return self._binary(other, "addi", "addf")

    def __sub__(self, other: "Operand") -> "Value":
        return self._binary(other, "subi", "subf")

    def __rsub__(self, other: "Operand") -> "Value":
        return self.like(other) - self

    def __mul__(self, other: "Operand") -> "Value":
        return self._binary(other, "muli", "mulf")

    def __truediv__(self, other: "Operand") -> "Value":
        return emit("arith.divf", [self, self.like(other)], self.type)

    def __rtruediv__(self, other: "Operand") -> "Value":
        return self.like(other) / self

    def __floordiv__(self, other: "Operand") -> "Value":
        return self._binary(other, "divui")

    def __mod__(self, other: "Operand") -> "Value":
        return self._binary(other, "remui")

    def __and__(self, other: "Operand") -> "Value":
        return self._binary(other, "andi")

    def __or__(self, other: "Operand") -> "Value":
        return self._binary(other, "ori")

    def __xor__(self, other: "Operand") -> "Value":
        return self._binary(other, "xori")

    def __lshift__(self, other: "Operand") -> "Value":
        return self._binary(other, "shli")

    def __rshift__(self, other: "Operand") -> "Value":
        return self._binary(other, "shrui")

    def __invert__(self) -> "Value":
        return self ^ -1

    def __neg__(self) -> "Value":
        return emit("arith.negf", [self], self.type) if types.is_float(self.type) else 0 - self

    __radd__ = __add__
    __rmul__ = __mul__

    def __lt__(self, other: "Operand") -> "Value":
        return self._compare(other, "lt")

    def __le__(self, other: "Operand") -> "Value":
        return self._compare(other, "le")

    def __gt__(self, other: "Operand") -> "Value":
        return self._compare(other, "gt")

    def __ge__(self, other: "Operand") -> "Value":
        return self._compare(other, "ge")

    def __eq__(self, other: "Operand") -> "Value":  # type: ignore[override]
        return self._compare(other, "eq")

    def __ne__(self, other: "Operand") -> "Value":  # type: ignore[override]
        return self._compare(other, "ne")

    def __bool__(self) -> bool:
        raise TypeError("a value is not known while building; use `when` or `select`")

    def to(self, scalar: ir.Type, *, signed: bool = True) -> "Value":
        """Converts each element to `scalar`. A float becomes an integer by truncation."""
        target = types.shaped_like(self.type, scalar)
        if target == self.type:
            return self
        if target != types.signless(target):
            return self.to(types.signless(target), signed=signed).reinterpret(target)
        widens = types.bits(target) > types.bits(self.type)
        if types.is_float(target) != types.is_float(self.type):
            sign = "si" if signed else "ui"
            name = f"{sign}tofp" if types.is_float(target) else f"fpto{sign}"
        elif types.is_float(target) and types.bits(target) == types.bits(self.type):
            return self.to(types.named("f32")).to(scalar)
        elif types.is_float(target):
            name = "extf" if widens else "truncf"
        elif types.is_index(target) or types.is_index(self.type):
            name = "index_cast" if signed else "index_castui"
        else:
            name = ("extsi" if signed else "extui") if widens else "trunci"
        return emit(f"arith.{name}", [self], target)

    def to_index(self) -> "Value":
        """Returns a stored offset or coordinate, which is never negative, as an `index`."""
        return self.signless().to(types.index(), signed=False)

    def signless(self) -> "Value":
        """Returns this value with the signless type that arithmetic takes: `i32` for `ui32`."""
        return self.reinterpret(types.signless(self.type))

    def reinterpret(self, type: ir.Type) -> "Value":
        """Changes an integer's signedness alone, which the back ends do not represent."""
        if type == self.type:
            return self
        return emit("builtin.unrealized_conversion_cast", [self], type)

    def bitcast(self, type: ir.Type) -> "Value":
        return self if type == self.type else emit("arith.bitcast", [self], type)

    def elements(self) -> list["Value"]:
        """Returns the scalars of a vector, row after row; a scalar is its own only element."""
        if not types.is_vector(self.type):
            return [self]
        scalar = types.element(self.type)
        return [
            emit("vector.extract", [self], scalar, static_position=at) for at in _places(self.type)
        ]

    def with_elements(self, scalars: Sequence["Value"]) -> "Value":
        """Returns a value of this one's shape that holds `scalars`.

        It is the inverse of `elements`.
        """
        type = types.shaped_like(self.type, scalars[0].type)
        return _assembled(type, scalars) if types.is_vector(type) else scalars[0]


Operand = Value | int | float


def emit(name: str, operands: Sequence[Value], type: ir.Type, **attributes: ir.Attribute) -> Value:
    """Builds an operation with one result, and returns that result."""
    return Value(create(name, [value.handle for value in operands], [type], **attributes).result)


def constant(number: float, type: ir.Type | None = None) -> Value:
    """Builds `number` as an `index`, or in every element of `type`."""
    type = types.index() if type is None else type
    scalar = types.element(type)
    if types.is_float(scalar):
        attribute = ir.FloatAttr.get(scalar, float(number))
    else:
        attribute = ir.IntegerAttr.get(scalar, int(number))
    if types.is_vector(type):
        attribute = ir.DenseElementsAttr.get_splat(type, attribute)
    return emit("arith.constant", [], type, value=attribute)


def placeholder(type: ir.Type) -> Value:
    """Returns zero, or for a type that has none a value that must not be used."""
    if isinstance(types.element(type), ir.FloatType | ir.IndexType | ir.IntegerType):
        return constant(0, types.signless(type)).reinterpret(type)
    return emit("ub.poison", [], type)


def as_index(operand: Operand) -> Value:
    return operand.to_index() if isinstance(operand, Value) else constant(operand)


def vector_of(scalars: Sequence[Value]) -> Value:
    """Returns a vector of one row, or the only scalar itself."""
    if len(scalars) == 1:
        return scalars[0]
    return _assembled(ir.VectorType.get([len(scalars)], scalars[0].type), scalars)


def _assembled(type: ir.Type, scalars: Sequence[Value]) -> Value:
    vector = constant(0, type)
    for at, scalar in zip(_places(type), scalars, strict=True):
        vector = emit("vector.insert", [scalar, vector], type, static_position=at)
    return vector


def _places(vector: ir.Type) -> list[ir.Attribute]:
    return [ir.DenseI64ArrayAttr.get(at) for at in itertools.product(*map(range, vector.shape))]


def select(condition: Value, if_true: Value, if_false: Operand) -> Value:
    return emit("arith.select", [condition, if_true, if_true.like(if_false)], if_true.type)


def minimum(left: Value, right: Operand) -> Value:
    """Returns the smaller operand. For floats, NaN propagates."""
    return left._binary(right, "minsi", "minimumf")


def maximum(left: Value, right: Operand) -> Value:
    """Returns the larger operand. For floats, NaN propagates."""
    return left._binary(right, "maxsi", "maximumf")


def ceil_div(count: Value, divisor: Operand) -> Value:
    return (count + (divisor - 1)) // divisor


def bit_count(word: Value) -> Value:
    return emit("math.ctpop", [word], word.type)


def bit_length(word: Value) -> Value:
    """Returns the number of bits up to the highest that is set, as `int.bit_length` does."""
    return types.bits(word.type) - emit("math.ctlz", [word], word.type)


def fma(left: Value, right: Operand, addend: Value) -> Value:
    """Returns `left * right + addend`, rounded once."""
    return emit("math.fma", [addend.like(left), addend.like(right), addend], addend.type)


def exp(value: Value, *, approximate: bool = False) -> Value:
    """Returns e ** value. If `approximate`, it has one more rounding and may flush subnormals."""
    return emit("math.exp", [value], value.type, **(approximation() if approximate else {}))


def approximate_exp2(value: Value) -> Value:
    """Returns 2 ** value, and may flush subnormals."""
    return emit("math.exp2", [value], value.type, **approximation())


def approximation() -> dict[str, ir.Attribute]:
    """Returns the attributes that let a `math` operation take the hardware's quickest way."""
    return {"fastmath": ir.Attribute.parse("#arith.fastmath<afn>")}
