"""Finds an operation's lowering. Any module in this package can register one.

@lower.register
def _gather(op: Gather, options: LoweringOptions) -> None:
    with options.grid(op, options.block_size).threads(op.indices.size()) as at:
        op.destination[at] = op.source[op.indices[at]]
"""

from functools import singledispatch

from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.dialect.operation import Operation


@singledispatch
def lower(op: Operation, options: LoweringOptions) -> None:
    """Builds the launches that do the work of `op` at the insertion point, and leaves `op` be."""
    raise op.error("has no lowering to a GPU kernel")


def has_lowering(declaration: type[Operation]) -> bool:
    return lower.dispatch(declaration) is not lower.dispatch(Operation)
