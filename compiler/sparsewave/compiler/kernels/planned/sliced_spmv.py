"""SpMV over the slices of `sparsewave.bundle.layouts.slices`: a wave a slice."""

from dataclasses import dataclass
from typing import NamedTuple

from sparsewave.bundle.layouts import slices as layout
from sparsewave.compiler.dialect.planned import SlicedSpmv
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, for_loop, when
from sparsewave.compiler.ir.builder.lanes import Wave
from sparsewave.compiler.ir.builder.values import Value, constant, fma, select
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces.teams import WaveTeam
from sparsewave.compiler.kernels.planned.product import NOTHING, Pair, Product, wave_grid
from sparsewave.compiler.kernels.schedule import Schedule


@lower.register
def _sliced_spmv(op: SlicedSpmv, schedule: Schedule) -> None:
    product, grid = Product(op), wave_grid(op, schedule)
    with grid.teams(WaveTeam, op.shapes.size()) as team:
        wave, header = team.thread.wave, _Header.load(op, team.item)
        lane = _Lane(op, product, wave, header)
        share = _Share(constant(NOTHING, header.first_row.type), product.zero())
        share = cond(header.is_far, lambda: lane.walk(op.far_patterns), share)
        share = cond(~header.is_far, lambda: lane.walk(op.near_patterns), share)
        total = _sum_by_row(wave, share.total, header.log_lanes)

        is_piece = team.item < product.piece_count
        with when(is_piece):
            product.finish_piece(wave, team.item, header.first_row, total)
        with when(~is_piece & (share.row != NOTHING)):
            product.output.store(share.row, total)


class _Header(NamedTuple):
    first_step: Value
    pattern: Value
    first_row: Value
    first_column: Value
    steps: Value
    log_lanes: Value
    is_far: Value

    @staticmethod
    def load(op: SlicedSpmv, number: Value) -> "_Header":
        fields = op.slices.load(number * layout.HEADER_FIELDS, width=layout.HEADER_FIELDS)
        first_step, pattern, first_row, first_column = fields.elements()
        shape = op.shapes[number].to(types.integer(32))
        return _Header(
            first_step.to_index(),
            pattern.to_index(),
            first_row,
            first_column,
            steps=shape & layout.STEPS_MASK,
            log_lanes=shape >> layout.LANES_SHIFT & layout.LANES_MASK,
            is_far=(shape & layout.FAR_BIT) != 0,
        )


class _Share(NamedTuple):
    """A lane's part of a row's sum, and the row if this is the lane that writes it."""

    row: Value
    total: Value


@dataclass(frozen=True)
class _Lane:
    op: SlicedSpmv
    product: Product
    wave: Wave
    header: _Header

    def walk(self, patterns: Array) -> _Share:
        header, product = self.header, self.product
        row = self._load_pattern(patterns, self._slot(header.pattern))

        @for_loop(0, header.steps, self.op.batch, initial=product.zero())
        def total(step: Value, so_far: Value) -> Value:
            # All of a batch's loads are issued before anything waits for one.
            slots = [self._load_slot(patterns, step, ahead) for ahead in range(self.op.batch)]
            for value, element in product.factors(header.first_column, slots):
                so_far = fma(value, element, so_far)
            return so_far

        absolute = header.first_row + row.to(header.first_row.type, signed=False)
        return _Share(select(row != NOTHING, absolute, NOTHING), total)

    def _load_slot(self, patterns: Array, step: Value, ahead: int) -> Pair:
        """The column and the value `ahead` of `step`. Past the slice's end, an empty slot's."""
        header, values, skip = self.header, self.op.slot_values, ahead * self.wave.size
        in_pattern = self._slot(header.pattern + 1 + step.to_index()) + skip
        in_values = self._slot(header.first_step + step.to_index()) + skip

        def stored() -> Pair:
            return self._load_pattern(patterns, in_pattern), values.load(in_values, streaming=True)

        empty = constant(NOTHING, patterns.element), constant(0, values.element)
        return cond(header.steps - step > ahead, stored, empty) if ahead else stored()

    def _load_pattern(self, patterns: Array, slot: Value) -> Value:
        return patterns.load(slot, streaming=self.op.patterns == layout.OWN)

    def _slot(self, step: Value) -> Value:
        return step * self.wave.size + self.wave.lane


def _sum_by_row(wave: Wave, total: Value, log_lanes: Value, level: int = 0) -> Value:
    """A butterfly that stops at the slice's own number of lanes a row."""
    if 1 << level == wave.size:
        return total

    def widen() -> Value:
        return _sum_by_row(wave, total + wave.exchange(total, 1 << level), log_lanes, level + 1)

    return cond(log_lanes > level, widen, total)
