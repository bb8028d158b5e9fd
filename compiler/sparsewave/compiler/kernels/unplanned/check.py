"""The check of a CSR structure. It says only whether there is a fault; the host then finds it."""

from functools import partial

from sparsewave.compiler.dialect.unplanned import CheckCsr
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import choose, when
from sparsewave.compiler.ir.builder.values import Value, ceil_div, constant, maximum, minimum
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces.teams import BlockTeam
from sparsewave.compiler.kernels.schedule import Schedule

_BLOCK_SIZE = 256
_DEPTH = 8
"""Places that a thread looks at, all in flight together."""


@lower.register
def _check_csr(op: CheckCsr, schedule: Schedule) -> None:
    rows, entries = op.offsets.size() - 1, op.columns.size()
    tiles = ceil_div(maximum(rows + 1, entries), _BLOCK_SIZE * _DEPTH)

    def offset(row: Value) -> Value:
        return op.offsets[minimum(row, rows)].to(types.index())

    def bad_offsets(places: list[Value]) -> list[Value]:
        return [offset(place + 1) < offset(place) for place in places]

    def bad_columns(places: list[Value]) -> list[Value]:
        columns = [op.columns[minimum(place, entries - 1)].to(types.index()) for place in places]
        return [(column < 0) | (column >= op.column_count) for column in columns]

    with schedule.grid(op, _BLOCK_SIZE).teams(BlockTeam, tiles) as team:
        first = team.item * (_BLOCK_SIZE * _DEPTH) + team.member
        places = [first + turn * _BLOCK_SIZE for turn in range(_DEPTH)]
        is_bad = offset(constant(0)).differs(0) | offset(rows).differs(entries)
        for count, faults in ((rows, bad_offsets), (entries, bad_columns)):
            for fault in choose(first < count, partial(faults, places), [is_bad] * _DEPTH):
                is_bad |= fault
        with when(is_bad):
            op.verdict[0] = 1
