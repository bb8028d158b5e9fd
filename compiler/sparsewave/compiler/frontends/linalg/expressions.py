"""Scalar expressions over a loop nest. They build no IR until they are evaluated."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from sparsewave.compiler.frontends.linalg.formats import Format
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import Value, constant, emit


@dataclass(frozen=True, eq=False)
class BodyValue:
    """A node of an expression graph. Two nodes are equal only if they are the same object."""

    type: ir.Type
    operands: tuple["BodyValue", ...] = ()


class Loop(BodyValue):
    """A loop's index."""


class Accumulator(BodyValue):
    """The output element's value so far."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Number(BodyValue):
    value: float


@dataclass(frozen=True, eq=False, kw_only=True)
class Invariant(BodyValue):
    """A scalar from outside the operation."""

    value: ir.Value


@dataclass(frozen=True, eq=False, kw_only=True)
class Element(BodyValue):
    """An element of a dense tensor. The operands are its indices."""

    tensor: ir.Value


@dataclass(frozen=True, eq=False, kw_only=True)
class StoredEntry(BodyValue):
    """The stored entry of a sparse matrix at two loops' indices, in the order of its levels."""

    tensor: ir.Value
    format: Format
    row: BodyValue
    column: BodyValue


@dataclass(frozen=True, eq=False, kw_only=True)
class Apply(BodyValue):
    """An operation of `arith` or `math`."""

    name: str
    attributes: Mapping[str, ir.Attribute] = field(default_factory=dict)


Point = dict[BodyValue, Value]
"""The values of the loops, the entries and the accumulator at one iteration."""


def nodes(roots: Iterable[BodyValue], known: Iterable[BodyValue] = ()) -> list[BodyValue]:
    """Returns the nodes under `roots`, down to those `known`, with each after its operands."""
    seen, found = set(known), []
    pending = [(root, False) for root in roots]
    while pending:
        node, is_expanded = pending.pop()
        if is_expanded:
            found.append(node)
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((operand, False) for operand in node.operands[::-1])]
    return found


def uses(root: BodyValue, node: BodyValue) -> bool:
    return node in nodes([root])


def evaluate(root: BodyValue, point: Point, arrays: Mapping[ir.Value, Array]) -> Value:
    """Builds `root` at the insertion point. `arrays` has the memref of each dense tensor."""
    values = dict(point)
    for node in nodes([root], known=point):
        operands = [values[operand] for operand in node.operands]
        match node:
            case Number():
                values[node] = constant(node.value, node.type)
            case Invariant():
                values[node] = Value(node.value)
            case Element():
                values[node] = arrays[node.tensor][tuple(operands)]
            case Apply():
                values[node] = emit(node.name, operands, node.type, **node.attributes)
    return values[root]
