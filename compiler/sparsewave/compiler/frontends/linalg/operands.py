"""A linalg operation's operands, as expressions of its loops."""

from collections.abc import Sequence

from sparsewave.compiler.frontends.linalg.bodies import interpret, scalar
from sparsewave.compiler.frontends.linalg.expressions import BodyValue, Element, Invariant, Number
from sparsewave.compiler.frontends.linalg.support import (
    Unsupported,
    require_kernel_body,
    require_kernel_type,
)
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.operations import children, producer

_MAPS = ("indexing_maps", "linalg.memoized_indexing_maps")


def indexing_maps(op: ir.Operation) -> list[ir.AffineMap]:
    """Returns the map of each operand, if `op` is a structured operation that kernels can run."""
    if not op.name.startswith("linalg.") or not len(op.regions):
        raise Unsupported("it is not a structured linalg operation")
    if len(op.results) != 1 or any(isinstance(each.type, ir.MemRefType) for each in op.operands):
        raise Unsupported("it does not compute exactly one tensor from tensors")
    for operand in op.operands:
        require_kernel_type(getattr(operand.type, "element_type", operand.type))
    require_kernel_body(op)
    for key in _MAPS:
        if key in op.attributes:
            return [ir.AffineMapAttr(each).value for each in op.attributes[key]]
    ranks = [getattr(operand.type, "rank", 0) for operand in op.operands]
    loops = range(max(ranks))
    axes = [list(loops) if rank else [] for rank in ranks]
    if op.name == "linalg.transpose":
        axes[1] = list(op.attributes["permutation"])
    elif op.name in ("linalg.reduce", "linalg.broadcast"):
        left_out = list(op.attributes["dimensions"])
        axes[op.name == "linalg.reduce"] = [loop for loop in loops if loop not in left_out]
    results = ([ir.AffineDimExpr.get(axis) for axis in each] for each in axes)
    return [ir.AffineMap.get(len(loops), 0, each) for each in results]


def subscripts(map: ir.AffineMap, loops: Sequence[BodyValue]) -> tuple[BodyValue, ...]:
    """Returns the loop, or the constant, that indexes each axis of an operand."""

    def subscript(text: str) -> BodyValue:
        if text.isdigit():
            return Number(types.index(), value=int(text))
        if text.startswith("d") and text[1:].isdigit():
            return loops[int(text[1:])]
        raise Unsupported(f"it has the compound subscript {text}")

    return tuple(subscript(str(result)) for result in map.results)


def dense_operand(value: ir.Value, indices: tuple[BodyValue, ...]) -> BodyValue:
    """Returns the expression for a scalar, or for a dense tensor's element."""
    if not isinstance(value.type, ir.RankedTensorType):
        return scalar(value)
    return uniform_element(value) or Element(value.type.element_type, indices, tensor=value)


def uniform_element(tensor: ir.Value) -> BodyValue | None:
    """Returns the one value of all elements, if `tensor` is a fill or a splat."""
    op = producer(_uncast(tensor))
    if op is None:
        return None
    if op.name == "tensor.splat":
        return scalar(op.operands[0])
    if op.name == "arith.constant":
        elements = op.attributes["value"]
        is_splat = isinstance(elements, ir.DenseElementsAttr) and elements.is_splat
        value = elements.get_splat_value().value if is_splat else None
        return None if value is None else Number(tensor.type.element_type, value=value)
    if op.name not in ("linalg.fill", "linalg.generic") or len(op.results) != 1:
        return None
    if len(children(op)) > 1 or (op.name == "linalg.generic" and not _writes_everywhere(op)):
        return None
    element = interpret(op, list(map(scalar, op.operands)), loops=())
    is_scalar = isinstance(element, Number | Invariant) and element.type == tensor.type.element_type
    return element if is_scalar else None


def is_empty(tensor: ir.Value) -> bool:
    """Returns whether `tensor` is new, so that it has no entries, or undefined elements."""
    op = producer(_uncast(tensor))
    if op is None or op.name not in ("tensor.empty", "bufferization.alloc_tensor"):
        return False
    return not any(isinstance(operand.type, ir.RankedTensorType) for operand in op.operands)


def before_filling(tensor: ir.Value) -> ir.Value:
    """Returns the tensor whose place `tensor` takes if it is a fill, and otherwise `tensor`."""
    op = producer(_uncast(tensor))
    if op is None or not op.name.startswith("linalg.") or uniform_element(tensor) is None:
        return tensor
    return op.operands[len(op.operands) - 1]


def erase_unused_fill(tensor: ir.Value) -> None:
    """Erases the casts and the fill that give `tensor`, if nothing needs them."""
    up_to = before_filling(tensor)
    while tensor != up_to and not list(tensor.uses) and (op := producer(tensor)) is not None:
        *_, tensor = op.operands
        op.erase()


def _uncast(tensor: ir.Value) -> ir.Value:
    while (op := producer(tensor)) is not None and op.name == "tensor.cast":
        tensor = op.operands[0]
    return tensor


def _writes_everywhere(generic: ir.Operation) -> bool:
    *_, map = generic.attributes["indexing_maps"]
    return bool(map == ir.AffineMapAttr.get(ir.AffineMap.get_identity(generic.result.type.rank)))
