"""The sum and the elementwise product of two sparse matrices, as a sparse matrix."""

from contextlib import ExitStack

from sparsewave.compiler.codegen.primitives.offsets import Offsets
from sparsewave.compiler.dialect.rows import CsrElementwise
from sparsewave.compiler.frontends.linalg.bodies import is_zero
from sparsewave.compiler.frontends.linalg.conversion import Conversion
from sparsewave.compiler.frontends.linalg.dense_operands import OutputBuffer, new_tensor, scratch
from sparsewave.compiler.frontends.linalg.expressions import Apply
from sparsewave.compiler.frontends.linalg.formats import LevelLayout
from sparsewave.compiler.frontends.linalg.nests import LoopNest
from sparsewave.compiler.frontends.linalg.sparse_results import output_format
from sparsewave.compiler.frontends.linalg.storage import MatrixArrays, in_one_type
from sparsewave.compiler.frontends.linalg.support import Unsupported
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import for_loop
from sparsewave.compiler.ir.builder.values import Value, constant, emit, minimum
from sparsewave.compiler.ir.operations import create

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
        # MLIR assembles only static shapes.
        assembles = self._format.layout is LevelLayout.CSR and type.has_static_shape
        with ExitStack() as temporaries:
            keep = temporaries.enter_context
            offsets = [keep(each.offsets(rows, nest.kernel_name)) for each in (left, right)]
            # Narrower offsets might not count the entries of a sum.
            indices = keep(in_one_type([*offsets, left.columns, right.columns], at_least=32))
            index = indices[0].element
            shapes = (([rows + 1], index), ([capacity], index), ([capacity], type.element_type))
            tensors = [new_tensor(*shape) for shape in shapes if assembles]
            buffers = [OutputBuffer(tensor, tensor.type) for tensor in tensors]
            out = [each.array for each in buffers] or [keep(scratch(*shape)) for shape in shapes]
            CsrElementwise.build(
                left_offsets=indices[0],
                left_columns=indices[2],
                left_values=left.values,
                right_offsets=indices[1],
                right_columns=indices[3],
                right_values=right.values,
                out_offsets=out[0],
                out_columns=out[1],
                out_values=out[2],
                nnz=keep(scratch([constant(1)], index)),
                kind=self._kind,
                kernel_name=nest.kernel_name,
            )
            return self._assembled(buffers) if assembles else self._inserted(*out)

    def _assembled(self, buffers: list[OutputBuffer]) -> ir.Value:
        type, index = self.nest.op.result.type, buffers[0].array.element
        outer, inner = "ji" if self._format.is_transposed else "ij"
        width = 0 if types.is_index(index) else types.bits(index)
        encoding = ir.Attribute.parse(
            f"#sparse_tensor.encoding<{{map = (i, j) -> ({outer} : dense, {inner} : compressed), "
            f"posWidth = {width}, crdWidth = {width}}}>"
        )
        csr = ir.RankedTensorType.get(type.shape, type.element_type, encoding)
        result = create("sparse_tensor.assemble", [each.result() for each in buffers], [csr]).result
        return result if csr == type else create("sparse_tensor.convert", [result], [type]).result

    def _inserted(self, offsets: Array, columns: Array, values: Array) -> ir.Value:
        """Returns a tensor into which the host inserts the entries of a CSR matrix."""
        type, order = self.nest.op.result.type, -1 if self._format.is_transposed else 1
        dynamic = [
            loop for axis, loop in enumerate(self.nest.parallel) if type.is_dynamic_dim(axis)
        ]
        empty = emit("tensor.empty", list(map(self.nest.extent, dynamic)), type)

        @for_loop(0, Offsets(offsets).rows(), initial=empty)
        def whole(row: Value, above: Value) -> Value:
            @for_loop(*Offsets(offsets).positions(row), initial=above)
            def with_row(position: Value, so_far: Value) -> Value:
                place = (row, columns[position].to_index())[::order]
                return emit("tensor.insert", [values[position], so_far, *place], type)

            return with_row

        return emit("sparse_tensor.load", [whole], type, hasInserts=ir.UnitAttr.get()).handle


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
