"""Builds the `sparsewave.compute` for a computation that the runtime traced.

`OPERATIONS` and `_emit` give each operator of an expression its meaning, which is NumPy's.
"""

import operator
from collections import ChainMap
from collections.abc import Callable, Iterable, Mapping, Sequence

from sparsewave.bundle.computation import Computation, Expression
from sparsewave.bundle.computation.expression import COLUMN, ENTRY, FEATURE, HEAD, ROW, axis
from sparsewave.compiler.dialect.compute import Compute, Contract
from sparsewave.compiler.dialect.regions import Yield
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import (
    Value,
    constant,
    emit,
    fma,
    maximum,
    minimum,
    select,
)
from sparsewave.compiler.ir.diagnostics import CompileError


def _remainder(left: Value, right: Value) -> Value:
    """Returns an integer remainder, which has the divisor's sign and is 0 for a divisor of 0."""
    rest = emit("arith.remsi", [left, _safe_divisor(right)], left.type)
    return select((rest != 0) & ((rest < 0) ^ (right < 0)), rest + right, rest)


def _floor_divide(left: Value, right: Value) -> Value:
    """Returns an integer quotient rounded down, which is 0 for a divisor of 0."""
    divisor = _safe_divisor(right)
    quotient = emit("arith.divsi", [left, divisor], left.type)
    rounds_up = (quotient * divisor != left) & ((left < 0) ^ (right < 0))
    floored = select(right == -1, -left, select(rounds_up, quotient - 1, quotient))
    return select(right != 0, floored, 0)


def _right_shift(left: Value, count: Value) -> Value:
    """Returns an arithmetic shift. A count that is out of range leaves only the sign."""
    most = types.bits(left.type) - 1
    return emit(
        "arith.shrsi", [left, select((count >= 0) & (count < most), count, most)], left.type
    )


def _safe_divisor(divisor: Value) -> Value:
    return select((divisor != 0) & (divisor != -1), divisor, 1)


def _named(name: str) -> Callable[..., Value]:
    return lambda *operands: emit(name, operands, operands[0].type)


_SPELLED_AS_IN_PYTHON = ("add", "eq", "ne", "lt", "le", "gt", "ge", "xor")
_MATH = "exp exp2 expm1 log log2 log10 log1p tanh sqrt rsqrt ceil floor trunc roundeven copysign"

OPERATIONS: dict[str, Callable[..., Value]] = {
    **{name: getattr(operator, name) for name in _SPELLED_AS_IN_PYTHON},
    **{name: _named(f"math.{name}") for name in _MATH.split()},
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "and": operator.and_,
    "or": operator.or_,
    "not": operator.invert,
    "floor_divide": _floor_divide,
    "remainder": _remainder,
    "right_shift": _right_shift,
    "fma": fma,
    "where": select,
    "minimum": minimum,
    "maximum": maximum,
    "power": _named("math.powf"),
    "abs": lambda x: emit("math.absf", [x], x.type) if types.is_float(x.type) else maximum(x, -x),
}


def memory_type(element: str) -> str:
    """Returns the type in which memory holds an element. A boolean takes a byte."""
    return "i8" if element == "i1" else element


def build_compute(
    computation: Computation, storage: Mapping[str, Value], operands: Mapping[str, Value]
) -> Compute:
    """Builds the operation over `storage` and the computation's own `operands`, both by name."""
    monoid = computation.monoid
    op = Compute.build(
        storage=storage.values(),
        outputs=[operands[output.name] for output in computation.outputs],
        identity=_Region(operands, {}).values(monoid.identity if monoid else ()),
        kind=computation.kind.value,
        heads=computation.has_heads or None,
        arrays=list(storage),
    )
    results = [output.value for output in computation.outputs]
    is_map = op.kind == "map"
    with op.term.define() as arguments:
        leaves = [ROW, COLUMN, ENTRY, HEAD, FEATURE]
        leaves += [Expression("value", str(value.type)) for value in arguments[len(leaves) :]]
        region = _Region(operands, dict(zip(leaves, arguments, strict=True)))
        Yield.build(values=region.stored(results) if is_map else region.values(computation.terms))
    if monoid:
        with op.combine.define() as arguments:
            Yield.build(values=_Region(operands, _totals(arguments)).values(monoid.combine))
    stores_totals = monoid and results == list(_totals(map(Value, op.term.yielded)))
    if not (is_map or stores_totals):
        with op.epilogue.define() as (row, head, feature, *totals):
            known = {ROW: row, HEAD: head, FEATURE: feature, **_totals(totals)}
            Yield.build(values=_Region(operands, known).stored(results))
    return op


def _totals(values: Iterable[Value]) -> dict[Expression, Value]:
    return {Expression("total", str(v.type), detail=at): v for at, v in enumerate(values)}


class _Region:
    """The expressions that have been built in one block, or in those around it."""

    def __init__(self, operands: Mapping[str, Value], known: Mapping[Expression, Value]) -> None:
        self._operands, self._known = operands, ChainMap({}, dict(known))

    def stored(self, roots: Sequence[Expression]) -> list[Value]:
        pairs = zip(roots, self.values(roots), strict=True)
        return [
            value.to(types.named(memory_type(root.type)), signed=False) for root, value in pairs
        ]

    def values(
        self, roots: Sequence[Expression], waiting: frozenset[object] = frozenset()
    ) -> list[Value]:
        """Builds `roots`, but for the nodes that depend on the axes in `waiting`."""
        pending = [(root, waiting, False) for root in reversed(roots)]
        seen: set[tuple[Expression, frozenset[object]]] = set()
        while pending:
            node, unbound, has_operands = pending.pop()
            if node in self._known:
                continue
            if has_operands:
                if unbound.isdisjoint(node.free_axes):
                    self._known[node] = self._emit(node)
            elif (node, unbound) not in seen:
                seen.add((node, unbound))
                # What a contraction's body does not need the axis for is built ahead of it.
                inside = unbound | {node.detail} if node.operator == "contract" else unbound
                pending.append((node, unbound, True))
                pending += [(operand, inside, False) for operand in reversed(node.operands)]
        return [self._known[root] for root in roots]

    def _emit(self, node: Expression) -> Value:
        type = types.named(node.type)
        if node.operator == "contract":
            contraction = Contract.build(initial=constant(0, type))
            with contraction.body.define() as (index,):
                inner = _Region(self._operands, {**self._known, axis(int(node.detail or 0)): index})
                Yield.build(values=inner.values(node.operands))
            return contraction.total
        operands = [self._known[operand] for operand in node.operands]
        match node.operator, node.detail:
            case "constant", int(number) | float(number):
                return constant(number, type)
            case "scalar", str(name):
                return _cast(self._operands[name], type)
            case "load", str(name):
                return _cast(Array(self._operands[name].handle)[tuple(operands)], type)
            case "cast", _:
                return _cast(operands[0], type)
            case name, _ if name in OPERATIONS:
                return OPERATIONS[name](*operands)
        raise CompileError(f"a computation cannot have '{node.operator}' there")


def _cast(value: Value, type: ir.Type) -> Value:
    boolean = types.integer(1)
    if type == boolean and value.type != boolean:
        return value != 0
    if types.is_index(value.type) and types.is_float(type):
        value = value.to(types.integer(64))
    return value.to(type, signed=value.type != boolean)
