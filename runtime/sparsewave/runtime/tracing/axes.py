"""The axes of traced values.

While a function is traced, an expression names the last axis of its value as axis -1, the one
before as -2, and so on. Only the finished computation knows which are heads and features.
"""

from collections.abc import Iterable, Mapping

from sparsewave.bundle.computation import Expression
from sparsewave.bundle.computation.expression import (
    FIRST_CONTRACTED_AXIS,
    axis,
    constant,
    nodes_of,
    rewritten,
)

Shape = tuple[int, ...]
FIRST = constant(0, "index")


def trailing(rank: int) -> list[Expression]:
    return [axis(number) for number in range(-rank, 0)]


def substituted(root: Expression, indices: Mapping[int, Expression]) -> Expression:
    """Returns `root` with those axes replaced, all at once."""
    changes = {axis(number): index for number, index in indices.items()}
    if root.free_axes.isdisjoint(indices):
        return root
    return rewritten(root, lambda node: changes.get(node, node))


def broadcast(root: Expression, shape: Shape, wanted: Shape) -> Expression:
    stretched = (at for at in range(-len(shape), 0) if shape[at] != wanted[at])
    return substituted(root, dict.fromkeys(stretched, FIRST))


def summed(root: Expression, rank: int, number: int) -> Expression:
    """Returns the sum over axis `number`, whose place the axes before it then take."""
    inner = (int(node.detail or 0) for node in nodes_of([root]) if node.operator == "contract")
    own = max(inner, default=FIRST_CONTRACTED_AXIS - 1) + 1
    body = substituted(
        root, {number: axis(own)} | {at: axis(at + 1) for at in range(-rank, number)}
    )
    return Expression("contract", body.type, (body,), own) if own in body.free_axes else body


def is_innermost(number: int, roots: Iterable[Expression]) -> bool:
    """Returns whether that axis is the last of every array that it indexes."""
    loads = (node for node in nodes_of(roots) if node.operator == "load")
    return not any(axis(number) in load.operands[:-1] for load in loads)
