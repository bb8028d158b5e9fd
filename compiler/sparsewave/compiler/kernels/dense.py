"""Dense helpers, with a thread to an element."""

from sparsewave.compiler.dialect.dense import Axpby, Gather
from sparsewave.compiler.ir.builder.control import cond
from sparsewave.compiler.ir.builder.values import constant, fma
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces.ranges import unravel
from sparsewave.compiler.kernels.schedule import Schedule


@lower.register
def _axpby(op: Axpby, schedule: Schedule) -> None:
    shape, count = op.destination.shape(), op.destination.element_count()
    with schedule.grid(op, schedule.block_size).threads(count) as number:
        place = tuple(unravel(number, shape))
        scaled = op.alpha * op.source.widened(place)
        op.destination[place] = cond(
            op.beta != 0, lambda: fma(op.beta, op.destination.widened(place), scaled), scaled
        )


@lower.register
def _gather(op: Gather, schedule: Schedule) -> None:
    with schedule.grid(op, schedule.block_size).threads(op.destination.size()) as at:
        index, zero = op.indices[at].signless(), constant(0, op.source.element)
        op.destination[at] = cond(index >= 0, lambda: op.source[index], zero)
