"""Structured control flow, without insertion points and yields."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeVar

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.values import Operand, Value, select
from sparsewave.compiler.ir.operations import create

Carry = TypeVar("Carry")
"""A value, None, or lists, tuples (named ones too) and dicts of them, nested to any depth."""

Combine = Callable[[Carry, Carry], Carry]

Condition = Value | None
"""None stands for a condition that is known to hold, and builds no branch."""


def both(left: Condition, right: Condition) -> Condition:
    return right if left is None else left if right is None else left & right


@contextmanager
def when(condition: Condition) -> Iterator[None]:
    """`with when(row < rows):` runs its body where the condition holds."""
    if condition is None:
        yield
        return
    op = create("scf.if", [condition.handle], regions=2)
    with ir.InsertionPoint(op.regions[0].blocks.append()):
        yield
        create("scf.yield")


def cond(condition: Condition, then: Callable[[], Carry], otherwise: Carry) -> Carry:
    """Returns what `then` computes where the condition holds, and `otherwise` elsewhere."""
    if condition is None:
        return then()
    op = create("scf.if", [condition.handle], _types(otherwise), regions=2)
    branches: list[Callable[[], Carry]] = [then, lambda: otherwise]
    for region, branch in zip(op.regions, branches, strict=True):
        with ir.InsertionPoint(region.blocks.append()):
            _yield(branch(), like=otherwise)
    return _wrapped(otherwise, op.results)


@contextmanager
def loop(begin: Operand, end: Value, step: Operand = 1) -> Iterator[Value]:
    """`with loop(begin, end) as position:` carries nothing from one iteration to the next."""
    _, body = _for(begin, end, step, ())
    with ir.InsertionPoint(body):
        yield Value(body.arguments[0])
        create("scf.yield")


def for_loop(
    begin: Operand, end: Value, step: Operand = 1, *, initial: Carry
) -> Callable[[Callable[[Value, Carry], Carry]], Carry]:
    """Builds a loop that carries values. The decorated function's name becomes the last of them.

    @for_loop(begin, end, initial=zero)
    def total(position: Value, so_far: Value) -> Value:
        return so_far + values[position]
    """

    def build(iteration: Callable[[Value, Carry], Carry]) -> Carry:
        op, body = _for(begin, end, step, initial)
        counter, *carried = body.arguments
        with ir.InsertionPoint(body):
            _yield(iteration(Value(counter), _wrapped(initial, carried)), like=initial)
        return _wrapped(initial, op.results)

    return build


def while_loop(
    condition: Callable[[Carry], Value], *, initial: Carry
) -> Callable[[Callable[[Carry], Carry]], Carry]:
    """Builds a loop like `for_loop`'s, which runs while `condition` holds of the carried values."""

    def build(iteration: Callable[[Carry], Carry]) -> Carry:
        op = create("scf.while", _handles(initial), _types(initial), regions=2)
        test, body = (region.blocks.append(*_types(initial)) for region in op.regions)
        with ir.InsertionPoint(test):
            holds = condition(_wrapped(initial, test.arguments))
            create("scf.condition", [holds.handle, *test.arguments])
        with ir.InsertionPoint(body):
            _yield(iteration(_wrapped(initial, body.arguments)), like=initial)
        return _wrapped(initial, op.results)

    return build


def flatten(carry: Any) -> list[Value]:
    """Returns the values in a carry, depth first."""
    if isinstance(carry, Value):
        return [carry]
    return [value for part in _parts(carry) for value in flatten(part)]


def unflatten(model: Carry, values: Iterable[Value]) -> Carry:
    """Returns `values`, nested as those of `model` are."""
    remaining = iter(values)

    def rebuild(part: Any) -> Any:
        if isinstance(part, Value):
            return next(remaining)
        if isinstance(part, dict):
            return {key: rebuild(inner) for key, inner in part.items()}
        rebuilt = [rebuild(inner) for inner in _parts(part)]
        return part and getattr(part, "_make", type(part))(rebuilt)

    carry: Carry = rebuild(model)
    return carry


def map_values(function: Callable[..., Value], first: Carry, *others: Carry) -> Carry:
    """Applies `function` to the corresponding values of carries that are nested alike."""
    columns = zip(flatten(first), *map(flatten, others), strict=True)
    return unflatten(first, [function(*column) for column in columns])


def select_all(condition: Value, if_true: Carry, if_false: Carry) -> Carry:
    """Applies `select` to each pair of values in two carries."""
    return map_values(partial(select, condition), if_true, if_false)


def _for(begin: Operand, end: Value, step: Operand, initial: Any) -> tuple[ir.Operation, ir.Block]:
    bounds = (end.like(begin), end, end.like(step))
    op = create("scf.for", _handles((bounds, initial)), _types(initial), regions=1)
    return op, op.regions[0].blocks.append(end.type, *_types(initial))


def _yield(carry: Any, like: Any) -> None:
    """Ends a body, after checking that `carry` has the types and the nesting of `like`."""
    handles = _handles(carry)
    if (found := _structure(carry)) != (expected := _structure(like)):
        raise TypeError(f"the body must return {expected}, but returns {found}")
    create("scf.yield", handles)


def _structure(carry: Any) -> Any:
    return carry.type if isinstance(carry, Value) else list(map(_structure, _parts(carry)))


def _parts(carry: Any) -> Iterable[Any]:
    if not isinstance(carry, list | tuple | dict | None):
        raise TypeError(f"only values, lists, tuples and dicts can be carried, not {carry!r}")
    return carry.values() if isinstance(carry, dict) else carry or ()


def _handles(carry: Any) -> list[ir.Value]:
    return [value.handle for value in flatten(carry)]


def _types(carry: Any) -> list[ir.Type]:
    return [value.type for value in flatten(carry)]


def _wrapped(model: Carry, handles: Iterable[ir.Value]) -> Carry:
    return unflatten(model, map(Value, handles))
