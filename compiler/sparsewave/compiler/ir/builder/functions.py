"""Host functions over memrefs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.operations import create


@contextmanager
def function(name: str, memrefs: Sequence[ir.Type]) -> Iterator[tuple[ir.Operation, list[Array]]]:
    """Builds a function with no results: `with function(...) as (op, arguments):` is its body."""
    type = ir.TypeAttr.get(ir.FunctionType.get(list(memrefs), []))
    op = create("func.func", regions=1, sym_name=ir.StringAttr.get(name), function_type=type)
    body = op.regions[0].blocks.append(*memrefs)
    with ir.InsertionPoint(body):
        yield op, [Array(argument) for argument in body.arguments]
        create("func.return")
