"""Prints a computation in index notation, for people."""

from collections import Counter
from collections.abc import Mapping

from sparsewave.bundle.computation.computation import Computation, Kind
from sparsewave.bundle.computation.expression import Expression, nodes_of

_INFIX = {
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
    "and": "&",
    "or": "|",
    "xor": "^",
    "eq": "==",
    "ne": "!=",
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
}


def describe(computation: Computation, names: Mapping[str, str]) -> list[str]:
    """Returns lines such as `term0 = value * x[col]`, with operands under the user's `names`."""
    lines = _assignments({f"term{n}": term for n, term in enumerate(computation.terms)}, names)
    if computation.kind is Kind.SOFTMAX:
        lines.append("totals = the row's softmax of term0: its maximum, its sum, the others' means")
    elif computation.monoid:
        lines.append(f"totals = the {computation.monoid.name} of the row's terms")
    results = {}
    for output in computation.outputs:
        indices = ", ".join(_spelled(i, [], names) for i in computation.indices_of(output))
        results[f"{names.get(output.name, output.name)}[{indices}]"] = output.value
    return lines + _assignments(results, names)


def _assignments(targets: Mapping[str, Expression], names: Mapping[str, str]) -> list[str]:
    """Returns a line for each target, and for each node that is used more than once."""
    nodes = nodes_of(targets.values())
    lines: list[str] = []
    uses = Counter(operand for node in nodes for operand in node.operands)
    texts: dict[Expression, str] = {}
    for node in nodes:
        texts[node] = _spelled(node, [texts[operand] for operand in node.operands], names)
        if uses[node] > 1 and node.operands and node.operator not in ("load", "cast"):
            lines.append(f"t{len(lines)} = {_bare(texts[node])}")
            texts[node] = f"t{len(lines) - 1}"
    return lines + [f"{target} = {_bare(texts[value])}" for target, value in targets.items()]


def _spelled(node: Expression, operands: list[str], names: Mapping[str, str]) -> str:
    name, listed = names.get(str(node.detail), str(node.detail)), ", ".join(map(_bare, operands))
    match node.operator:
        case "constant" | "scalar":
            return name
        case "axis":
            return _axis_name(node)
        case "total":
            return f"total{node.detail}"
        case "load":
            return f"{name}[{listed}]"
        case "contract":
            return f"sum({listed} over {_axis_name(node)})"
        case "cast":
            return operands[0]
        case operator if operator in _INFIX:
            return f"({operands[0]} {_INFIX[operator]} {operands[1]})"
        case "column":
            return "col"
        case "entry":
            return "index"
    return f"{node.operator}({listed})" if operands else node.operator


def _axis_name(node: Expression) -> str:
    return {"0": "h", "1": "f", "2": "k"}.get(str(node.detail), f"k{node.detail}")


def _bare(text: str) -> str:
    return text[1:-1] if text.startswith("(") else text
