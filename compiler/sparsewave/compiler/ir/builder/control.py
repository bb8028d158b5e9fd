"""Structured control flow, without insertion points and yields."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.values import Operand, Value
from sparsewave.compiler.ir.operations import create

Carry = TypeVar("Carry")
"""A value, or lists and tuples (named ones too) of them, nested to any depth."""


@contextmanager
def when(condition: Value) -> Iterator[None]:
    """`with when(row < rows):` runs its body where the condition holds."""
    op = create("scf.if", [condition.handle], regions=2)
    with ir.InsertionPoint(op.regions[0].blocks.append()):
        yield
        create("scf.yield")


def choose(condition: Value, then: Callable[[], Carry], otherwise: Carry) -> Carry:
    """What `then` computes where the condition holds, and `otherwise` elsewhere."""
    op = create("scf.if", [condition.handle], _types(otherwise), regions=2)
    branches: list[Callable[[], Carry]] = [then, lambda: otherwise]
    for region, branch in zip(op.regions, branches, strict=True):
        with ir.InsertionPoint(region.blocks.append()):
            create("scf.yield", _flatten(branch()))
    return _unflatten(otherwise, op.results)


@contextmanager
def loop(begin: Operand, end: Value, step: Operand = 1) -> Iterator[Value]:
    """`with loop(begin, end) as position:` carries nothing from one trip to the next."""
    _, body = _for(begin, end, step, ())
    with ir.InsertionPoint(body):
        yield Value(body.arguments[0])
        create("scf.yield")


def fold(
    begin: Operand, end: Value, step: Operand = 1, *, initial: Carry
) -> Callable[[Callable[[Value, Carry], Carry]], Carry]:
    """A loop that carries values. The decorated function's name becomes the last of them.

    @fold(begin, end, initial=zero)
    def total(position: Value, so_far: Value) -> Value:
        return so_far + values[position]
    """

    def build(trip: Callable[[Value, Carry], Carry]) -> Carry:
        op, body = _for(begin, end, step, initial)
        counter, *carried = body.arguments
        with ir.InsertionPoint(body):
            create("scf.yield", _flatten(trip(Value(counter), _unflatten(initial, carried))))
        return _unflatten(initial, op.results)

    return build


def repeat_while(
    condition: Callable[[Carry], Value], *, initial: Carry
) -> Callable[[Callable[[Carry], Carry]], Carry]:
    """Like `fold`, for as long as `condition` holds of the carried values."""

    def build(trip: Callable[[Carry], Carry]) -> Carry:
        op = create("scf.while", _flatten(initial), _types(initial), regions=2)
        test, body = (region.blocks.append(*_types(initial)) for region in op.regions)
        with ir.InsertionPoint(test):
            holds = condition(_unflatten(initial, test.arguments))
            create("scf.condition", [holds.handle, *test.arguments])
        with ir.InsertionPoint(body):
            create("scf.yield", _flatten(trip(_unflatten(initial, body.arguments))))
        return _unflatten(initial, op.results)

    return build


def _for(begin: Operand, end: Value, step: Operand, initial: Any) -> tuple[ir.Operation, ir.Block]:
    bounds = (end.like(begin), end, end.like(step))
    op = create("scf.for", _flatten((bounds, initial)), _types(initial), regions=1)
    return op, op.regions[0].blocks.append(end.type, *_types(initial))


def _flatten(carry: Any) -> list[ir.Value]:
    if isinstance(carry, Value):
        return [carry.handle]
    return [handle for part in carry for handle in _flatten(part)]


def _types(carry: Any) -> list[ir.Type]:
    return [handle.type for handle in _flatten(carry)]


def _unflatten(model: Carry, handles: Sequence[ir.Value]) -> Carry:
    remaining = iter(handles)

    def rebuild(part: Any) -> Any:
        if isinstance(part, Value):
            return Value(next(remaining))
        rebuilt = [rebuild(inner) for inner in part]
        return getattr(part, "_make", type(part))(rebuilt)

    carry: Carry = rebuild(model)
    return carry
