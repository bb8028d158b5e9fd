"""Guards against a fault of MLIR's sparsifier, in the operations that stay on the host.

It may start a `sparse_tensor.reduce` from the identity, and so lose the output's values.
"""

from sparsewave.compiler.frontends.linalg.bodies import scalar
from sparsewave.compiler.frontends.linalg.dense_operands import elementwise, filled
from sparsewave.compiler.frontends.linalg.expressions import Number
from sparsewave.compiler.frontends.linalg.formats import is_sparse
from sparsewave.compiler.frontends.linalg.monoids import ArithMonoid, monoid_of
from sparsewave.compiler.frontends.linalg.operands import is_empty
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.values import Value, constant, emit
from sparsewave.compiler.ir.operations import before, children, copy_with, replace


def loses_sparse_output(op: ir.Operation) -> bool:
    """Returns whether `op` reduces into a sparse tensor's values, for which there is no remedy."""
    return bool(_reductions_of_output(op)) and is_sparse(op.result)


def keep_dense_output(op: ir.Operation) -> None:
    """Has `op` reduce into a fill of the identity, which is then combined with its output."""
    reductions = _reductions_of_output(op)
    monoid = _monoid(op, reductions[0]) if len(reductions) == 1 else None
    if monoid is None:
        return
    *_, output = op.operands
    with before(op):
        dynamic = filter(output.type.is_dynamic_dim, range(output.type.rank))
        axes = map(constant, dynamic)
        sizes = [emit("tensor.dim", [Value(output), axis], axis.type) for axis in axes]
        identity = constant(monoid.identity(monoid.element), monoid.element)
        fill = filled(emit("tensor.empty", sizes, output.type).handle, identity)
        reductions[0].operands[2] = identity.handle
        op.operands[len(op.operands) - 1] = fill.result
        totals = copy_with(op, {})  # The bindings insert only before an operation.
        combined = elementwise([totals.result], output, monoid.combine)
    replace(op, [combined.result])


def _reductions_of_output(op: ir.Operation) -> list[ir.Operation]:
    if op.name != "linalg.generic" or len(op.results) != 1:
        return []
    *_, output = op.operands
    *_, element = op.regions[0].blocks[0].arguments
    users = [] if is_empty(output) else [use.owner.operation for use in element.uses]
    return [user for user in users if user.name == "sparse_tensor.reduce"]


def _monoid(op: ir.Operation, reduction: ir.Operation) -> ArithMonoid | None:
    """Returns the monoid with which the body does nothing but combine a term with the output.

    An identity that is no constant is left alone: programs pass the output's own value as that.
    """
    *_, element = op.regions[0].blocks[0].arguments
    combiner, *rest = children(reduction)
    is_whole_body = (
        len(list(element.uses)) == 1 and children(op)[-1].operands[0] == reduction.result
    )
    is_one_step = len(rest) == 1 and list(rest[0].operands) == list(combiner.results)
    if not (is_whole_body and is_one_step and isinstance(scalar(reduction.operands[2]), Number)):
        return None
    takes_both = set(combiner.operands) == set(reduction.regions[0].blocks[0].arguments)
    return monoid_of(combiner.name, element.type) if takes_both else None
