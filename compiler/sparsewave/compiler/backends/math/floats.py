"""The bit fields of f32 and f64, and arithmetic at twice their precision."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value, emit, fma
from sparsewave.compiler.ir.operations import integer_attribute

LN_2 = Fraction("0.693147180559945309417232121458176568075500134")
LN_10 = Fraction("2.302585092994045684017991454684364207601101489")

_UNORDERED = 14  # MLIR's number for arith.cmpf's predicate `uno`.


@dataclass(frozen=True)
class FloatFormat:
    bits: int
    fraction_bits: int
    bias: int

    @staticmethod
    def of(value: Value) -> "FloatFormat":
        return (
            FloatFormat(64, 52, 1023) if types.bits(value.type) == 64 else FloatFormat(32, 23, 127)
        )

    @property
    def integer(self) -> ir.Type:
        return types.integer(self.bits)

    def rounded(self, number: Fraction) -> float:
        return float(np.dtype(f"float{self.bits}").type(float(number)))


def apply(name: str, *operands: Value) -> Value:
    """Builds an operation whose result has its operands' type."""
    return emit(name, operands, operands[0].type)


def magnitude(value: Value) -> Value:
    return apply("math.absf", value)


def with_sign_of(value: Value, model: Value) -> Value:
    return apply("math.copysign", value, model)


def either_is_nan(left: Value, right: Value) -> Value:
    predicate = integer_attribute(_UNORDERED)
    return emit("arith.cmpf", [left, right], types.integer(1), predicate=predicate)


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """Returns the sum over k of coefficients[k] * x ** k."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, x.like(coefficient))
    return total


@dataclass(frozen=True)
class Pair:
    """A number held as the sum of two floats, the second a correction to the first."""

    high: Value
    low: Value

    @staticmethod
    def of(value: Value) -> "Pair":
        return Pair(value, value.like(0))

    @staticmethod
    def constant(number: Fraction, model: Value) -> "Pair":
        high = FloatFormat.of(model).rounded(number)
        return Pair(model.like(high), model.like(float(number - Fraction(high))))

    def __add__(self, other: "Pair") -> "Pair":
        total = self.high + other.high
        taken = total - self.high
        lost = (self.high - (total - taken)) + (other.high - taken)
        return Pair(total, lost + (self.low + other.low))

    def __mul__(self, other: "Pair") -> "Pair":
        product = self.high * other.high
        lost = fma(self.high, other.high, -product)
        return Pair(product, fma(self.high, other.low, fma(self.low, other.high, lost)))

    def __truediv__(self, other: "Pair") -> "Pair":
        reciprocal = 1 / other.high
        quotient = self.high * reciprocal
        remainder = fma(-quotient, other.low, fma(-quotient, other.high, self.high) + self.low)
        return Pair(quotient, remainder * reciprocal)

    def rounded(self) -> Value:
        return self.high + self.low
