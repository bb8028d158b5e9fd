"""Formulas over an operation's operands: what its host code computes before each launch.

The compiler reads them off the host IR, so a grid or an argument is defined once, by the lowering.
A formula is a number or a tuple, which makes it its own JSON:

    ("ceildiv", ("size", "y", 0), 256)
"""

import operator
from collections.abc import Callable, Mapping
from typing import Any, Protocol

Formula = int | float | tuple[Any, ...]

OPERATORS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.floordiv,
    "rem": operator.mod,
    "ceildiv": lambda a, b: -(-a // b),
    "min": min,
    "max": max,
}


class Strided(Protocol):
    """An array on a device, as far as a launch cares."""

    @property
    def address(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""


def evaluate(formula: Formula, operands: Mapping[str, Any]) -> Any:
    """The value of `formula`, given a `Strided` array or a number for each operand's name."""
    return evaluator(formula)(operands)


def evaluator(formula: Formula) -> Callable[[Mapping[str, Any]], Any]:
    """`evaluate` for one formula, which is taken apart only once."""
    match formula:
        case int() | float():
            return lambda _: formula
        case ("scalar", name):
            return operator.itemgetter(name)
        case ("address", name):
            return lambda operands: operands[name].address
        case ("size", name, axis):
            return lambda operands: operands[name].shape[axis]
        case ("stride", name, axis):
            return lambda operands: operands[name].strides[axis]
        case (name, left, right) if name in OPERATORS:
            combine, first, second = OPERATORS[name], evaluator(left), evaluator(right)
            return lambda operands: combine(first(operands), second(operands))
    raise ValueError(f"not a formula: {formula!r}")


def operands_of(formula: Formula) -> frozenset[str]:
    """The names that `formula` depends on."""
    if not isinstance(formula, tuple):
        return frozenset()
    if formula[0] in OPERATORS:
        return operands_of(formula[1]) | operands_of(formula[2])
    return frozenset({formula[1]})
