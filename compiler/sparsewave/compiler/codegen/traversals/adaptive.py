"""A traversal of plain CSR that needs no knowledge of the rows' lengths.

A block takes consecutive rows. Each row goes to the smallest set of threads that soon finishes it:
a *span* of lane groups, a wave, or the whole block. A row that is too long even for a block is
split among extra blocks, each of which takes an equal *window* of all the positions.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sparsewave.bundle.formats.tiling import SHUFFLE_REACH
from sparsewave.compiler.codegen.evaluation import BoundComputation
from sparsewave.compiler.codegen.evaluation.dataflow import Leaf
from sparsewave.compiler.codegen.primitives.groups import BlockGroup, Grid
from sparsewave.compiler.codegen.primitives.offsets import Offsets
from sparsewave.compiler.codegen.primitives.ranges import Range, divide
from sparsewave.compiler.codegen.traversals.row_block import WAVE_SHARE, WINDOWS, RowBlock, Windows
from sparsewave.compiler.codegen.traversals.traversal import ANY, Storage, TiledTraversal
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array, device_buffer
from sparsewave.compiler.ir.builder.control import flatten, for_loop, when
from sparsewave.compiler.ir.builder.values import Value, ceil_div, constant, maximum, minimum

_RESIDENT_THREADS = 2**18


@dataclass(frozen=True, kw_only=True)
class Adaptive(TiledTraversal):
    """A span has as many lane groups as give each about `share` entries of an average row.

    With `rows_per_block`, it is one launch whose grid depends on the rows alone, and no row is
    split. Without that, the host picks the number from the sizes, and allocates a small workspace.
    """

    name = "adaptive"

    share: int = 6
    most: int = 18
    """A span takes a row of so many entries for each of its groups, or of twice the average."""
    rows_per_block: int = 0

    def storage(self, op: Compute) -> Mapping[str, str]:
        return {"offsets": ANY, "columns": ANY}

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        yield from super().objections(op, wave_size)
        for name, least in (("share", 1), ("most", 1), ("rows_per_block", 0)):
            if not least <= getattr(self, name) <= 2**16:
                yield f"needs '{name}' to be from {least} to {2**16}, not {getattr(self, name)}"

    def emit(self, op: Compute, grid: Grid) -> None:
        computation = BoundComputation(op, self.tiling, is_tuned=True)
        rows = Offsets(Storage(op)["offsets"]).rows()
        (self._over_rows if self.rows_per_block else self._with_windows)(computation, grid, rows)

    def _over_rows(self, computation: BoundComputation, grid: Grid, rows: Value) -> None:
        """Each block picks its span from its own rows, and may make several passes over them."""
        height, groups = self.rows_per_block, self.tiling.groups_per_block
        with grid.groups(BlockGroup, ceil_div(rows, height) * computation.panels) as group:
            number, block = _numbered(computation, group)
            own = Range(number * height, minimum((number + 1) * height, rows))
            mean = block.entries_of(own) // height
            to_fill = (groups // height or 1).bit_length() - 1
            log_span = maximum(_log2(mean // self.share, SHUFFLE_REACH // self.lanes), to_fill)
            most, step = self._most(log_span, mean), (mean.like(groups) >> log_span).to_index()

            @for_loop(own.begin, own.end, step, initial=mean.like(0))
            def longest(first: Value, so_far: Value) -> Value:
                if (self.lanes << to_fill) > SHUFFLE_REACH:  # Such spans meet in workgroup memory.
                    group.thread.barrier()
                return maximum(so_far, block.take_short_rows(Range(first, own.end), log_span, most))

            block.take_long_rows(own, longest, most, None)

    def _with_windows(self, computation: BoundComputation, grid: Grid, rows: Value) -> None:
        entries, panels = Storage(computation.op)["columns"].size(), maximum(computation.panels, 1)
        mean, groups = minimum(entries // maximum(rows, 1), 2**27), self.tiling.groups_per_block
        to_fill = minimum(
            constant(_RESIDENT_THREADS) // maximum(rows * panels * self.lanes, 1), mean // 2
        )
        span = minimum(mean // self.share, SHUFFLE_REACH // self.lanes)
        if self.lanes == 1:  # Up to four lanes pay sooner, since their loads are adjacent.
            span = maximum(span, minimum((mean + 1) // 4, 4))
        log_span = _log2(maximum(span, to_fill), groups)
        height, limit = constant(groups) // _exp2(log_span, groups), constant(WINDOWS) // panels
        # No row that a span or a wave takes is longer than a window.
        size = maximum(
            entries // maximum(limit, 1) + 1, maximum(mean * 2, groups * max(self.most, WAVE_SHARE))
        )

        may_split = minimum(_row_limit(computation, entries) // (size + 1), 1)
        blocks = minimum(entries // size + 1, limit) * may_split

        scalars = [] if computation.op.kind == "map" else flatten(computation.reduction.identity())
        word = types.integer(max((types.bits(scalar.type) for scalar in scalars), default=32))
        counters = WINDOWS * self.lanes
        with device_buffer(counters * (1 + len(scalars)), word) as workspace:
            if scalars:
                with when(blocks != 0), grid.helper("zero").threads(constant(counters)) as place:
                    workspace[place + counters * len(scalars)] = 0
            windows = Windows(size, blocks, workspace)
            count = (windows.blocks + ceil_div(rows, height)) * computation.panels
            with grid.groups(BlockGroup, count) as group:
                number, block = _numbered(computation, group)
                with when(number >= windows.blocks):  # The windows come first: they take longest.
                    first = (number - windows.blocks) * height
                    own = Range(first, minimum(first + height, rows))
                    log_span = log_span.to(types.integer(32))
                    most = self._most(log_span, mean.to(log_span.type))
                    block.take_long_rows(
                        own, block.take_short_rows(own, log_span, most), most, windows
                    )
                with when(number < windows.blocks):
                    block.take_window(number, windows, rows)

    def _most(self, log_span: Value, mean: Value) -> Value:
        return maximum(mean.like(self.most) << log_span, mean * 2)


def _row_limit(computation: BoundComputation, entries: Value) -> Value:
    """Returns the most entries of a row without duplicates. A longer row is only slower."""
    flow = computation.flow
    for load in filter(flow.is_direct_load, flow.producers.values()):
        array, *indices = load.operands
        for axis in (at for at, index in enumerate(indices) if flow.source(index) is Leaf.COLUMN):
            entries = minimum(entries, Array(array).size(axis))
    return entries


def _numbered(computation: BoundComputation, group: BlockGroup) -> tuple[Value, RowBlock]:
    """Returns the block's number among those of its panel, and the block."""
    number, panel = divide(
        *(each.to(types.integer(32)) for each in (group.item, computation.panels))
    )
    return number.to_index(), RowBlock(computation, group.thread, panel)


def _log2(number: Value, limit: int) -> Value:
    """Returns log2 of `number`, or of `limit`, rounded down, in arithmetic that formulas have."""
    return sum(
        (minimum(number // 2**level, 1) for level in range(1, limit.bit_length())), number.like(0)
    )


def _exp2(power: Value, limit: int) -> Value:
    """Undoes `_log2`."""
    levels = range(1, limit.bit_length())
    return sum((minimum(power // level, 1) * 2 ** (level - 1) for level in levels), power.like(1))
