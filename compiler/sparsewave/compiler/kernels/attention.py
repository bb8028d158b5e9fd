"""Fused attention straight on CSR: a wave a row, with its lanes across the dense columns."""

from sparsewave.compiler.dialect.attention import Attention
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, for_loop, loop, when
from sparsewave.compiler.ir.builder.values import Value, constant, fma
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces import softmax
from sparsewave.compiler.kernels.pieces.ranges import Range
from sparsewave.compiler.kernels.pieces.reductions import SUM
from sparsewave.compiler.kernels.pieces.storage import Offsets
from sparsewave.compiler.kernels.pieces.teams import Team, WaveTeam
from sparsewave.compiler.kernels.schedule import Schedule

_PANEL = 128
"""The output columns for which a wave works out a row's scores once."""


@lower.register
def lower_attention(op: Attention, schedule: Schedule) -> None:
    grid = schedule.grid(op, schedule.spmm_block_size)
    if grid.block_size % grid.wave_size:
        raise op.error(
            f"takes whole waves, so spmm-block-size must be a multiple of {grid.wave_size}, "
            f"not {grid.block_size}"
        )
    rows, *heads, width = op.output.shape()
    with (
        grid.teams(WaveTeam, rows) as wave,
        loop(0, heads[0] if heads else constant(1)) as head,
        loop(0, width, _PANEL) as start,
    ):
        outputs = [start + wave.member + at for at in range(0, _PANEL, wave.size)]
        _attend(op, wave, (head,) if heads else (), outputs)


def _attend(op: Attention, wave: Team, head: tuple[Value, ...], outputs: list[Value]) -> None:
    """Writes this lane's columns `outputs` of the wave's row."""
    row, zero = wave.item, op.scale.like(0)
    depth, width = op.query.shape()[-1], op.output.shape()[-1]

    def element(array: Array, index: Value, column: Value) -> Value:
        return array.widened((index, *head, column))

    def score(other: Value) -> Value:
        @wave.for_loop(Range(constant(0), depth), zero)
        def part(at: Value, so_far: Value) -> Value:
            return fma(element(op.query, row, at), element(op.key, other, at), so_far)

        return wave.reduce(part, SUM) * op.scale

    def attended(other: Value, column: Value) -> Value:
        return cond(column < width, lambda: element(op.value, other, column), zero)

    @for_loop(*Offsets(op.offsets).positions(row), initial=softmax.empty([zero] * len(outputs)))
    def state(position: Value, so_far: list[Value]) -> list[Value]:
        other = op.columns[position].to_index()
        values = [attended(other, column) for column in outputs]

        def accumulate(weights: list[Value], sums: list[Value]) -> list[Value]:
            return [fma(weights[0], *pair) for pair in zip(values, sums, strict=True)]

        return softmax.include(so_far, [score(other)], accumulate)

    for column, result in zip(outputs, softmax.mean(state), strict=True):
        with when(column < width):
            op.output[row, *head, column] = result
