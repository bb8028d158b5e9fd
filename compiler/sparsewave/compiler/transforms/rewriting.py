"""The walks that the passes over the dialect share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeVar

from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.operations import before, find, replace

Rewritten = TypeVar("Rewritten", bound=Operation)


def rewrite(
    root: ir.Operation,
    kinds: Iterable[type[Rewritten]],
    build: Callable[[Rewritten], Sequence[Value] | None],
) -> None:
    """Replaces each operation of those kinds, innermost first, with what `build` makes of it.

    `build` returns the values that stand for the operation's results, if it has any.
    """
    by_name = {kind.name: kind for kind in kinds}
    for handle in find(root, *by_name):
        with before(handle):
            results = build(by_name[handle.name](handle)) or []
        replace(handle, [result.handle for result in results])


def ancestors(op: ir.Operation) -> Iterator[ir.Operation]:
    """Yields the operations around `op`, innermost first."""
    while (op := op.parent) is not None:
        yield op
