"""Real or complex numbers, so that one kernel's source serves both."""

from collections.abc import Callable
from typing import NamedTuple

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import flatten, map_values
from sparsewave.compiler.ir.builder.values import Operand, Value, constant, emit


class Complex(NamedTuple):
    """An imaginary part of None is known to be zero, so a real number costs no more."""

    real: Value
    imaginary: Value | None = None

    def __add__(self, other: "Complex") -> "Complex":  # type: ignore[override]
        if self.imaginary is None or other.imaginary is None:
            imaginary = other.imaginary if self.imaginary is None else self.imaginary
            return Complex(self.real + other.real, imaginary)
        return Complex(self.real + other.real, self.imaginary + other.imaginary)

    def __neg__(self) -> "Complex":
        return self._each(Value.__neg__)

    def __sub__(self, other: "Complex") -> "Complex":
        return self + -other

    def __mul__(self, other: "Complex") -> "Complex":  # type: ignore[override]
        product = other._each(self.real.__mul__)
        if self.imaginary is None:
            return product
        turned = other._each(self.imaginary.__mul__)
        behind = turned.real.like(0) if turned.imaginary is None else -turned.imaginary
        return product + Complex(behind, turned.real)

    def __truediv__(self, other: "Complex") -> "Complex":
        if other.imaginary is None:
            return self._each(lambda part: part / other.real)
        scale = Complex(other.magnitude())  # Keeps the divisor's square in range.
        unit = other / scale
        return self / scale * unit.conjugate() / Complex(unit.square())

    def conjugate(self) -> "Complex":
        return self if self.imaginary is None else Complex(self.real, -self.imaginary)

    def square(self) -> Value:
        """Returns the square of the absolute value."""
        return self._sum(lambda part: part * part)

    def magnitude(self) -> Value:
        """Returns the sum of the parts' absolute values."""
        return self._sum(lambda part: emit("math.absf", [part], part.type))

    def is_zero(self) -> Value:
        return self.magnitude() == 0

    def _each(self, function: Callable[[Value], Value]) -> "Complex":
        return map_values(function, self)

    def _sum(self, function: Callable[[Value], Value]) -> Value:
        first, *rest = map(function, flatten(self))
        return first + rest[0] if rest else first


class Numbers(Array):
    """A vector of floats of any width. It is complex if a second axis holds the two parts."""

    @property
    def _is_complex(self) -> bool:
        return bool(self.handle.type.rank == 2)

    @property
    def precision(self) -> ir.Type:
        """The type in which the parts are loaded."""
        return types.named("f64")

    def zero(self) -> Complex:
        zero = constant(0, self.precision)
        return Complex(zero, zero if self._is_complex else None)

    def __getitem__(self, at: Operand) -> Complex:  # type: ignore[override]
        return Complex(*(self.load(place).to(self.precision) for place in self.places(at)))

    def __setitem__(self, at: Operand, number: Complex) -> None:  # type: ignore[override]
        for place, part in zip(self.places(at), number, strict=False):
            super().__setitem__(place, 0 if part is None else part)

    def places(self, at: Operand) -> list[tuple[Operand, ...]]:
        return [(at, 0), (at, 1)] if self._is_complex else [(at,)]


class UnwidenedNumbers(Numbers):
    """Numbers that are loaded in their own type."""

    @property
    def precision(self) -> ir.Type:
        return self.element


def square_root(value: Value) -> Value:
    return emit("math.sqrt", [value], value.type)
