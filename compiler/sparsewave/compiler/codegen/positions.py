"""The position operations that launch kernels."""

from sparsewave.compiler.codegen.lowering import lower
from sparsewave.compiler.codegen.options import LoweringOptions, PositionSchedule
from sparsewave.compiler.codegen.primitives.groups import GROUPS
from sparsewave.compiler.codegen.primitives.keyed_sum import WAVE_SIZE, KeyedSum, Term
from sparsewave.compiler.codegen.primitives.ranges import Range
from sparsewave.compiler.dialect.positions import PositionParallel, PositionReduce
from sparsewave.compiler.ir.builder.values import constant
from sparsewave.compiler.ir.operations import integer_attribute


def schedule_reduce(op: PositionReduce, schedule: PositionSchedule) -> None:
    """Builds the `position_parallel` operations that do the work of `op`."""
    terms = KeyedSum(Range(op.lower, op.upper), lambda at: Term(*op.body.inline(at)), op.out)
    terms.build(schedule, op.kernel_name)


@lower.register
def _reduce(op: PositionReduce, options: LoweringOptions) -> None:
    block_size, wave_size = options.position_block_size, options.wave_size
    schedule_reduce(op, PositionSchedule(block_size=block_size, wave_size=wave_size))


@lower.register
def _parallel(op: PositionParallel, options: LoweringOptions) -> None:
    block_size, wave_size = op.block_size or options.position_block_size, options.wave_size
    if op.mapping == "wave" and block_size % wave_size:
        raise op.error(
            f"block size must be a multiple of the wave size, {wave_size}, "
            f"for the wave mapping, not {block_size}"
        )
    scheduled_for = op.attribute(WAVE_SIZE)
    if scheduled_for is not None and scheduled_for != integer_attribute(wave_size):
        raise op.error(f"has {WAVE_SIZE} = {scheduled_for}, but wave-size is {wave_size}")
    with options.grid(op, block_size).groups(GROUPS[op.mapping], op.count) as group:
        op.body.inline(group.item, group.member, constant(group.size))
