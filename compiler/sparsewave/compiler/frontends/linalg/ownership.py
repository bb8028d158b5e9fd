"""Decides whether a sparse tensor's values may be overwritten.

Bufferization cannot decide this: it treats a sparse tensor's arrays as one, and would copy the
pattern, in the caller, whenever that is a constant.
"""

from collections.abc import Collection

from sparsewave.compiler.frontends.linalg.formats import is_sparse
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.operations import producer
from sparsewave.compiler.transforms.calls import Calls
from sparsewave.compiler.transforms.launches import argument_attributes, argument_number

_NEW_STORAGE = ("bufferization.alloc_tensor", "sparse_tensor.load", "sparse_tensor.new")
_SHAPE_QUERIES = ("tensor.dim", "sparse_tensor.lvl", "sparse_tensor.number_of_entries")


def has_only_readers(tensor: ir.Value, users: Collection[ir.Operation]) -> bool:
    """Returns whether just `users` read this value, once each."""
    owners = [use.owner.operation for use in tensor.uses]
    readers = [owner for owner in owners if owner.name not in _SHAPE_QUERIES]
    if len(readers) != len(users) or any(op not in users for op in readers):
        return False
    source = producer(tensor)
    home = tensor.owner.owner.operation if source is None else source.parent
    # Without branches, an operation runs once for each run of what stands in the same region.
    return all(user.parent == home for user in users) and all(
        len(r.blocks) <= 1 for r in home.regions
    )


def is_expendable(
    tensor: ir.Value, users: Collection[ir.Operation], calls: Calls, depth: int = 16
) -> bool:
    """Returns whether a tensor is writable, and only `users` will ever read it, once each.

    `depth` bounds the search through callers, which may be recursive.
    """
    if depth == 0 or not has_only_readers(tensor, users):
        return False
    if (source := producer(tensor)) is None:
        home, number = tensor.owner.owner.operation, argument_number(tensor)
        if number is None:
            return False
        writable = argument_attributes(home, number).get("bufferization.writable")
        return (writable is None or writable.value) and all(
            is_expendable(call.operands[number], [call], calls, depth - 1)
            for call in calls.to(home)
        )
    if source.name in ("sparse_tensor.assemble", "tensor.cast"):
        *_, values = source.operands
        return is_expendable(values, [source], calls, depth)
    if source.name == "func.call":
        number, returns = list(source.results).index(tensor), calls.returns(source)
        return bool(returns) and all(
            is_expendable(end.operands[number], [end], calls, depth - 1) for end in returns
        )
    if source.name == "bufferization.to_tensor":
        return "writable" in source.attributes
    if source.name == "sparse_tensor.convert":
        return not is_sparse(source.operands[0])
    return source.name in _NEW_STORAGE
