"""A computation: a term for each stored entry, how a row's terms combine, and what is stored."""

import enum
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from sparsewave.bundle.computation import expression
from sparsewave.bundle.computation.expression import ENTRY, FEATURE, HEAD, ROW, Expression
from sparsewave.bundle.operand import Operand, Strides


class Kind(enum.StrEnum):
    MAP = "map"
    """The outputs have a result for each entry."""
    REDUCE = "reduce"
    """A monoid combines each row's terms into its totals."""
    SOFTMAX = "softmax"
    """The terms are a score and messages. A row's totals are its largest score m, the sum of
    exp(score - m), and each message's mean under those weights."""


class Monoid(NamedTuple):
    """A commutative monoid over a tuple of n scalars."""

    name: str
    identity: tuple[Expression, ...]
    combine: tuple[Expression, ...]
    """In these, totals 0 to n - 1 are the left tuple, and n to 2 n - 1 are the right one."""


class Output(NamedTuple):
    """An array that is indexed by row or entry, then by head and by feature if it has them."""

    name: str
    value: Expression
    """The element to store, in the array's type."""
    has_features: bool


@dataclass(frozen=True)
class Computation:
    """The mathematics of a kernel, independent of which thread computes which part.

    SpMM has the term `value * b[column, feature]`, the monoid (0, +), and the output `total 0`.
    """

    kind: Kind
    outputs: tuple[Output, ...]
    terms: tuple[Expression, ...] = ()
    monoid: Monoid | None = None
    has_heads: bool = False
    strided: tuple[Operand, ...] = ()
    """The arrays that are not row-major, as the kernel takes them. If one has more axes than it has
    indices, its second index counts through the spare axes too, as a head does through a batch."""

    def __hash__(self) -> int:
        return self._hash

    def __reduce__(self) -> tuple[object, ...]:
        """Pickles the flat form, since a long chain of nodes would pass the recursion limit."""
        return Computation.from_json, (self.to_json(),)

    @cached_property
    def _hash(self) -> int:
        return hash((self.outputs, self.terms))

    @cached_property
    def entry_nodes(self) -> list[Expression]:
        """Returns the nodes that are evaluated for each stored entry."""
        results = [output.value for output in self.outputs]
        return expression.nodes_of(results if self.kind is Kind.MAP else self.terms)

    @cached_property
    def nodes(self) -> list[Expression]:
        _, identity, combine = self.monoid or ("", (), ())
        results = (output.value for output in self.outputs)
        return expression.nodes_of([*self.terms, *identity, *combine, *results])

    @cached_property
    def needs_entry_numbers(self) -> bool:
        """Whether the computation reads `e.index`, or is a map, which stores its results by it."""
        return self.kind is Kind.MAP or self.uses("entry")

    def uses(self, operator: str) -> bool:
        """Returns whether the work for each entry has such a node: `value` or `contract`, say."""
        return any(node.operator == operator for node in self.entry_nodes)

    @cached_property
    def has_features(self) -> bool:
        return any(output.has_features for output in self.outputs)

    def indices_of(self, output: Output) -> tuple[Expression, ...]:
        first = ENTRY if self.kind is Kind.MAP else ROW
        return (first, *[HEAD] * self.has_heads, *[FEATURE] * output.has_features)

    @cached_property
    def operands(self) -> tuple[Operand, ...]:
        """Returns the dense arrays and the scalars that the kernel takes, with the outputs last."""
        strided = {operand.name: operand for operand in self.strided}
        return tuple(strided.get(operand.name, operand) for operand in self._row_major_operands)

    @cached_property
    def ranks(self) -> dict[str, int]:
        """Returns how many indices each array has."""
        return {each.name: len(each.shape) for each in self._row_major_operands if each.shape}

    def with_strides(self, strides: Mapping[str, Strides]) -> "Computation":
        """Returns this computation for arrays of which some have those strides."""
        strided = (
            replace(each, shape=(None,) * len(own), strides=own)
            for each in self._row_major_operands
            if (own := strides.get(each.name))
        )
        return replace(self, strided=tuple(strided))

    @cached_property
    def _row_major_operands(self) -> tuple[Operand, ...]:
        written = {
            output.name: (output.value.type, (None,) * len(self.indices_of(output)))
            for output in self.outputs
        }
        read = {
            str(node.detail): (node.type, (None,) * len(node.operands) or None)
            for node in self.nodes
            if node.operator in ("load", "scalar") and node.detail not in written
        }
        return tuple(Operand(name, *rest) for name, rest in (read | written).items())

    @cached_property
    def word(self) -> str:
        """Returns the integer type in which a scratch buffer holds a partial result's scalars."""
        return "i64" if any(term.type.endswith("64") for term in self.terms) else "i32"

    def words(self, features: int) -> int:
        """Returns at most how many scalars a lane's partial result has, for so many features."""
        if self.kind is not Kind.SOFTMAX:
            return len(self.terms) * features
        score, *messages = self.terms
        return 2 * (features if FEATURE.detail in score.free_axes else 1) + len(messages) * features

    def rewritten(self, change: Callable[[Expression], Expression]) -> "Computation":
        """Returns this computation with `change` applied to each node of its terms and outputs."""
        terms = tuple(expression.rewritten(term, change) for term in self.terms)
        outputs = (o._replace(value=expression.rewritten(o.value, change)) for o in self.outputs)
        return replace(self, terms=terms, outputs=tuple(outputs))

    def to_json(self) -> dict[str, Any]:
        def places(nodes: tuple[Expression, ...]) -> list[int]:
            return list(map(self.nodes.index, nodes))

        monoid = self.monoid
        return {
            "kind": self.kind.value,
            "nodes": expression.encode(self.nodes),
            "terms": places(self.terms),
            "monoid": monoid and [monoid.name, places(monoid.identity), places(monoid.combine)],
            "outputs": [[o.name, self.nodes.index(o.value), o.has_features] for o in self.outputs],
            "has_heads": self.has_heads,
            **({"strides": {o.name: o.strides for o in self.strided}} if self.strided else {}),
        }

    @staticmethod
    def from_json(data: Mapping[str, Any]) -> "Computation":
        nodes, monoid = expression.decode(data["nodes"]), data["monoid"]

        def at(places: list[int]) -> tuple[Expression, ...]:
            return tuple(nodes[place] for place in places)

        return Computation(
            Kind(data["kind"]),
            tuple(Output(name, nodes[place], wide) for name, place, wide in data["outputs"]),
            at(data["terms"]),
            monoid and Monoid(monoid[0], at(monoid[1]), at(monoid[2])),
            data["has_heads"],
        ).with_strides({name: tuple(own) for name, own in data.get("strides", {}).items()})
