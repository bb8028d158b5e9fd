"""Creating, finding and replacing operations, in the way that both toolchains support."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sparsewave.compiler.ir.bindings import ir


def create(
    name: str,
    operands: Sequence[ir.Value] = (),
    results: Sequence[ir.Type] = (),
    regions: int = 0,
    **attributes: ir.Attribute,
) -> ir.Operation:
    """A new operation at the current insertion point and location."""
    return ir.Operation.create(
        name, list(results), list(operands), attributes, regions=regions
    ).operation


def integer_attribute(value: int, bits: int = 64) -> ir.Attribute:
    return ir.IntegerAttr.get(ir.IntegerType.get_signless(bits), value)


def find(root: ir.Operation, *names: str) -> list[ir.Operation]:
    """The operations of those names in and under `root`, innermost first."""
    found = []

    def visit(op: ir.Operation) -> ir.WalkResult:
        if op.name in names:
            found.append(op)
        return ir.WalkResult.ADVANCE

    root.operation.walk(visit)
    return found


@contextmanager
def before(op: ir.Operation) -> Iterator[None]:
    """Builds just ahead of `op`, with its location."""
    with ir.InsertionPoint(op), op.location:
        yield


def replace(op: ir.Operation, values: Sequence[ir.Value] = ()) -> None:
    """Erases `op`, and gives its users `values` instead."""
    for result, value in zip(op.results, values, strict=True):
        result.replace_all_uses_with(value)
    op.erase()
