"""Turns traced results into computations: one if the totals fuse with their uses, or else two."""

from collections.abc import Sequence
from typing import NamedTuple

from sparsewave.bundle.computation import Computation, Expression, Kind, Monoid, Output
from sparsewave.bundle.computation.expression import FEATURE, HEAD, cast, nodes_of, rewritten
from sparsewave.runtime.formats.workload import NO_TERMS, total_name
from sparsewave.runtime.tracing import axes
from sparsewave.runtime.tracing.errors import TraceError
from sparsewave.runtime.tracing.traced import Traced


class TracedReduction(NamedTuple):
    kind: Kind
    terms: Sequence[Traced]
    monoid: Monoid | None
    totals: Sequence[Traced]


def passes_of(
    results: dict[str, Traced], is_map: bool, reduction: TracedReduction | None
) -> tuple[list[Computation], dict[str, Traced]]:
    """Returns the computations that store `results`, and the totals that pass between them."""
    nodes = nodes_of(result.expression for result in results.values())
    if not is_map and any(node.operator in ("column", "entry", "value") for node in nodes):
        raise TraceError("the epilogue runs once for each row, so it cannot use an entry")
    stored = {name: _stored(result) for name, result in results.items()}
    loaded = {node.detail for node in nodes if node.operator == "load"}
    totals = reduction.totals if reduction else ()
    used = {at: total for at, total in enumerate(totals) if total_name(at) in loaded}
    last = (
        TracedReduction(Kind.MAP, (), None, ())
        if is_map
        else TracedReduction(Kind.REDUCE, (), NO_TERMS, ())
    )
    if reduction is None or not used:
        return [_computation(last, stored)], {}
    in_registers = {
        total.expression: Expression("total", total.expression.type, detail=at)
        for at, total in used.items()
    }

    def fused(value: Traced) -> Traced:
        node = rewritten(value.expression, lambda each: in_registers.get(each, each))
        return Traced(node, value.shape, value.type, value.lift)

    if not is_map and all(_fuses(result, used) for result in results.values()):
        return [_computation(reduction, {name: fused(v) for name, v in stored.items()})], {}
    passed = {total_name(at): total for at, total in used.items()}
    first = _computation(reduction, {name: fused(total) for name, total in passed.items()})
    return [first, _computation(last, stored)], passed


def _fuses(result: Traced, totals: dict[int, Traced]) -> bool:
    """Returns whether each element of `result` reads only that same element of each total."""
    named = {total_name(at): total for at, total in totals.items()}
    return all(
        total.expression == node and total.shape in ((), result.shape)
        for node in nodes_of([result.expression])
        if node.operator == "load" and (total := named.get(str(node.detail))) is not None
    )


def _stored(result: Traced) -> Traced:
    element = cast(result.expression, result.type.element)
    return Traced(element, result.shape, result.type, result.lift)


def _computation(reduction: TracedReduction, outputs: dict[str, Traced]) -> Computation:
    """Names the axes. A single one is the features if it is innermost, and else the heads."""
    values = [*reduction.terms, *outputs.values()]
    widest = max((value.shape for value in values), key=len)
    if len(widest) > 2:
        raise TraceError(f"a result may have two axes, such as heads and features, not {widest}")
    has_heads = len(widest) == 2 or (
        all(output.ndim for output in outputs.values())
        and not axes.is_innermost(-1, (v.expression for v in values))
    )
    names = [HEAD, FEATURE] if has_heads else [FEATURE]

    def resolved(value: Traced) -> Expression:
        indices = dict(zip(range(-value.ndim, 0), names, strict=False))
        return axes.substituted(value.expression, indices)

    return Computation(
        reduction.kind,
        tuple(Output(name, resolved(v), v.ndim > has_heads) for name, v in outputs.items()),
        tuple(map(resolved, reduction.terms)),
        reduction.monoid,
        has_heads,
    )
