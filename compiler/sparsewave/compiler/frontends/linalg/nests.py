"""A linalg operation on sparse matrices as a loop nest, whichever operation spells it."""

from collections.abc import Collection

from sparsewave.compiler.frontends.linalg import operands
from sparsewave.compiler.frontends.linalg.bodies import (
    Zero,
    interpret,
    is_skipped,
    is_zero,
    scalar,
)
from sparsewave.compiler.frontends.linalg.expressions import (
    Accumulator,
    BodyValue,
    Invariant,
    Loop,
    StoredEntry,
)
from sparsewave.compiler.frontends.linalg.formats import format_of, is_sparse
from sparsewave.compiler.frontends.linalg.monoids import as_reduction
from sparsewave.compiler.frontends.linalg.support import Unsupported
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.launch import KERNEL_NAME
from sparsewave.compiler.ir.builder.values import Value, constant, emit
from sparsewave.compiler.ir.operations import producer
from sparsewave.compiler.transforms.rewriting import ancestors


class LoopNest:
    """At each point of `loops`, the output's element at `parallel` becomes `update(...)`.

    Making one changes no IR. It raises `Unsupported` for what kernels cannot run.
    """

    def __init__(self, op: ir.Operation) -> None:
        if any(each.name.startswith(("gpu.", "linalg.", "sparsewave.")) for each in ancestors(op)):
            raise Unsupported("it is not in host code, and so cannot launch a kernel")
        maps = operands.indexing_maps(op)
        self.op = op
        self.loops: list[BodyValue] = [Loop(types.index()) for _ in range(maps[0].n_dims)]
        indices = (operands.subscripts(map, self.loops) for map in maps)
        self.operands = list(zip(op.operands, indices, strict=True))
        *inputs, (self.output, self.parallel) = self.operands
        if len(set(self.parallel).intersection(self.loops)) != len(self.parallel):
            raise Unsupported("its output is not indexed by distinct loops")
        self.reductions = [loop for loop in self.loops if loop not in self.parallel]

        self.matrices: list[StoredEntry] = []
        self.inputs = [self._read(*operand) for operand in inputs]
        self.accumulator = Accumulator(self.output.type.element_type)
        self.reads_output = reads_output(op)
        self.initial = self._initial()
        """An output element's value ahead of the loops."""
        if not self.matrices:
            raise Unsupported("it reads no sparse matrix")
        if self.reductions and not self.reads_output:
            raise Unsupported("its reduction does not read the output")

    @property
    def kernel_name(self) -> str | None:
        attributes = self.op.attributes
        name = attributes[KERNEL_NAME] if KERNEL_NAME in attributes else None  # noqa: SIM401
        return str(name.value) if isinstance(name, ir.StringAttr) else None

    def update(self, stored: Collection[StoredEntry], old: BodyValue | None = None) -> BodyValue:
        """Returns the output's new element where only those matrices store an entry.

        It is in terms of `old`, by default the accumulator.
        """
        old = old or self.accumulator
        arguments = [
            Zero(each.type) if isinstance(each, StoredEntry) and each not in stored else each
            for each in (*self.inputs, old)
        ]
        new = interpret(self.op, arguments, self.loops)
        return arguments[-1] if is_skipped(new) and self.reads_output else new

    def skips_absent_entries(self) -> bool:
        """Returns whether the output stays as it is wherever no matrix stores an entry."""
        update = self.update(())
        reduction = as_reduction(update, self.accumulator)
        if reduction is None:
            return update is self.accumulator
        return reduction.monoid.is_identity(reduction.term)

    def extent(self, loop: BodyValue) -> Value:
        """Builds the number of a loop's iterations."""
        axes = [(value, at.index(loop)) for value, at in self.operands if loop in at]
        for tensor, axis in axes:
            if not tensor.type.is_dynamic_dim(axis):
                return constant(tensor.type.shape[axis])
        tensor, axis = axes[0]
        return emit("tensor.dim", [Value(tensor), constant(axis)], types.index())

    def _read(self, value: ir.Value, indices: tuple[BodyValue, ...]) -> BodyValue:
        if not is_sparse(value):
            return operands.dense_operand(value, indices)
        if (format := format_of(value)) is None:
            raise Unsupported("a sparse operand is not a matrix in CSR, CSC, DCSR, COO or BSR")
        if len(set(indices).intersection(self.loops)) != 2:
            raise Unsupported("a sparse matrix is not indexed by two distinct loops")
        row, column = indices[::-1] if format.is_transposed else indices
        for known in self.matrices:
            if known.tensor == value and (known.row, known.column) == (row, column):
                return known
        entry = StoredEntry(
            value.type.element_type, tensor=value, format=format, row=row, column=column
        )
        self.matrices.append(entry)
        return entry

    def _initial(self) -> BodyValue:
        nothing = Zero(self.accumulator.type, is_absent=False)
        if not self.reads_output:
            return nothing
        if operands.is_empty(self.output):
            return _declared_identity(self.op) or nothing
        uniform = operands.uniform_element(self.output)
        if is_sparse(self.output) and uniform is not None and is_zero(uniform):
            return nothing
        return self._read(self.output, self.parallel)


def reads_output(op: ir.Operation) -> bool:
    arguments = list(op.regions[0].blocks[0].arguments)
    return len(arguments) == len(op.operands) and any(True for _ in arguments[-1].uses)


def _declared_identity(op: ir.Operation) -> BodyValue | None:
    """Returns the identity of the `sparse_tensor.reduce` that updates the output, if one does."""
    *_, output = op.regions[0].blocks[0].arguments
    for user in (use.owner.operation for use in output.uses):
        if user.name == "sparse_tensor.reduce":
            identity = scalar(user.operands[2])
            source = producer(user.operands[2])
            home = user.operands[2].owner.owner.operation if source is None else source.parent
            if isinstance(identity, Invariant) and home == op:
                raise Unsupported("the identity of its reduction is computed in its body")
            return identity
    return None
