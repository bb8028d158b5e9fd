"""A sparse result whose pattern kernels compute, in CSR's three arrays."""

from contextlib import ExitStack

from sparsewave.compiler.codegen.primitives.offsets import Offsets
from sparsewave.compiler.frontends.linalg.dense_operands import OutputBuffer, new_tensor, scratch
from sparsewave.compiler.frontends.linalg.formats import Format, LevelLayout
from sparsewave.compiler.frontends.linalg.nests import LoopNest
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, for_loop
from sparsewave.compiler.ir.builder.values import Value, emit
from sparsewave.compiler.ir.operations import create


class Assembly:
    """Gives kernels the offsets, the columns and the values, and then makes a tensor of them.

    They become the tensor's own arrays where they can. Otherwise the host inserts each entry.
    """

    def __init__(
        self, nest: LoopNest, format: Format, temporaries: ExitStack, *, has_gaps: bool = False
    ) -> None:
        """With `has_gaps`, `result` is told which of the entries to keep."""
        self._nest, self._format, self._temporaries = nest, format, temporaries
        self._type = nest.op.result.type
        # MLIR assembles only static shapes.
        is_whole = format.layout is LevelLayout.CSR and self._type.has_static_shape
        self._is_in_place = is_whole and not has_gaps
        self._buffers: list[OutputBuffer] = []
        self._arrays: list[Array] = []

    def array(self, size: Value, element: ir.Type) -> Array:
        """Returns the next of the three arrays."""
        if self._is_in_place:
            tensor = new_tensor([size], element)
            self._buffers.append(OutputBuffer(tensor, tensor.type))
            return self._buffers[-1].array
        self._arrays.append(self._temporaries.enter_context(scratch([size], element)))
        return self._arrays[-1]

    def result(self, are_kept: Array | None = None) -> ir.Value:
        return self._assembled() if self._is_in_place else self._inserted(are_kept)

    def _assembled(self) -> ir.Value:
        type, buffers = self._type, self._buffers
        index = buffers[0].array.element
        outer, inner = "ji" if self._format.is_transposed else "ij"
        width = 0 if types.is_index(index) else types.bits(index)
        encoding = ir.Attribute.parse(
            f"#sparse_tensor.encoding<{{map = (i, j) -> ({outer} : dense, {inner} : compressed), "
            f"posWidth = {width}, crdWidth = {width}}}>"
        )
        csr = ir.RankedTensorType.get(type.shape, type.element_type, encoding)
        result = create("sparse_tensor.assemble", [each.result() for each in buffers], [csr]).result
        return result if csr == type else create("sparse_tensor.convert", [result], [type]).result

    def _inserted(self, are_kept: Array | None) -> ir.Value:
        """Returns a tensor into which the host inserts the entries of a CSR matrix."""
        offsets, columns, values = self._arrays
        type, order = self._type, -1 if self._format.is_transposed else 1
        dynamic = [
            loop for axis, loop in enumerate(self._nest.parallel) if type.is_dynamic_dim(axis)
        ]
        empty = emit("tensor.empty", list(map(self._nest.extent, dynamic)), type)

        @for_loop(0, Offsets(offsets).rows(), initial=empty)
        def whole(row: Value, above: Value) -> Value:
            @for_loop(*Offsets(offsets).positions(row), initial=above)
            def with_row(position: Value, so_far: Value) -> Value:
                place = (row, columns[position].to_index())[::order]
                operands = [values[position], so_far, *place]
                is_kept = are_kept[position] != 0 if are_kept else None
                return cond(is_kept, lambda: emit("tensor.insert", operands, type), so_far)

            return with_row

        return emit("sparse_tensor.load", [whole], type, hasInserts=ir.UnitAttr.get()).handle
