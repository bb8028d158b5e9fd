"""Formulas over an operation's operands: what its host code computes before each launch.

The compiler reads them off the host IR, so a grid or an argument is defined once, by the lowering.
A formula is a number or a tuple, which makes it its own JSON:

    ("ceildiv", ("size", "y", 0), 256)

The leaf `("buffer", name, bytes)` is the address of memory that the host code would allocate.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

Formula = int | float | tuple[Any, ...]

OPERATORS = {
    "add": "{} + {}",
    "sub": "{} - {}",
    "mul": "{} * {}",
    "div": "{} // {}",
    "rem": "{} % {}",
    "ceildiv": "-(-{} // {})",
    "min": "{0} if {0} < {1} else {1}",
    "max": "{0} if {0} > {1} else {1}",
}


def compiled(formulas: Iterable[Formula]) -> Callable[[Mapping[str, Any]], list[Any]]:
    """Returns a function that evaluates them, given a `DeviceArray` or a number for each name.

    Formulas are read from packs, so nothing of one enters the function's source but as a number.
    """
    scope: dict[str, Any] = {}
    names: dict[str, str] = {}
    variables: dict[str, str] = {}

    def shared(expression: str) -> str:
        return variables.setdefault(expression, f"part{len(variables)}")

    def operand(name: str) -> str:
        constant = names.setdefault(name, f"name{len(names)}")
        scope[constant] = name
        return shared(f"operands[{constant}]")

    def spelled(formula: Formula) -> str:
        match formula:
            case int():
                return f"({formula})"
            case float():
                return f"float('{formula}')"
            case ("scalar", str(name)):
                return operand(name)
            case ("address", str(name)) | ("buffer", str(name), int()):
                return f"{operand(name)}.address"
            case ("size" | "stride" as kind, str(name), int(axis)):
                extents = shared(
                    f"{operand(name)}.layout.{'shape' if kind == 'size' else 'strides'}"
                )
                return f"{extents}[{axis}]"
            case (name, left, right) if name in OPERATORS:
                return shared(OPERATORS[name].format(spelled(left), spelled(right)))
        raise ValueError(f"not a formula: {formula!r}")

    results = ", ".join(map(spelled, formulas))
    body = "".join(f"{variable} = {expression}; " for expression, variable in variables.items())
    exec(f"def values(operands): {body}return [{results}]", scope)
    evaluate: Callable[[Mapping[str, Any]], list[Any]] = scope["values"]
    return evaluate


def evaluate(formula: Formula, operands: Mapping[str, Any]) -> Any:
    return compiled([formula])(operands)[0]


def leaves_of(formula: Formula) -> list[tuple[Any, ...]]:
    """Returns the scalars, addresses, sizes and strides that `formula` reads."""
    if not isinstance(formula, tuple):
        return []
    return leaves_of(formula[1]) + leaves_of(formula[2]) if formula[0] in OPERATORS else [formula]


def operands_of(formula: Formula) -> frozenset[str]:
    """Returns the names that `formula` depends on."""
    return frozenset(leaf[1] for leaf in leaves_of(formula))
