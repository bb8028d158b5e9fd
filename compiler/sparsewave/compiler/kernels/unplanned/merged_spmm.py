"""SpMM along the merge path. Sums meet in a fixed order, and nothing needs zeroing.

A stretch's *head* is its sum for the first row that it ends, and its *tail* that for the row which
it leaves open. A row is the tails of the stretches that it runs through, plus the next one's head.
Stretches meet in workgroup memory. Tiles leave their own heads and tails in `partials`, and their
first rows in `first_rows`, for a second launch.
"""

from functools import partial
from typing import NamedTuple

from sparsewave.compiler.dialect.unplanned import MergedSpmm
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import choose, fold, repeat_while, when
from sparsewave.compiler.ir.builder.values import Value, constant, fma, maximum, minimum, select
from sparsewave.compiler.kernels.lowering import lower
from sparsewave.compiler.kernels.planned.segment_panels import Dense, Panel, Share, add, widened
from sparsewave.compiler.kernels.planned.segment_teams import Shelf
from sparsewave.compiler.kernels.planned.segments import Row
from sparsewave.compiler.kernels.schedule import Schedule
from sparsewave.compiler.kernels.unplanned.merge_path import Member, Path, Point, members

_HEAD, _TAIL = 0, 1


class _OpenRow(NamedTuple):
    number: Value
    end: Value
    next_end: Value
    """Loaded a row ahead, so that ending a row waits for nothing."""
    sums: Share


@lower.register
def _merged_spmm(op: MergedSpmm, schedule: Schedule) -> None:
    path, b, c = Path(op), Dense(op.b), Dense(op.c)
    grid = schedule.grid(op, op.block_size)
    with members(op, path, grid) as member:
        _Tile(op, path, member, b, c).multiply()
    with members(op, path, grid.helper("join")) as member:
        _Tile(op, path, member, b, c).join()


class _Tile:
    def __init__(self, op: MergedSpmm, path: Path, member: Member, b: Dense, c: Dense) -> None:
        self._op, self._path, self._member = op, path, member
        self._groups = member.tiling.groups_per_block
        start = member.panel * member.tiling.panel
        self._c, vector = Panel(member, c, start), member.tiling.vector
        width = b.width.to(start.type)  # With the indices' width, an address takes one multiply.
        self._b, self._b_stride = b.elements, width.to_index()
        self._b_column = minimum(start + member.lane * vector, width - vector).to_index()
        self._partials = Shelf(op.partials, member, self._c.zeros())

    def multiply(self) -> None:
        """Stores the rows that lie within the tile, and hands in its head and its tail."""
        member, first = self._member, self._member.tile * self._groups
        heads, tails, own = self._shared(), self._shared(), member.group.to_index()
        begin, end = self._path.ends_of(first + member.group)
        tails.put(own, self._walk(begin, end, heads))
        member.thread.barrier()

        def with_tails(sums: Share, origin: Value) -> Share:
            @fold(maximum(origin - first, 0), member.group, initial=sums)
            def total(group: Value, so_far: Share) -> Share:
                return add(so_far, tails.get(group.to_index()))

            return total

        with when(begin.row < end.row):
            origin = self._path.first_stretch_of(begin.row)
            head = with_tails(heads.get(own), origin)
            with when(origin >= first):
                self._store(begin.row, head)
            with when(origin < first):
                self._partials.put(self._place(member.tile, _HEAD), head)
        with when(member.group.equals(self._groups - 1)):
            tail = with_tails(tails.get(own), self._path.first_stretch_of(end.row))
            self._partials.put(self._place(member.tile, _TAIL), tail)
        with when(member.thread.in_block.equals(0) & member.panel.equals(0)):
            self._op.first_rows[member.tile] = begin.row

    def join(self) -> None:
        """Stores the row that ends in this tile and began in an earlier one, if there is one."""
        member, shares = self._member, self._shared()
        row = self._op.first_rows[member.tile]
        first = self._path.first_stretch_of(row) // self._groups
        last = self._path.last_stretch_of(row) // self._groups
        with when((first < last) & last.equals(member.tile)):

            @fold(first + member.group, last + 1, self._groups, initial=self._c.zeros())
            def share(tile: Value, so_far: Share) -> Share:
                kind = (tile < last).to(tile.type, signed=False) * _TAIL
                return add(so_far, self._partials.get(self._place(tile, kind)))

            shares.put(member.group.to_index(), share)
            member.thread.barrier()
            with when(member.group.equals(0)):
                count = minimum(last + 1 - first, self._groups).to_index()
                self._store(row, shares.merged(count.like(0), count, add))

    def _walk(self, begin: Point, end: Point, heads: Shelf) -> Share:
        """Shelves a stretch's head, stores the other rows that it ends, and returns its tail."""
        op, size, zeros = self._op, self._member.tiling.chunk, self._c.zeros()

        def end_of(row: Value) -> Value:
            beyond_reach = end.position + size
            return choose(row < end.row, lambda: op.offsets[row + 1], beyond_reach)

        def next_row(row: _OpenRow) -> _OpenRow:
            following = _OpenRow(row.number + 1, row.next_end, end_of(row.number + 2), zeros)
            with when(row.number.equals(begin.row)):
                heads.put(self._member.group.to_index(), row.sums)
            with when(row.number.differs(begin.row)):
                self._store(row.number, row.sums)
            return following

        def row_at(position: Value, row: _OpenRow) -> _OpenRow:
            return repeat_while(lambda row: row.end <= position, initial=row)(next_row)

        def stream(array: Array, first: Value) -> list[Value]:
            left, nothing = end.position - first, constant(0, array.element)
            return [
                choose(left > slot, partial(array.load, first.to_index() + slot), nothing)
                for slot in range(size)
            ]

        first_row = _OpenRow(begin.row, end_of(begin.row), end_of(begin.row + 1), zeros)
        start = first_row, stream(op.columns, begin.position)

        @fold(begin.position, end.position, size, initial=start)
        def walked(first: Value, at: tuple[_OpenRow, list[Value]]) -> tuple[_OpenRow, list[Value]]:
            row, columns = at
            gathered, values = list(map(self._gather, columns)), stream(op.values, first)
            upcoming = stream(op.columns, first + size)
            for slot, (weight, vector) in enumerate(
                zip(widened(values), widened(gathered), strict=True)
            ):
                row = row_at(first + slot, row)
                (total,) = row.sums
                added = fma(weight, vector, total)
                row = row._replace(sums=[select(end.position - first > slot, added, total)])
            return row, upcoming

        return row_at(end.position, walked[0]).sums

    def _gather(self, column: Value) -> Value:
        """This lane's vector of a row of b. Idle lanes and slots load too, which is cheaper."""
        place = column.to_index() * self._b_stride + self._b_column
        return self._b.load(place, width=self._member.tiling.vector)

    def _shared(self) -> Shelf:
        """A place for each group, in workgroup memory."""
        member = self._member
        words = member.tiling.block_size * member.tiling.vector
        array = member.thread.workgroup_array(words, self._op.alpha.type)
        return Shelf(array, member, self._c.zeros())

    def _place(self, tile: Value, kind: Value | int) -> Value:
        return ((tile * self._member.panels + self._member.panel) * 2 + kind).to_index()

    def _store(self, row: Value, sums: Share) -> None:
        self._c.store(Row(row, constant(1, types.integer(1))), sums, self._op.alpha, self._op.beta)
