"""Formulas over an operation's operands: what its host code computes before each launch.

The compiler reads them off the host IR, so a grid or an argument is defined once, by the lowering.
A formula is a number or a tuple, which makes it its own JSON:

    ("ceildiv", ("size", "y", 0), 256)
"""

import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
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
_SPELLINGS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} // {}",
    "rem": "{} % {}",
    "ceildiv": "-(-{} // {})",
    "min": "{0} if {0} < {1} else {1}",
    "max": "{0} if {0} > {1} else {1}",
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


def compiled(formulas: Iterable[Formula], names: Sequence[str]) -> Callable[..., list[Any]]:
    """A function of the operands that `names` lists, many times as fast as `evaluate`.

    Formulas are read from packs, so nothing of one enters its source but as a number.
    """
    parameters = {name: f"operand{place}" for place, name in enumerate(names)}
    variables: dict[str, str] = {}

    def once(expression: str) -> str:
        return variables.setdefault(expression, f"part{len(variables)}")

    def spelled(formula: Formula) -> str:
        match formula:
            case int():
                return f"({formula})"
            case float():
                return f"float('{formula}')"
            case ("scalar", str(name)) if name in parameters:
                return parameters[name]
            case ("address", str(name)) if name in parameters:
                return f"{parameters[name]}.address"
            case ("size" | "stride" as kind, str(name), int(axis)) if name in parameters:
                extents = once(f"{parameters[name]}.{'shape' if kind == 'size' else 'strides'}")
                return f"{extents}[{axis}]"
            case (name, left, right) if name in _SPELLINGS:
                return once(_SPELLINGS[name].format(spelled(left), spelled(right)))
        raise ValueError(f"not a formula: {formula!r}")

    results = ", ".join(map(spelled, formulas))
    body = "".join(f"{variable} = {expression}; " for expression, variable in variables.items())
    scope: dict[str, Callable[..., list[Any]]] = {}
    exec(f"def values({', '.join(parameters.values())}): {body}return [{results}]", scope)
    return scope["values"]


def leaves_of(formula: Formula) -> list[tuple[Any, ...]]:
    """The scalars, addresses, sizes and strides that `formula` reads."""
    if not isinstance(formula, tuple):
        return []
    return leaves_of(formula[1]) + leaves_of(formula[2]) if formula[0] in OPERATORS else [formula]


def operands_of(formula: Formula) -> frozenset[str]:
    """The names that `formula` depends on."""
    return frozenset(leaf[1] for leaf in leaves_of(formula))
