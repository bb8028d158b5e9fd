"""Scalar expressions in index notation, such as `value * x[column, feature]`.

| Operator | Operands | Detail | Meaning |
| --- | --- | --- | --- |
| `row`, `column`, `entry` | | | The coordinates and the number of the stored entry |
| `value` | | | The entry's value |
| `axis` | | Its number | The head, the feature, or the index of an enclosing `contract` |
| `total` | | Its number | A total of the row's reduction |
| `constant` | | The number | |
| `scalar` | | Its name | A number that is passed to each launch |
| `load` | The indices | The array's name | An element of an array |
| `contract` | The body | The axis's number | The body's sum over the whole of that axis |
| `cast` | A value | | The value, converted to the expression's type |

Every other operator is elementwise, and `compiler/frontends/computation.py` lists them.
"""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any

Detail = int | float | str | None


@dataclass(frozen=True)
class Expression:
    """A node of an expression graph. Two nodes are equal if they compute the same way."""

    operator: str = field(compare=False)
    type: str = field(compare=False)
    """An element type, under its MLIR name."""
    operands: tuple["Expression", ...] = field(default=(), compare=False)
    detail: Detail = field(default=None, compare=False)
    digest: bytes = field(init=False, repr=False)
    """Stands for the whole graph, which shared nodes could make exponentially long to compare."""
    free_axes: frozenset[Detail] = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        digest = hashlib.blake2b(repr((self.operator, self.type, self.detail)).encode())
        for operand in self.operands:
            digest.update(operand.digest)
        axes = frozenset[Detail]().union(*(operand.free_axes for operand in self.operands))
        if self.operator == "axis":
            axes = frozenset({self.detail})
        elif self.operator == "contract":
            axes -= {self.detail}
        object.__setattr__(self, "digest", digest.digest())
        object.__setattr__(self, "free_axes", axes)


def axis(number: int) -> Expression:
    return Expression("axis", "index", detail=number)


ROW, COLUMN, ENTRY = (Expression(name, "index") for name in ("row", "column", "entry"))
HEAD, FEATURE = axis(0), axis(1)
FIRST_CONTRACTED_AXIS = 2


def constant(number: float, type: str) -> Expression:
    return Expression("constant", type, detail=float(number) if "f" in type else int(number))


def load(array: str, element: str, indices: Iterable[Expression]) -> Expression:
    return Expression("load", element, tuple(indices), array)


def cast(value: Expression, type: str) -> Expression:
    return value if value.type == type else Expression("cast", type, (value,))


def nodes_of(roots: Iterable[Expression]) -> list[Expression]:
    """Returns each distinct node under `roots` once, after all of its operands."""
    found: dict[Expression, None] = {}
    pending = [(root, False) for root in roots][::-1]
    while pending:
        node, has_operands = pending.pop()
        if has_operands:
            found[node] = None
        elif node not in found:
            pending += [(node, True), *((operand, False) for operand in reversed(node.operands))]
    return list(found)


def rewritten(root: Expression, change: Callable[[Expression], Expression]) -> Expression:
    """Returns `root` with `change` applied to each node, operands first."""
    new: dict[Expression, Expression] = {}
    for node in nodes_of([root]):
        new[node] = change(replace(node, operands=tuple(new[each] for each in node.operands)))
    return new[root]


def encode(nodes: list[Expression]) -> list[list[Any]]:
    """Returns the result of `nodes_of` as JSON, in which a node names its operands by position."""
    place = {node: number for number, node in enumerate(nodes)}
    return [[n.operator, n.type, [place[each] for each in n.operands], n.detail] for n in nodes]


def decode(encoded: list[list[Any]]) -> list[Expression]:
    nodes: list[Expression] = []
    for operator, type, operands, detail in encoded:
        nodes.append(Expression(operator, type, tuple(nodes[at] for at in operands), detail))
    return nodes
