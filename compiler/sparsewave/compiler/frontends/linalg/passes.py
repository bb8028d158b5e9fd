"""The pass that converts linalg on sparse matrices to the dialect, and reports what it cannot."""

from contextlib import suppress
from dataclasses import dataclass
from typing import ClassVar, Literal

from sparsewave.compiler.frontends.linalg.conversion import Conversion
from sparsewave.compiler.frontends.linalg.dense_results import (
    AtomicReduction,
    Entrywise,
    RowReduction,
)
from sparsewave.compiler.frontends.linalg.formats import is_sparse
from sparsewave.compiler.frontends.linalg.host_reductions import (
    keep_dense_output,
    loses_sparse_output,
)
from sparsewave.compiler.frontends.linalg.merges import Merge
from sparsewave.compiler.frontends.linalg.monoids import as_reduction
from sparsewave.compiler.frontends.linalg.nests import LoopNest
from sparsewave.compiler.frontends.linalg.sparse_products import SparseProduct
from sparsewave.compiler.frontends.linalg.sparse_results import SamePattern
from sparsewave.compiler.frontends.linalg.support import Unsupported
from sparsewave.compiler.frontends.linalg.sweep import Sweep
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.context import warn
from sparsewave.compiler.ir.diagnostics import CompileError, Diagnostic, op_error
from sparsewave.compiler.ir.operations import walk
from sparsewave.compiler.ir.passes import Pass

HostFallback = Literal["warn", "error"]

_OTHER_COMPUTATIONS = [
    "sparse_tensor.concatenate",
    "sparse_tensor.foreach",
    "tensor.collapse_shape",
    "tensor.concat",
    "tensor.expand_shape",
    "tensor.pad",
    "tensor.reshape",
]
"""What visits a sparse tensor's entries outside linalg. The rest builds, converts or queries."""


@dataclass(frozen=True, kw_only=True)
class ConvertLinalg(Pass):
    """Turns each linalg operation on a sparse matrix into a compute, or says why it cannot."""

    name: ClassVar[str] = "convert-linalg-to-sparsewave"
    nests: ClassVar[bool] = True

    host_fallback: HostFallback = "warn"
    """Whether a sparse operation that stays on the host is a warning or an error."""

    def run(self, module: ir.Operation) -> None:
        for op in sparse_operations(module):
            with suppress(Unsupported):
                conversion_of(op).apply()
        # Only now is it known which fills the conversions have absorbed.
        errors: list[Diagnostic] = []
        for op in sparse_operations(module):
            try:
                conversion_of(op).apply()
            except Unsupported as reason:
                errors += self._fall_back(op, str(reason))
        if errors:
            raise CompileError(errors[0].message, errors[0].position, others=errors[1:])

    def _fall_back(self, op: ir.Operation, reason: str) -> tuple[Diagnostic, ...]:
        """Leaves `op` to the host with a warning, or returns the error that forbids it."""
        if self.host_fallback == "error":
            obstacle = "host-fallback=error keeps it off the host"
        elif loses_sparse_output(op):
            obstacle = "on the host MLIR's sparsifier would lose the output's values"
        else:
            warn(f"'{op.name}' op runs on the host, because {reason}", op.location)
            keep_dense_output(op)
            return ()
        return op_error(op, f"cannot become a kernel, because {reason}; {obstacle}").diagnostics


def sparse_operations(module: ir.Operation) -> list[ir.Operation]:
    """Returns the operations that compute with a sparse tensor."""
    ops = walk(module, lambda name: name.startswith("linalg.") or name in _OTHER_COMPUTATIONS)
    return [op for op in ops if any(map(is_sparse, (*op.operands, *op.results)))]


def conversion_of(op: ir.Operation) -> Conversion:
    """Returns the conversion that does the least work for `op`, or raises `Unsupported`."""
    nest = LoopNest(op)
    entry, *others = nest.matrices
    if is_sparse(nest.output) and others and nest.reductions:
        return SparseProduct(nest)
    if is_sparse(nest.output):
        return Merge(nest) if others else SamePattern(nest)
    if len(others) > 1 or (others and nest.reductions):
        raise Unsupported("it has several sparse operands, and is not elementwise over two")
    if others:
        return Sweep(nest)
    if entry.row in nest.parallel and entry.column in nest.parallel:
        return Entrywise(nest)
    reduction = as_reduction(nest.update([entry]), nest.accumulator)
    if reduction and RowReduction.takes(nest, reduction):
        return RowReduction(nest, reduction)
    if reduction and nest.skips_absent_entries():
        return AtomicReduction(nest, reduction)
    return Sweep(nest)
