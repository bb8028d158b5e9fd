"""Formulas over an operation's operands: what its host code computes before each launch.

The compiler reads them off the host IR, so a grid or an argument is defined once, by the lowering.
A formula is a number or a tuple, which makes it its own JSON:

    ("ceildiv", ("size", "y", 0), 256)
"""

import operator
from collections.abc import Callable, Iterable, Mapping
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
    match formula:
        case int() | float():
            return formula
        case ("scalar", name):
            return operands[name]
        case ("address", name):
            return operands[name].address
        case ("size", name, axis):
            return operands[name].shape[axis]
        case ("stride", name, axis):
            return operands[name].strides[axis]
        case (name, left, right) if name in OPERATORS:
            return OPERATORS[name](evaluate(left, operands), evaluate(right, operands))
    raise ValueError(f"not a formula: {formula!r}")


def compiled(formulas: Iterable[Formula]) -> Callable[[Mapping[str, Any]], list[Any]]:
    """Evaluates them all, several times as fast as `evaluate`, by making them one expression."""
    functions = {f"_{name}": function for name, function in OPERATORS.items()}
    source = f"lambda operands: [{', '.join(map(_expression, formulas))}]"
    function: Callable[[Mapping[str, Any]], list[Any]] = eval(source, functions)
    return function


def _expression(formula: Formula) -> str:
    """Formulas are read from packs, so nothing of one enters but as a literal or a known name."""
    match formula:
        case int():
            return repr(formula)
        case float():
            return f"float('{formula}')"
        case ("scalar", str(name)):
            return f"operands[{name!r}]"
        case ("address", str(name)):
            return f"operands[{name!r}].address"
        case ("size" | "stride" as kind, str(name), int(axis)):
            return f"operands[{name!r}].{'shape' if kind == 'size' else 'strides'}[{axis}]"
        case (name, left, right) if name in OPERATORS:
            return f"_{name}({_expression(left)}, {_expression(right)})"
    raise ValueError(f"not a formula: {formula!r}")


def operands_of(formula: Formula) -> frozenset[str]:
    """The names that `formula` depends on."""
    if not isinstance(formula, tuple):
        return frozenset()
    if formula[0] in OPERATORS:
        return operands_of(formula[1]) | operands_of(formula[2])
    return frozenset({formula[1]})
