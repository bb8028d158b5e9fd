"""Splits a reduction's update into a term and a combiner that may take the terms in any order."""

import math
from typing import NamedTuple

from sparsewave.compiler.frontends.linalg.expressions import Apply, BodyValue, Number, uses
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value, emit

_IDENTITIES: dict[str, float] = {
    **dict.fromkeys(("addf", "addi", "ori", "xori", "maxui"), 0),
    **dict.fromkeys(("mulf", "muli"), 1),
    **dict.fromkeys(("andi", "minui"), -1),
    **dict.fromkeys(("maximumf", "maxsi"), -math.inf),
    **dict.fromkeys(("minimumf", "minsi"), math.inf),
    **dict.fromkeys(("maxnumf", "minnumf"), math.nan),
}


class ArithMonoid(NamedTuple):
    """An operation of `arith` on one type. Totals are kept in a type of at least 32 bits."""

    name: str
    element: ir.Type

    @property
    def is_sum(self) -> bool:
        return self.name in ("addf", "addi")

    @property
    def is_idempotent(self) -> bool:
        return self.name.startswith(("min", "max", "and", "or"))

    @property
    def total_type(self) -> ir.Type:
        return total_type_of(self.element)

    def identity(self, type: ir.Type) -> float:
        number, limit = _IDENTITIES[self.name], 1 << (types.bits(type) - 1)
        if types.is_float(type) or math.isfinite(number):
            return number
        return limit - 1 if number > 0 else -limit

    def is_identity(self, term: BodyValue) -> bool:
        return isinstance(term, Number) and term.value == self.identity(self.element)

    def combine(self, left: Value, right: Value) -> Value:
        return emit(f"arith.{self.name}", [left, right], left.type)

    def widened(self, value: Value) -> Value:
        return value.to(self.total_type, signed=not self.name.endswith("ui"))


def total_type_of(element: ir.Type) -> ir.Type:
    if types.is_float(element):
        return types.accumulator(element)
    return types.integer(max(types.bits(element), 32))


def monoid_of(operation: str, element: ir.Type) -> ArithMonoid | None:
    name = operation.removeprefix("arith.")
    return ArithMonoid(name, element) if name in _IDENTITIES else None


class Accumulation(NamedTuple):
    """An update of the form `accumulator = monoid.combine(accumulator, term)`."""

    monoid: ArithMonoid
    term: BodyValue


def as_reduction(update: BodyValue, accumulator: BodyValue) -> Accumulation | None:
    """Returns `update` as a reduction, or None if its result depends on the order of its steps."""
    names, terms = set(), []
    while update is not accumulator:
        if not isinstance(update, Apply):
            return None
        name, operands = _commutative(update)
        inner = [each for each in operands if uses(each, accumulator)]
        if name not in _IDENTITIES or len(inner) != 1:
            return None
        names.add(name)
        terms += [each for each in operands if each not in inner]
        [update] = inner
    if len(names) != 1:
        return None
    [name], term = names, terms.pop()
    while terms:
        term = Apply(term.type, (term, terms.pop()), name=f"arith.{name}")
    return Accumulation(ArithMonoid(name, accumulator.type), term)


def _commutative(node: Apply) -> tuple[str, tuple[BodyValue, ...]]:
    """Returns an operation's name and operands, with a difference or an `fma` as a sum."""
    type, (*front, last) = node.type, node.operands
    match node.name:
        case "arith.subf":
            return "addf", (*front, Apply(type, (last,), name="arith.negf"))
        case "arith.subi":
            return "addi", (*front, Apply(type, (last, Number(type, value=-1)), name="arith.muli"))
        case "math.fma":
            return "addf", (Apply(type, tuple(front), name="arith.mulf"), last)
    return node.name.removeprefix("arith."), node.operands
