"""SpMM along the merge path, in one launch. Sums meet in a fixed order, and `c` needs no zeroing.

A stretch's *head* is its sum for the first row that it ends, and its *tail* that for the row which
it leaves open. A row is the tails of the stretches that it runs through, plus the next one's head.
They meet in workgroup memory.
"""

from functools import partial
from typing import NamedTuple

from sparsewave.compiler.dialect.unplanned import MergedSpmm
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, for_loop, when, while_loop
from sparsewave.compiler.ir.builder.values import Value, constant, fma, minimum, select
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.planned.segment_panels import Dense, Panel, Share, add, widened
from sparsewave.compiler.kernels.planned.segment_teams import Shelf
from sparsewave.compiler.kernels.planned.segments import Row
from sparsewave.compiler.kernels.schedule import Schedule
from sparsewave.compiler.kernels.unplanned.merge_path import Point, Tile, tiles
from sparsewave.compiler.kernels.unplanned.split_rows import Piece


class _OpenRow(NamedTuple):
    number: Value
    end: Value
    next_end: Value
    """Loaded a row ahead, so that ending a row waits for nothing."""
    sums: Share


@lower.register
def _merged_spmm(op: MergedSpmm, schedule: Schedule) -> None:
    b, c = Dense(op.b), Dense(op.c)
    with tiles(op, schedule.grid(op, op.block_size)) as tile:
        product = _Product(op, tile, b, c)
        begin, end = tile.stretch()
        product.walk(begin, end)
        tile.thread.barrier()
        product.join(begin, end)


class _Product:
    def __init__(self, op: MergedSpmm, tile: Tile, b: Dense, c: Dense) -> None:
        self._op, self._tile = op, tile
        start, vector = tile.panel * tile.tiling.panel, op.vector
        self._c = Panel(tile, c, start)
        width = b.width.to(start.type)  # With the indices' width, an address takes one multiply.
        self._b, self._b_stride = b.elements, width.to_index()
        self._b_column = minimum(start + tile.lane * vector, width - vector).to_index()
        words = tile.thread.workgroup_array(2 * op.block_size * vector, op.alpha.type)
        self._shelf = Shelf(words, tile, self._c.zeros())
        """Every group's head, and then every group's tail."""

    def walk(self, begin: Point, end: Point) -> None:
        """Shelves a stretch's head and its tail, and stores the rows between them.

        The tail ends like any row, and what a last chunk adds after it is never used.
        """
        op, size, group = self._op, self._op.chunk, self._tile.group

        def end_of(row: Value) -> Value:
            beyond = select(row == end.row, end.position, end.position + size)
            return cond(row < end.row, lambda: op.offsets[row + 1], beyond)

        def next_row(row: _OpenRow) -> _OpenRow:
            number = row.number
            following = _OpenRow(number + 1, row.next_end, end_of(number + 2), self._c.zeros())
            is_between = (number > begin.row) & (number < end.row)
            with when(is_between):
                self._store(number, row.sums)
            with when(~is_between):
                place = select(number == end.row, self._tail_of(group), group.to_index())
                self._shelf.put(place, row.sums)
            return following

        def row_at(position: Value, row: _OpenRow) -> _OpenRow:
            return while_loop(lambda row: row.end <= position, initial=row)(next_row)

        def stream(array: Array, first: Value) -> list[Value]:
            left, nothing = end.position - first, constant(0, array.element)
            return [
                cond(left > slot, partial(array.load, first.to_index() + slot), nothing)
                for slot in range(size)
            ]

        first_row = _OpenRow(begin.row, end_of(begin.row), end_of(begin.row + 1), self._c.zeros())
        start = first_row, stream(op.columns, begin.position)

        @for_loop(begin.position, end.position, size, initial=start)
        def walked(first: Value, at: tuple[_OpenRow, list[Value]]) -> tuple[_OpenRow, list[Value]]:
            row, columns = at
            gathered, values = list(map(self._gather, columns)), stream(op.values, first)
            upcoming = stream(op.columns, first + size)
            for slot, (weight, vector) in enumerate(
                zip(widened(values), widened(gathered), strict=True)
            ):
                row = row_at(first + slot, row)
                row = row._replace(sums=[fma(weight, vector, *row.sums)])
            return row, upcoming

        row_at(end.position, walked[0])

    def join(self, begin: Point, end: Point) -> None:
        """Stores the rows that run through several stretches."""
        tile, shelf, zeros = self._tile, self._shelf, self._c.zeros()
        ends_a_split_row = tile.splits(tile.begin) & (tile.begin.row < tile.end.row)
        ending = Piece(self._op, tile, tile.begin.row, ends_a_split_row, zeros)
        continuing = Piece(self._op, tile, tile.end.row, tile.splits(tile.end), zeros)

        def with_earlier_tails(row: Value, place: Value) -> Share:
            @for_loop(tile.first_group_of(row), tile.group, initial=shelf.get(place))
            def total(group: Value, so_far: Share) -> Share:
                return add(so_far, shelf.get(self._tail_of(group)))

            return total

        with when(begin.row < end.row):
            sums = with_earlier_tails(begin.row, tile.group.to_index())
            is_piece = ending.exists & (begin.row == tile.begin.row)
            with when(is_piece):
                ending.hand_in(sums)
            with when(~is_piece):
                self._store(begin.row, sums)
        with when(continuing.exists & (tile.group == tile.tiling.groups_per_block - 1)):
            continuing.hand_in(with_earlier_tails(end.row, self._tail_of(tile.group)))
        for piece in (ending, continuing):
            piece.finish(shelf, self._store)

    def _tail_of(self, group: Value) -> Value:
        return group.to_index() + self._tile.tiling.groups_per_block

    def _gather(self, column: Value) -> Value:
        """This lane's vector of a row of b. Idle lanes and slots load too, which is cheaper."""
        place = column.to_index() * self._b_stride + self._b_column
        return self._b.load(place, width=self._op.vector)

    def _store(self, row: Value, sums: Share) -> None:
        self._c.store(Row(row, constant(1, types.integer(1))), sums, self._op.alpha, self._op.beta)
