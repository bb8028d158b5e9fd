"""The sum and the elementwise product of two sparse matrices, as a sparse matrix."""

from contextlib import ExitStack

from sparsewave.compiler.dialect.rows import CsrElementwise
from sparsewave.compiler.frontends.linalg.assembly import Assembly
from sparsewave.compiler.frontends.linalg.bodies import is_zero
from sparsewave.compiler.frontends.linalg.conversion import Conversion
from sparsewave.compiler.frontends.linalg.dense_operands import scratch
from sparsewave.compiler.frontends.linalg.expressions import Apply
from sparsewave.compiler.frontends.linalg.nests import LoopNest
from sparsewave.compiler.frontends.linalg.sparse_results import output_format
from sparsewave.compiler.frontends.linalg.storage import MatrixArrays, in_one_type
from sparsewave.compiler.frontends.linalg.support import Unsupported
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.values import Value, constant, minimum

_KINDS = {"addf": "add", "addi": "add", "mulf": "multiply", "muli": "multiply"}


class Merge(Conversion):
    """`csr_elementwise` merges the two matrices' rows."""

    def __init__(self, nest: LoopNest) -> None:
        super().__init__(nest)
        self._kind = _kind(nest)
        self._format, _ = (output_format(nest, entry) for entry in nest.matrices)
        formats = [self._format, *(entry.format for entry in nest.matrices)]
        if not all(format.is_sorted and format.blocks.area == 1 for format in formats):
            raise Unsupported("kernels merge only matrices that are ordered and have no blocks")

    def build(self) -> ir.Value:
        nest, type = self.nest, self.nest.op.result.type
        rows = nest.extent(nest.matrices[0].row)
        left, right = (MatrixArrays(each.tensor, each.format) for each in nest.matrices)
        room = Value.__add__ if self._kind == "add" else minimum
        capacity = room(left.values.size(), right.values.size())
        with ExitStack() as temporaries:
            keep = temporaries.enter_context
            offsets = [keep(each.offsets(rows, nest.kernel_name)) for each in (left, right)]
            # Narrower offsets might not count the entries of a sum.
            indices = keep(in_one_type([*offsets, left.columns, right.columns], at_least=32))
            index = indices[0].element
            assembly = Assembly(nest, self._format, temporaries)
            CsrElementwise.build(
                left_offsets=indices[0],
                left_columns=indices[2],
                left_values=left.values,
                right_offsets=indices[1],
                right_columns=indices[3],
                right_values=right.values,
                out_offsets=assembly.array(rows + 1, index),
                out_columns=assembly.array(capacity, index),
                out_values=assembly.array(capacity, type.element_type),
                nnz=keep(scratch([constant(1)], index)),
                kind=self._kind,
                kernel_name=nest.kernel_name,
            )
            return assembly.result()


def _kind(nest: LoopNest) -> str:
    """Returns the kind of `csr_elementwise` that does what the nest does for every overlap."""
    entries = nest.matrices
    both, neither, *alone = (
        nest.update(stored, nest.initial) for stored in (entries, (), entries[:1], entries[1:])
    )
    is_binary = len(entries) == 2 and not nest.reductions and is_zero(neither)
    if is_binary and isinstance(both, Apply) and set(both.operands) == set(entries):
        kind = _KINDS.get(both.name.removeprefix("arith."))
        if (kind == "add" and alone == entries) or (
            kind == "multiply" and all(map(is_zero, alone))
        ):
            return kind
    raise Unsupported(
        "it has several sparse operands, and is not the sum or the elementwise product of two"
    )
