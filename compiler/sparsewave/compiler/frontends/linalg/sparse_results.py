"""The kernel for a sparse output that has the pattern of the sparse input."""

from dataclasses import replace

from sparsewave.compiler.dialect.regions import Yield
from sparsewave.compiler.frontends.linalg.bodies import Zero, is_skipped, is_zero
from sparsewave.compiler.frontends.linalg.conversion import Conversion
from sparsewave.compiler.frontends.linalg.expressions import StoredEntry
from sparsewave.compiler.frontends.linalg.formats import Format, LevelLayout, by_levels, format_of
from sparsewave.compiler.frontends.linalg.kernels import KernelBuilder
from sparsewave.compiler.frontends.linalg.loops import initial_operand
from sparsewave.compiler.frontends.linalg.nests import LoopNest
from sparsewave.compiler.frontends.linalg.operands import before_filling
from sparsewave.compiler.frontends.linalg.ownership import has_only_readers, is_expendable
from sparsewave.compiler.frontends.linalg.storage import MatrixArrays
from sparsewave.compiler.frontends.linalg.support import Unsupported
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.operations import create, producer
from sparsewave.compiler.transforms.calls import Calls


class SamePattern(Conversion):
    """A map gives each stored entry a new value, in place if nobody needs the old one."""

    def __init__(self, nest: LoopNest) -> None:
        super().__init__(nest)
        [entry] = nest.matrices
        self._format = output_format(nest, entry)
        if self._format._replace(is_transposed=entry.format.is_transposed) != entry.format:
            raise Unsupported("its sparse output has another format than its sparse input")
        if producer(nest.output) is None and nest.output.owner.owner.operation.name == "scf.while":
            raise Unsupported("it updates a matrix that 'scf.while' carries")
        is_update = nest.initial is entry
        old = entry if is_update else Zero(nest.accumulator.type, is_absent=False)
        if not is_zero(nest.update((), old)):
            raise Unsupported(
                "its body may not be zero where the matrix has no entry, so its sparse output "
                "would be full; 'sparse_tensor.unary' computes only the stored entries"
            )
        self._update = nest.update([entry])
        if is_skipped(self._update) or (self._update is nest.accumulator and not is_update):
            raise Unsupported("its sparse output leaves out the matrix's stored entries")

    def build(self) -> ir.Value:
        nest, [entry] = self.nest, self.nest.matrices
        result = self.writable_copy()
        builder = KernelBuilder(nest, [self._update])
        is_in_place = result == entry.tensor
        values = (builder.matrix if is_in_place else MatrixArrays(result, self._format)).values
        # No traversal of a map reads COO, but a scatter to the entry's own number is the same.
        is_map = entry.format.layout is not LevelLayout.COO
        with builder.each_entry("map" if is_map else "scatter", values) as (point, number):
            new = builder.fold(self._update, point, builder.evaluate(nest.initial, point))
            Yield.build(values=[new] if is_map else [number, new])
        return create("sparse_tensor.load", [result], [result.type]).result

    def writable_copy(self) -> ir.Value:
        """Returns a tensor to overwrite, with the output's encoding and the matrix's pattern."""
        op, output, matrix = self.nest.op, self.nest.output, self.nest.matrices[0].tensor
        if before_filling(output) == matrix and output.type == matrix.type:
            users = [op for operand in op.operands if operand == matrix]
            users += [] if output == matrix else [producer(output)]
            is_shared = output != matrix and len(list(output.uses)) > 1
            if not is_shared and is_expendable(matrix, users, Calls(op)):
                return matrix
            if (
                not is_shared
                and has_only_readers(matrix, users)
                and (first := initial_operand(matrix))
            ):
                self._own_from_the_start(*first)
                return matrix
        return _copy(self.nest.matrices[0], like=output.type, format=self._format)

    def _own_from_the_start(self, loop: ir.Operation, number: int) -> None:
        """Gives a loop that carries the matrix one that it may overwrite."""
        first = loop.operands[number]
        if not is_expendable(first, [loop], Calls(loop)):
            with ir.InsertionPoint(loop):
                entry = replace(self.nest.matrices[0], tensor=first)
                loop.operands[number] = _copy(entry, first.type, self._format)


def _copy(entry: StoredEntry, like: ir.Type, format: Format) -> ir.Value:
    """Returns a copy of a matrix's arrays, with the encoding and the element type of `like`."""

    def changed(name: str, tensor: ir.Value, type: ir.Type) -> ir.Value:
        return tensor if type == tensor.type else create(name, [tensor], [type]).result

    # MLIR copies a tensor rightly only where each level is a dimension.
    levels = changed("sparse_tensor.reinterpret_map", entry.tensor, by_levels(entry.tensor.type))
    sizes = ir.DenseI32ArrayAttr.get([0, 1, 0])  # No sizes, a tensor to copy, and no hint.
    copy = create("bufferization.alloc_tensor", [levels], [levels.type], operandSegmentSizes=sizes)
    order = 1 if format.is_transposed == entry.format.is_transposed else -1
    type = ir.RankedTensorType.get(
        entry.tensor.type.shape[::order], like.element_type, like.encoding
    )
    converted = changed("sparse_tensor.convert", copy.result, by_levels(type))
    return changed("sparse_tensor.reinterpret_map", converted, type)


def output_format(nest: LoopNest, entry: StoredEntry) -> Format:
    """Returns the format of the output, whose levels must run over the same loops as `entry`'s."""
    format = format_of(nest.output)
    if format is None:
        raise Unsupported("its sparse output is not a matrix in CSR, CSC, DCSR, COO or BSR")
    if nest.parallel[:: -1 if format.is_transposed else 1] != (entry.row, entry.column):
        raise Unsupported("its sparse output does not have the pattern of its sparse input")
    return format
