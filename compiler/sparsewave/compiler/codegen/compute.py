"""Lowers `sparsewave.compute` with the traversal that its attributes name."""

from sparsewave.compiler.codegen.evaluation.dataflow import Dataflow, Leaf, Source
from sparsewave.compiler.codegen.lowering import lower
from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.codegen.traversals import traversal_of
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.operations import walk


@lower.register
def _compute(op: Compute, options: LoweringOptions) -> None:
    _check_outputs_apart(op)
    traversal = traversal_of(op, options)
    traversal.emit(op, options.grid(op, traversal.block_size))


def _check_outputs_apart(op: Compute) -> None:
    """Refuses an output that is also an input. A result may read only the element it replaces."""
    flow, stores_terms = Dataflow(op), op.kind in ("map", "scatter") and not op.combine.exists
    results = op.epilogue.yielded if op.epilogue.exists else []
    if stores_terms:
        results = flow.terms[-len(op.outputs) :]
    for at, output in enumerate(op.outputs):
        handle, own = output.handle, _own_indices(op, output, flow)
        others = [*([] if stores_terms else flow.terms), *results[:at], *results[at + 1 :]]
        readers = (user for user in walk(op.handle)[:-1] if handle in list(user.operands))
        by_entry = stores_terms and own[:1] == [Leaf.ENTRY] and "entries" not in op.named_storage
        in_place = "values" if by_entry else None
        if (
            flow.outputs.count(handle) > 1
            or any(a.handle == handle and n != in_place for n, a in op.named_storage.items())
            or any(handle in flow.sources(value) for value in others)
            or any(
                user.name != "memref.load" or list(map(flow.source, user.operands))[1:] != own
                for user in readers
            )
        ):
            raise op.error(
                f"output #{at} is also an input, which it would overwrite while that is in use; "
                "give it a buffer of its own"
            )


def _own_indices(op: Compute, output: Array, flow: Dataflow) -> list[Source]:
    """Returns the indices of the element of `output` that a result is stored in."""
    if op.kind == "scatter":
        return list(map(flow.source, flow.terms[:-1]))
    first = Leaf.ENTRY if op.kind == "map" else Leaf.ROW
    return [first, *[Leaf.HEAD] * op.heads, *[Leaf.FEATURE] * op.has_features(output)]
