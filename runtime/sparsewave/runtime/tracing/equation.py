"""A traced function as plain data, which can be differentiated or stand in a compiled graph."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

from sparsewave.bundle.computation import Expression
from sparsewave.bundle.computation.expression import decode, encode, nodes_of, rewritten
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.tracing.axes import Shape
from sparsewave.runtime.tracing.promotion import Type
from sparsewave.runtime.tracing.traced import Lift, Traced

ROWS, COLUMNS, ENTRIES = range(3)
"""The places of the coordinates in `inputs.COORDINATES`, and of their extents in `Matrix.sizes`."""

_VERSION = 1


class EquationArgument(NamedTuple):
    """An array or a number that an equation reads."""

    name: str
    element: str | None = None
    """It is None for a number."""
    shape: Shape = ()
    """Its first extent is -1 unless the array is used whole."""
    coordinates: tuple[int, ...] = ()
    """Those that index its first axis."""
    is_table: bool = False
    """Whether a computed integer indexes its first axis."""


class EquationTerm(NamedTuple):
    """What an equation computes for an entry. Its expression names each argument by its place."""

    expression: Expression
    shape: Shape
    element: str

    @staticmethod
    def of(value: Traced) -> "EquationTerm":
        return EquationTerm(value.expression, tuple(map(int, value.shape)), value.type.element)

    def traced(self, lift: Lift) -> Traced:
        return Traced(self.expression, self.shape, Type(self.element), lift)


@dataclass(frozen=True, eq=False)
class Equation:
    """The terms of a computation, its arguments, and how the terms become results."""

    terms: tuple[EquationTerm, ...]
    arguments: tuple[EquationArgument, ...]
    over: int
    """The results have an element for each of the `ROWS`, the `COLUMNS` or the `ENTRIES`."""
    reduce: str | None = None
    """How the terms of a row or a column combine. With None, each term is a result as it is."""
    empty: float | None = None
    has_derivative: bool = True
    batch: Shape = ()
    """If its heads are the items of a batch, that batch's extents. A result with heads and features
    then has those axes, and they lie outermost in memory. An argument's heads may be any axes."""

    def pruned(self) -> tuple["Equation", list[int]]:
        """Returns it with only the arguments that it reads, arrays first, and their old places."""
        nodes = filter(_is_argument, nodes_of(term.expression for term in self.terms))
        read = dict.fromkeys(int(str(node.detail)) for node in nodes)
        places = sorted(read, key=lambda place: self.arguments[place].element is None)
        names = {str(old): str(new) for new, old in enumerate(places)}

        def renamed(node: Expression) -> Expression:
            return replace(node, detail=names[str(node.detail)]) if _is_argument(node) else node

        terms = (t._replace(expression=rewritten(t.expression, renamed)) for t in self.terms)
        arguments = tuple(self.arguments[place] for place in places)
        return replace(self, terms=tuple(terms), arguments=arguments), places

    def check_shapes(self, shapes: Sequence[Shape], sizes: Sequence[int]) -> None:
        """Checks the arrays' shapes against a matrix's sizes, since kernels index unchecked."""
        for (name, _, traced, coordinates, _), shape in zip(self.arguments, shapes, strict=False):
            if coordinates and shape[0] != (needed := max(sizes[at] for at in coordinates)):
                used = " and ".join(("row", "col", "index")[at] for at in coordinates)
                raise InputError(
                    f"{name} has shape {tuple(shape)}, but is indexed by {used}, so a graph of "
                    f"shape {tuple(sizes[:2])} with {sizes[2]} entries needs {(needed, *shape[1:])}"
                )
            if shape != traced and (-1, *shape[1:]) != traced:
                raise InputError(f"{name} has shape {tuple(shape)}, but was traced with {traced}")

    @cached_property
    def text(self) -> str:
        nodes = nodes_of(term.expression for term in self.terms)
        terms = [(nodes.index(expression), *rest) for expression, *rest in self.terms]
        options = self.over, self.reduce, self.empty, self.has_derivative, self.batch
        return json.dumps([_VERSION, encode(nodes), terms, self.arguments, *options])

    @staticmethod
    @lru_cache(1024)
    def parse(text: str) -> "Equation":
        """Returns the equation that has this `text`. Equal texts give one object."""
        version, encoded, terms, arguments, over, reduce, empty, has_derivative, batch = json.loads(
            text
        )
        if version != _VERSION:
            raise InputError("this function was traced by a later SparseWave; trace it again")
        nodes = decode(encoded)
        return Equation(
            tuple(EquationTerm(nodes[at], tuple(shape), element) for at, shape, element in terms),
            tuple(EquationArgument(n, e, tuple(s), tuple(c), t) for n, e, s, c, t in arguments),
            *(over, reduce, empty, has_derivative, tuple(batch)),
        )


def _is_argument(node: Expression) -> bool:
    return node.operator in ("load", "scalar")
