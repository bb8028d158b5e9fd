"""SpMV over the tiles of `sparsewave.bundle.layouts.tiles`: a block a tile.

Each thread sums its own slots, starting afresh after each end of a row. What it is left with
belongs to a row that ends in a later thread, and a scan across the block carries it there.
"""

from typing import NamedTuple

from sparsewave.bundle.layouts import tiles as layout
from sparsewave.compiler.dialect.planned import TiledSpmv
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import loop, when
from sparsewave.compiler.ir.builder.lanes import Wave
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.values import Value, fma, select
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.pieces.teams import BlockTeam
from sparsewave.compiler.kernels.planned.product import Product, wave_grid
from sparsewave.compiler.kernels.schedule import Schedule


@lower.register
def _tiled_spmv(op: TiledSpmv, schedule: Schedule) -> None:
    product, grid = Product(op), wave_grid(op, schedule)
    with grid.teams(BlockTeam, op.tiles.size() // layout.HEADER_FIELDS) as team:
        thread, tile = team.thread, team.item
        header = op.tiles.load(tile * layout.HEADER_FIELDS, width=layout.HEADER_FIELDS)
        first_row, rows, first_column, _ = header.elements()
        marks = op.marks.load(thread.id, streaming=True)
        columns = _own_slots(op.slot_columns, thread, op.depth)
        values = _own_slots(op.slot_values, thread, op.depth)
        terms = product.factors(first_column, list(zip(columns, values, strict=True)))

        ends_row = [(marks & 1 << slot) != 0 for slot in range(op.depth)]
        sums, left_over = [], product.zero()
        for (value, element), ends in zip(terms, ends_row, strict=True):
            sums.append(fma(value, element, left_over))
            left_over = select(~ends, sums[-1], 0)
        carried, whole_tile = _scan_block(thread, _Run(left_over, marks & (1 << op.depth) - 1))

        # The sums pass through workgroup memory, so that neighbouring threads store neighbours.
        row_sums = thread.workgroup_array(op.block_size * op.depth, carried.type)
        row = marks >> layout.ROWS_SHIFT
        for total, ends in zip(sums, ends_row, strict=True):
            with when(ends):
                row_sums[row] = total + carried
            carried = select(~ends, carried, 0)
            row += ends.to(row.type, signed=False)
        thread.barrier()
        with loop(thread.in_block.to(rows.type), rows, op.block_size) as row:
            product.output.store(first_row + row, row_sums[row])

        with when((tile < product.piece_count) & (thread.wave_in_block == 0)):
            product.finish_piece(thread.wave, tile, first_row, whole_tile)


def _own_slots(array: Array, thread: Thread, depth: int) -> list[Value]:
    width = layout.load_width(depth)
    first = thread.block * (thread.block_size * depth) + thread.in_block * width
    return [
        element
        for slot in range(0, depth, width)
        for element in array.load(
            first + slot * thread.block_size, width=width, streaming=True
        ).elements()
    ]


class _Run(NamedTuple):
    """Consecutive slots: the sum of those after the last end of a row, and whether there is one."""

    total: Value
    breaks: Value

    def then(self, later: "_Run") -> "_Run":
        total = select(later.breaks != 0, later.total, self.total + later.total)
        return _Run(total, self.breaks | later.breaks)

    def where(self, condition: Value, otherwise: "_Run") -> "_Run":
        return _Run(*(select(condition, a, b) for a, b in zip(self, otherwise, strict=True)))

    def emptied(self) -> "_Run":
        return _Run(self.total.like(0), self.breaks.like(0))


def _scan_wave(wave: Wave, own: _Run) -> tuple[_Run, _Run]:
    """The run of the earlier lanes, and of all. A butterfly, since AMD's DPP can do its moves."""
    earlier, group = own.emptied(), own
    for level in range(wave.size.bit_length() - 1):
        other = _Run(*(wave.exchange(part, 1 << level) for part in group))
        is_later = (wave.lane & 1 << level) != 0
        earlier = other.then(earlier).where(is_later, earlier)
        group = other.then(group).where(is_later, group.then(other))
    return earlier, group


def _scan_block(thread: Thread, own: _Run) -> tuple[Value, Value]:
    """The sum that the earlier threads carry to this one, and what the whole block is left with."""
    earlier_lanes, whole_wave = _scan_wave(thread.wave, own)
    shared = [thread.workgroup_array(thread.waves_per_block, part.type) for part in own]
    with when(thread.wave.lane == 0):
        for array, part in zip(shared, whole_wave, strict=True):
            array[thread.wave_in_block] = part
    thread.barrier()
    earlier_waves = whole_block = own.emptied()
    for number in range(thread.waves_per_block):
        earlier_waves = whole_block.where(thread.wave_in_block == number, earlier_waves)
        whole_block = whole_block.then(_Run(*(array[number] for array in shared)))
    return earlier_waves.then(earlier_lanes).total, whole_block.total
