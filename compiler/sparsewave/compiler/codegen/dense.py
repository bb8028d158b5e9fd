"""Dense helpers, with a thread to an element."""

from sparsewave.compiler.codegen.lowering import lower
from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.codegen.primitives.ranges import unravel
from sparsewave.compiler.dialect.dense import Axpby, Gather
from sparsewave.compiler.ir.builder.control import cond
from sparsewave.compiler.ir.builder.values import constant, fma


@lower.register
def _axpby(op: Axpby, options: LoweringOptions) -> None:
    """destination = alpha * source + beta * destination, with a thread to an element."""
    shape, count = op.destination.shape(), op.destination.element_count()
    with options.grid(op, options.block_size).threads(count) as number:
        place = tuple(unravel(number, shape))
        scaled = op.alpha * op.source.widened(place)
        op.destination[place] = cond(
            op.beta != 0, lambda: fma(op.beta, op.destination.widened(place), scaled), scaled
        )


@lower.register
def _gather(op: Gather, options: LoweringOptions) -> None:
    """destination[i] = source[indices[i]], or 0 where that index is negative."""
    with options.grid(op, options.block_size).threads(op.destination.size()) as at:
        index, zero = op.indices[at].signless(), constant(0, op.source.element)
        op.destination[at] = cond(index >= 0, lambda: op.source[index], zero)
