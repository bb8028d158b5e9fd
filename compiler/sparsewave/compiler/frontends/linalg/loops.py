"""Tensors that an `scf.for` carries, which bufferization needs in one buffer for all trips."""

from sparsewave.compiler.dialect.operation import PREFIX
from sparsewave.compiler.frontends.linalg.dense_operands import copied
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.operations import before, children, find, producer, walk

_BOUNDS = 3
"""A loop's operands are its two bounds and its step, and then the values that it carries."""


def copy_into_loop_buffers(module: ir.Operation) -> None:
    """Has each loop around kernels copy its dense results back, as `v = A v` needs.

    A copy onto itself is erased later. A dynamic tensor is left, since its size may change.
    """
    for loop in find(module, "scf.for"):
        if not walk(loop, lambda name: name.startswith(PREFIX)):
            continue
        end, (_, *carried) = children(loop)[-1], loop.regions[0].blocks[0].arguments
        for at, (old, new) in enumerate(zip(carried, end.operands, strict=True)):
            type = old.type
            is_dense = isinstance(type, ir.RankedTensorType) and type.encoding is None
            if is_dense and type.has_static_shape and new != old:
                with before(end):
                    end.operands[at] = copied(new, old).result


def initial_operand(value: ir.Value) -> tuple[ir.Operation, int] | None:
    """Returns the loop that carries `value`, if any, and which operand gives its first value."""
    if producer(value) is not None or (loop := value.owner.owner.operation).name != "scf.for":
        return None
    return loop, ir.BlockArgument(value).arg_number - 1 + _BOUNDS
