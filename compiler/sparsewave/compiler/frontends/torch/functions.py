"""The functions over memrefs that take the place of Torch's."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sparsewave.compiler.frontends.torch.graph import CsrTensor, TorchGraph
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.functions import function
from sparsewave.compiler.ir.operations import before
from sparsewave.compiler.transforms.launches import symbol_of


def dense(matrix: CsrTensor) -> ir.Type:
    return ir.MemRefType.get([matrix.rows, matrix.columns], matrix.element)


def per_row(matrix: CsrTensor) -> ir.Type:
    return ir.MemRefType.get([matrix.rows], matrix.element)


def per_nonzero(element: ir.Type) -> ir.Type:
    return ir.MemRefType.get([ir.ShapedType.get_dynamic_size()], element)


def csr(matrix: CsrTensor) -> list[ir.Type]:
    """Returns the types of offsets, columns and values. Indices are i32, whatever the encoding."""
    index = types.integer(32)
    offsets = ir.MemRefType.get([matrix.rows + 1], index)
    return [offsets, per_nonzero(index), per_nonzero(matrix.element)]


@contextmanager
def replacement(graph: TorchGraph, parameters: Sequence[ir.Type]) -> Iterator[list[Array]]:
    """Builds the function that replaces a graph's, once the match has seen all of it."""
    graph.check_all_visited()
    old = graph.function
    with before(old), function(symbol_of(old), parameters) as (new, arguments):
        yield arguments
    if "sym_visibility" in old.attributes:
        new.attributes["sym_visibility"] = old.attributes["sym_visibility"]
    old.erase()
