"""What an operation's definition works with: the entry, reductions over a row, and its results."""

from collections.abc import Callable, Sequence
from typing import Any

from sparsewave.bundle.computation import Expression, Kind, Monoid
from sparsewave.bundle.computation.expression import ROW, cast, constant, load
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.runtime.formats.workload import total_name
from sparsewave.runtime.tracing import axes
from sparsewave.runtime.tracing.errors import TraceError
from sparsewave.runtime.tracing.inputs import COORDINATES, Inputs
from sparsewave.runtime.tracing.passes import TracedReduction
from sparsewave.runtime.tracing.promotion import Type
from sparsewave.runtime.tracing.traced import Traced

Combine = Callable[..., Sequence[Traced]]
"""Takes the scalars of the left tuple and then those of the right, and combines them."""

_INDEX = Type("i64", is_weak=True)


class Entry:
    """A stored entry: its `row`, its `col`, its `index` among the entries, and its `value`."""

    def __init__(self, inputs: Inputs, value: Type) -> None:
        self.row, self.col, self.index = (
            Traced(cast(coordinate, "i64"), (), _INDEX, inputs.lift) for coordinate in COORDINATES
        )
        stored = cast(Expression("value", value.element), value.arithmetic)
        self.value = Traced(stored, (), value, inputs.lift)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        raise TraceError(f"an entry has row, col, index and value, but no '{name}'")


class Tracer:
    """Records one operation. The operation may reduce over each row once."""

    def __init__(self, inputs: Inputs, types: MatrixTypes) -> None:
        self.inputs, self.types = inputs, types
        self.entry = Entry(inputs, Type(types.value))
        self.reduction: TracedReduction | None = None

    @property
    def row_length(self) -> Traced:
        following = Expression("add", "index", (ROW, constant(1, "index")))
        begin, end = (load("offsets", self.types.index, [row]) for row in (ROW, following))
        length = Expression("subtract", self.types.index, (end, begin))
        return Traced(cast(length, "i64"), (), _INDEX, self.inputs.lift)

    def reduce(
        self, name: str, terms: Sequence[Traced], identity: Sequence[float], combine: Combine
    ) -> list[Traced]:
        """Returns the row's totals of `terms` under a commutative monoid."""
        scalars = [
            Traced(Expression("total", term.type.arithmetic, detail=at), (), term.type, term.lift)
            for at, term in enumerate([*terms, *terms])
        ]
        neutral = (term.literal(number) for term, number in zip(terms, identity, strict=True))
        monoid = Monoid(name, _expressions(list(neutral)), _expressions(combine(*scalars)))
        return self._record(Kind.REDUCE, terms, terms, monoid)

    def softmax(self, score: Traced, *messages: Traced) -> list[Traced]:
        """Returns the row's largest score m, its sum of exp(score - m), and each weighted mean.

        Each message's shape starts with the score's.
        """
        return self._record(Kind.SOFTMAX, [score, *messages], [score, score, *messages], None)

    def _record(
        self, kind: Kind, terms: Sequence[Traced], models: Sequence[Traced], monoid: Monoid | None
    ) -> list[Traced]:
        """Records the reduction. Returns its totals as loads, which fusion may later remove."""
        totals = []
        for at, model in enumerate(models):
            element = load(total_name(at), model.type.arithmetic, [ROW, *axes.trailing(model.ndim)])
            totals.append(Traced(element, model.shape, model.type, model.lift))
        self.reduction = TracedReduction(kind, terms, monoid, totals)
        return totals


def _expressions(values: Sequence[Traced]) -> tuple[Expression, ...]:
    return tuple(value.expression for value in values)
