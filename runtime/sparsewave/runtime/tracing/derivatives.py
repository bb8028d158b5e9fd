"""Reverse-mode differentiation of an expression in index notation.

A node's *adjoint* is the derivative of the loss by that node. It has the node's free axes, so it is
summed over an axis wherever the forward pass broadcast along that axis.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from sparsewave.bundle.computation import Expression
from sparsewave.bundle.computation.expression import Detail, axis, cast, constant, nodes_of
from sparsewave.runtime.tracing import axes
from sparsewave.runtime.tracing.functions import where
from sparsewave.runtime.tracing.promotion import Type, type_of_number
from sparsewave.runtime.tracing.traced import Traced

Extents = Mapping[Detail, int]
"""The extent of each free axis."""

_RULES: dict[str, Callable[..., Sequence[Any]]] = {
    "add": lambda g, y, a, b: (g, g),
    "subtract": lambda g, y, a, b: (g, -g),
    "negative": lambda g, y, x: [-g],
    "where": lambda g, y, holds, a, b: (None, where(holds, g, 0), where(holds, 0, g)),
    "maximum": lambda g, y, a, b: (_share(g, a, b), _share(g, b, a)),
    "minimum": lambda g, y, a, b: (_share(g, b, a), _share(g, a, b)),
    "abs": lambda g, y, x: [_signed(g, x)],
    "copysign": lambda g, y, a, b: (_signed(_signed(g, a), y), None),
    **dict.fromkeys(("ceil", "floor", "trunc", "roundeven"), lambda g, y, x: [None]),
}
"""Each takes the adjoint g, the result y and the operands, and returns the operands' adjoints."""

_SLOPES: dict[str, Callable[..., Sequence[Traced]]] = {
    "multiply": lambda y, a, b: (b, a),
    "divide": lambda y, a, b: (1 / b, -y / b),
    "power": lambda y, a, b: (
        where(b == 0, 0, b * a ** (b - 1)),
        where((a == 0) & (b >= 0), 0, y * a.log()),
    ),
    "exp": lambda y, x: [y],
    "exp2": lambda y, x: [y * math.log(2)],
    "expm1": lambda y, x: [x.exp()],
    "log": lambda y, x: [1 / x],
    "log2": lambda y, x: [1 / (x * math.log(2))],
    "log10": lambda y, x: [1 / (x * math.log(10))],
    "log1p": lambda y, x: [1 / (1 + x)],
    "tanh": lambda y, x: [1 - y * y],
    "sqrt": lambda y, x: [0.5 / y],
    "rsqrt": lambda y, x: [-0.5 * y / x],
}
"""Each takes the result y and the operands, and returns the partial derivatives."""


def literal(value: Any) -> Traced:
    """Lifts a number into a constant of the kernel, so that a derivative needs no new argument."""
    if isinstance(value, Traced):
        return value
    type = type_of_number(value)
    return Traced(constant(value, type.element), (), type, literal)


def scalar(node: Expression) -> Traced:
    """Returns one element of a value, on which arithmetic leaves the axes as they are."""
    type = Type(node.type)
    return Traced(cast(node, type.arithmetic), (), Type(type.arithmetic), literal)


def adjoints(
    value: Traced, seed: Traced, shapes: Mapping[str, axes.Shape]
) -> Iterator[tuple[Expression, Traced]]:
    """Yields the loads of floats under `value` with their adjoints, if its own is `seed`.

    `shapes` has the shape of each array. A load may come more than once.
    """
    extents: Extents = dict(zip(range(-value.ndim, 0), value.shape, strict=True))
    root, adjoint = value.expression, scalar(seed.broadcast_to(value.shape).expression)
    return _pull_back(root, _narrowed(adjoint, frozenset(extents), root, extents), extents, shapes)


def _pull_back(
    root: Expression, seed: Traced, extents: Extents, shapes: Mapping[str, axes.Shape]
) -> Iterator[tuple[Expression, Traced]]:
    known = {root: seed}
    for node in reversed(nodes_of([root])):
        if (adjoint := known.get(node)) is None or not node.operands:
            continue
        if node.operator == "load":
            yield node, adjoint
        elif node.operator == "contract":
            # The body's axis becomes a free one, under a number that no inner sum can capture.
            free = -len(extents) - 1
            body = axes.substituted(node.operands[0], {int(node.detail or 0): axis(free)})
            yield from _pull_back(body, adjoint, {**extents, free: _extent(node, shapes)}, shapes)
        else:
            for operand, part in zip(node.operands, _parts(node, adjoint), strict=True):
                if part is not None and Type(operand.type).is_float:
                    part = _narrowed(part, node.free_axes, operand, extents)
                    known[operand] = known[operand] + part if operand in known else part


def _parts(node: Expression, adjoint: Traced) -> Sequence[Traced | None]:
    """Returns what an elementwise node adds to the adjoint of each operand."""
    if node.operator == "cast":
        return [adjoint]
    result, *operands = map(scalar, (node, *node.operands))
    if node.operator in _RULES:
        return _RULES[node.operator](adjoint, result, *operands)
    return [_scaled(adjoint, slope) for slope in _SLOPES[node.operator](result, *operands)]


def _scaled(adjoint: Traced, slope: Traced) -> Traced:
    """Returns the product, in which 0 beats infinity, so that a branch not taken gives no NaN."""
    product = adjoint * slope
    if slope.expression.operator in ("constant", "scalar"):
        return product
    return where((adjoint == 0) & (product != product), 0, product)


def _signed(adjoint: Traced, x: Traced) -> Traced:
    return where(x > 0, adjoint, where(x < 0, -adjoint, 0))


def _share(adjoint: Traced, one: Traced, other: Traced) -> Traced:
    """Returns the adjoint of `one` under a maximum. As in PyTorch, a tie splits it."""
    return where(one == other, adjoint * 0.5, where(one < other, 0, adjoint))


def _narrowed(part: Traced, over: frozenset[Detail], node: Expression, extents: Extents) -> Traced:
    """Returns `part` in the node's type, summed over those axes of `over` that the node lacks."""
    part = part.to_type(Type(Type(node.type).arithmetic))
    for number in (each for each in sorted(extents, key=str) if each in over - node.free_axes):
        if number in part.expression.free_axes:
            part = scalar(axes.summed(part.expression, 0, int(number or 0)))
        elif extents[number] != 1:
            part = part * extents[number]
    return part


def _extent(contraction: Expression, shapes: Mapping[str, axes.Shape]) -> int:
    index = axis(int(contraction.detail or 0))
    loads = (node for node in nodes_of([contraction]) if node.operator == "load")
    found = next(node for node in loads if index in node.operands)
    return shapes[str(found.detail)][found.operands.index(index)]
