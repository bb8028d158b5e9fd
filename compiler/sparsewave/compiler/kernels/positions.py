"""The position operations that launch kernels."""

from sparsewave.compiler.dialect.positions import PositionParallel, PositionReduce
from sparsewave.compiler.ir.builder.values import constant
from sparsewave.compiler.ir.operations import integer_attribute
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces.keyed_sum import WAVE_SIZE, KeyedSum, Term
from sparsewave.compiler.kernels.pieces.ranges import Range
from sparsewave.compiler.kernels.pieces.teams import TEAMS
from sparsewave.compiler.kernels.schedule import PositionSchedule, Schedule


def schedule_reduce(op: PositionReduce, schedule: PositionSchedule) -> None:
    """Builds the `position_parallel` operations that do the work of `op`."""
    terms = KeyedSum(Range(op.lower, op.upper), lambda at: Term(*op.body.inline(at)), op.out)
    terms.build(schedule, op.kernel_name)


@lower.register
def _reduce(op: PositionReduce, schedule: Schedule) -> None:
    schedule_reduce(op, schedule.thread_positions(schedule.position_block_size))


@lower.register
def _parallel(op: PositionParallel, schedule: Schedule) -> None:
    block_size, wave_size = op.block_size or schedule.position_block_size, schedule.wave_size
    if op.mapping == "wave" and block_size % wave_size:
        raise op.error(
            f"block size must be a multiple of the wave size, {wave_size}, "
            f"for the wave mapping, not {block_size}"
        )
    scheduled_for = op.attribute(WAVE_SIZE)
    if scheduled_for is not None and scheduled_for != integer_attribute(wave_size):
        raise op.error(f"has {WAVE_SIZE} = {scheduled_for}, but wave-size is {wave_size}")
    with schedule.grid(op, block_size).teams(TEAMS[op.mapping], op.count) as team:
        op.body.inline(team.item, team.member, constant(team.size))
