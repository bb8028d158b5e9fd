"""Lowers `sparsewave.compute` with the traversal that its attributes name."""

from sparsewave.compiler.codegen.evaluation.dataflow import Dataflow, Leaf
from sparsewave.compiler.codegen.lowering import lower
from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.codegen.traversals import traversal_of
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.operations import walk


@lower.register
def _compute(op: Compute, options: LoweringOptions) -> None:
    _check_outputs_apart(op)
    traversal = traversal_of(op, options)
    traversal.emit(op, options.grid(op, traversal.block_size))


def _check_outputs_apart(op: Compute) -> None:
    """Refuses an output that is also an input. A result may read only the element it replaces."""
    flow, is_map = Dataflow(op), op.kind == "map"
    results = flow.terms if is_map else op.epilogue.yielded if op.epilogue.exists else []
    for at, output in enumerate(op.outputs):
        handle = output.handle
        own = [Leaf.ENTRY if is_map else Leaf.ROW, *[Leaf.HEAD] * op.heads]
        own += [Leaf.FEATURE] * op.has_features(output)
        others = [*([] if is_map else flow.terms), *results[:at], *results[at + 1 :]]
        readers = (user for user in walk(op.handle)[:-1] if handle in list(user.operands))
        in_place = "values" if is_map and "entries" not in op.named_storage else None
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
