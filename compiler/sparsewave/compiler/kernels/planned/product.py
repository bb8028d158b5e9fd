"""What the planned SpMV kernels share: gathering from x, and finishing rows that are split."""

import operator
from collections.abc import Sequence

from sparsewave.bundle.layouts.products import PIECE_FIELDS
from sparsewave.compiler.dialect.planned import PlannedSpmv
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import cond, for_loop, when
from sparsewave.compiler.ir.builder.lanes import Wave
from sparsewave.compiler.ir.builder.values import Value, constant
from sparsewave.compiler.kernels.pieces.teams import Grid
from sparsewave.compiler.kernels.planned.output import ScaledOutput
from sparsewave.compiler.kernels.planned.tickets import arrives_last
from sparsewave.compiler.kernels.schedule import Schedule

NOTHING = -1
"""In place of a row or a column."""

Pair = tuple[Value, Value]


def wave_grid(op: PlannedSpmv, schedule: Schedule) -> Grid:
    if op.block_size % schedule.wave_size:
        raise op.error(
            f"'block_size' must be a multiple of the wave size, {schedule.wave_size}, "
            f"but is {op.block_size}"
        )
    return schedule.grid(op, op.block_size)


class Product:
    """The operands of `y = alpha A x + beta y`. Make it on the host side of the launch."""

    def __init__(self, op: PlannedSpmv) -> None:
        self._op = op
        self.output = ScaledOutput(op.y, op.alpha, op.beta)
        self.piece_count = op.partials.size()

    def zero(self) -> Value:
        return constant(0, self._op.alpha.type)

    def factors(self, first_column: Value, slots: Sequence[Pair]) -> list[Pair]:
        """From each slot's column and value, its value and its element of x, both widened."""
        accumulator = self._op.alpha.type
        elements = [self._gather(first_column, *slot).to(accumulator) for slot in slots]
        return [(value.to(accumulator), x) for (_, value), x in zip(slots, elements, strict=True)]

    def _gather(self, first_column: Value, distance: Value, value: Value) -> Value:
        """An empty slot reads no element, since its 0 times an infinity is NaN."""
        x, column = self._op.x, first_column + distance.to(first_column.type, signed=False)
        # The column alone would tell. But then ptxas puts off loading the value until after this
        # load, and a thread waits for memory twice.
        is_stored = (distance != NOTHING) | (value != 0)
        return cond(is_stored, lambda: x[column], constant(0, x.element))

    def finish_piece(self, wave: Wave, piece: Value, row: Value, total: Value) -> None:
        """Hands in the first lane's `total`. The wave that hands in a row's last adds them up."""
        op, is_leader = self._op, wave.lane == 0
        first, count = op.pieces.load(piece * PIECE_FIELDS, width=PIECE_FIELDS).elements()
        flag = types.integer(32)

        def hand_in() -> Value:
            op.partials[piece] = total
            return arrives_last(op.tickets, first, count).to(flag, signed=False)

        with when(wave.broadcast(cond(is_leader, hand_in, constant(0, flag)), 0) != 0):
            begin = first.to_index()

            @for_loop(begin + wave.lane, begin + count.to_index(), wave.size, initial=self.zero())
            def share(other: Value, so_far: Value) -> Value:
                return so_far + op.partials[other]

            row_total = wave.reduce(share, operator.add)
            with when(is_leader):
                self.output.store(row, row_total)
