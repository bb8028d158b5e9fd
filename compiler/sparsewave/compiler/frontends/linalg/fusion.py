"""Finds the elementwise operations that a kernel can apply to its results before it stores them."""

from contextlib import suppress
from typing import NamedTuple

from sparsewave.compiler.frontends.linalg import operands
from sparsewave.compiler.frontends.linalg.bodies import interpret, is_skipped
from sparsewave.compiler.frontends.linalg.expressions import BodyValue
from sparsewave.compiler.frontends.linalg.formats import is_sparse
from sparsewave.compiler.frontends.linalg.nests import LoopNest
from sparsewave.compiler.frontends.linalg.support import Unsupported
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.operations import children

_ON_VALUES = (
    "arith.",
    "linalg.",
    "math.",
    "tensor.",
    "bufferization.alloc_tensor",
    "sparse_tensor.convert",
)


class Epilogue(NamedTuple):
    """A loop nest's operation and the consumers that are fused into it, as one dense result."""

    ops: list[ir.Operation]
    """Each has the next as its only reader."""
    value: BodyValue
    """The result's element, in terms of the nest's accumulator after its loops."""
    indices: tuple[BodyValue, ...]
    destination: ir.Value
    """The tensor in whose buffer the result belongs."""

    @staticmethod
    def empty(nest: LoopNest) -> "Epilogue":
        return Epilogue([nest.op], nest.accumulator, nest.parallel, nest.output)

    @property
    def is_empty(self) -> bool:
        return len(self.ops) == 1


def epilogue_of(nest: LoopNest) -> Epilogue:
    epilogue = Epilogue.empty(nest)
    with suppress(Unsupported):
        while longer := _with_consumer(epilogue):
            epilogue = longer
    return epilogue


def _with_consumer(so_far: Epilogue) -> Epilogue | None:
    last = so_far.ops[-1]
    users = (use.owner.operation for use in last.result.uses)
    readers = [user for user in users if user.name != "tensor.dim"]
    if not readers or any(reader != readers[0] for reader in readers):
        return None
    op = readers[0]
    if any(map(is_sparse, op.operands)) or not _can_move_down(last, to=op):
        return None
    maps = list(zip(op.operands, operands.indexing_maps(op), strict=True))
    own, *others = (map for operand, map in maps if operand == last.result)
    output, output_map = maps[-1]
    if not (own.is_permutation and output_map.is_permutation) or any(m != own for m in others):
        return None

    axes = [ir.AffineDimExpr(result).position for result in own.results]
    loops = [so_far.indices[axes.index(loop)] for loop in range(own.n_dims)]
    arguments = [
        so_far.value
        if operand == last.result
        else operands.dense_operand(operand, operands.subscripts(map, loops))
        for operand, map in maps
    ]
    if is_skipped(value := interpret(op, arguments, loops)):
        return None
    if output != last.result and op.parent.name == "scf.for" and not output.type.has_static_shape:
        return None  # The kernel might need a new buffer, which the loop could not copy back.
    destination = so_far.destination if output == last.result else output
    return Epilogue([*so_far.ops, op], value, operands.subscripts(output_map, loops), destination)


def _can_move_down(op: ir.Operation, to: ir.Operation) -> bool:
    """Returns whether `to` follows in the same block, and nothing between can write memory."""
    siblings = children(op.parent)
    if to not in siblings or siblings.index(to) < siblings.index(op):
        return False
    return all(map(_writes_no_memory, siblings[siblings.index(op) + 1 : siblings.index(to)]))


def _writes_no_memory(op: ir.Operation) -> bool:
    has_memref = any(isinstance(operand.type, ir.MemRefType) for operand in op.operands)
    is_on_values = op.name.startswith(_ON_VALUES) and not has_memref
    return is_on_values or op.name == "bufferization.to_tensor"
