"""The traversal of `bundle.formats.segments`, which describes the arrays and defines the words."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, TypeVar

from sparsewave.bundle.formats.segments import (
    LARGEST_IN_BLOCK,
    LARGEST_IN_SLICE,
    OWN_SPAN,
    SPAN_MASK,
)
from sparsewave.bundle.formats.split_rows import PART_FIELDS
from sparsewave.bundle.formats.tiling import ABSENT, WIDEST_ACCESS, Tiling
from sparsewave.compiler.codegen.evaluation import BoundComputation, Fetched, Scope, Slot, State
from sparsewave.compiler.codegen.evaluation.dataflow import Leaf
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.primitives.lane_groups import (
    LaneGroup,
    Span,
    combined_by_last,
)
from sparsewave.compiler.codegen.primitives.ranges import divide
from sparsewave.compiler.codegen.traversals.chunks import ChunkLoads, ChunkMap
from sparsewave.compiler.codegen.traversals.traversal import (
    INDEX,
    SPLIT_ROWS,
    MultiHeadTraversal,
    Storage,
)
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import Carry, cond, when, while_loop
from sparsewave.compiler.ir.builder.launch import Thread, launch
from sparsewave.compiler.ir.builder.values import Value, constant

Loaded = TypeVar("Loaded")


@dataclass(frozen=True, kw_only=True)
class Segments(MultiHeadTraversal):
    """Each lane group walks one segment of a row, a chunk at a time, and loads a step ahead."""

    name = "segments"

    def storage(self, op: Compute) -> Mapping[str, str]:
        common = dict.fromkeys(("slot_columns", "slice_starts", "segment_rows"), INDEX)
        if op.kind == "map":
            return {**common, "segment_positions": INDEX}
        entries = {"slot_entries": INDEX} if BoundComputation.reads(op, Leaf.ENTRY) else {}
        return {**common, "segment_spans": "i16", **SPLIT_ROWS, **entries}

    def values_name(self, op: Compute) -> str:
        return "values" if op.kind == "map" else "slot_values"

    def emit(self, op: Compute, grid: Grid) -> None:
        tiling, storage = self.tiling, Storage(op)
        computation = BoundComputation(op, tiling, is_tuned=True)
        blocks = storage["segment_rows"].size() // tiling.groups_per_block
        count = blocks * computation.panels
        with (
            launch(count, grid.block_size, grid.wave_size, grid.name) as thread,
            when(thread.block < count),
        ):
            segment = _Segment(storage, thread, tiling, blocks)
            (_map if op.kind == "map" else _reduce)(computation, storage, segment)


class _Chunk(NamedTuple):
    """A segment's entries for one step."""

    first: Value
    """How many of the segment's entries come before them."""
    slot: Value
    columns: list[Value]
    entries: list[Value]
    """Their numbers, if the format has them."""

    def slots(self) -> list[Slot]:
        """Returns the slots.

        Their conditions are rebuilt: a loop that carries them compiles badly.
        """
        return [Slot(column, column > ABSENT) for column in self.columns]


class _Step(NamedTuple):
    """A chunk whose loads are under way, and the next one's columns and entry numbers."""

    chunk: _Chunk
    loaded: Any
    upcoming: list[list[Value]]


class _Segment:
    """A segment in one panel, as a lane of its group sees it.

    Its numbers have the type of the format's indices. If that is 32 bits, so is their arithmetic.
    """

    def __init__(self, storage: Storage, thread: Thread, tiling: Tiling, blocks: Value) -> None:
        self._storage, self._tiling = storage, tiling
        index = storage["slice_starts"].element
        in_block = thread.in_block.to(index)
        self.panel, self.block = divide(thread.block.to(index), blocks.to(index))
        self.group = LaneGroup(thread, tiling, in_block % tiling.lanes)
        self.number = self.block * tiling.groups_per_block + in_block // tiling.lanes
        self._row = storage["segment_rows"][self.number]

    def scope(self, computation: BoundComputation) -> Scope:
        lane = computation.scope(self.panel, self.group)
        return lane.at_row(self._row, self._row > ABSENT).hoisted()

    def stream(self, array: Array | None, slot: Value) -> list[Value]:
        """Returns a chunk's elements of an array of slots, in as few loads as can be."""
        if array is None:
            return []
        size = self._tiling.chunk
        width = min(size, WIDEST_ACCESS * 8 // types.bits(array.element))
        starts = (slot.to_index() + at for at in range(0, size, width))
        loads = [array.load(start, width=width, streaming=True) for start in starts]
        return [element for loaded in loads for element in loaded.elements()]

    def walk(
        self,
        fetch: Callable[[_Chunk], Loaded],
        visit: Callable[[_Chunk, Loaded, Carry], Carry],
        initial: Carry,
    ) -> Carry:
        """Folds `visit` over the chunks, and over what `fetch` loads for each.

        A step starts its loads, and that of the next step's columns, in the trip before the one
        that uses them. So it waits once, however the assembler orders instructions. The first step
        needs nothing from `slice_starts`. A wave's lanes all make the same number of steps.
        """
        size, starts = self._tiling.chunk, self._storage["slice_starts"]
        groups = self.group.thread.wave_size // self._tiling.lanes
        head = self._indices(self.number * size)
        slice_, slices = (self.number // groups).to_index(), starts.size() - 1
        begin, end = starts[slice_], starts[slice_ + 1]
        later = ((slices.to(begin.type) + begin) * groups + self.number % groups) * size
        last = (end - begin) * size

        def start(first: Value, slot: Value, indices: list[list[Value]]) -> _Step:
            # Were the fetching last, LLVM would move its loads to their uses.
            loaded = fetch(chunk := _Chunk(first, slot, *indices))
            upcoming = cond(first < last, partial(self._indices, later + first * groups), indices)
            return _Step(chunk, loaded, upcoming)

        beginning = start(last.like(0), self.number * size, head)

        @while_loop(lambda carried: carried[0], initial=(_true(), beginning, initial))
        def walked(carried: tuple[Value, _Step, Carry]) -> tuple[Value, _Step, Carry]:
            _, step, state = carried
            state, first = visit(step.chunk, step.loaded, state), step.chunk.first
            advance = partial(start, first + size, later + first * groups, step.upcoming)
            return first < last, cond(first < last, advance, step), state

        return walked[-1]

    def _indices(self, slot: Value) -> list[list[Value]]:
        return [self.stream(self._storage.get(n), slot) for n in ("slot_columns", "slot_entries")]


def _map(computation: BoundComputation, storage: Storage, segment: _Segment) -> None:
    start = storage["segment_positions"][segment.number]
    chunks = ChunkMap(computation, segment.scope(computation), segment.group)

    def store(chunk: _Chunk, loads: ChunkLoads, _: None) -> None:
        chunks.store(chunk.slots(), loads)

    segment.walk(lambda chunk: chunks.fetch(start + chunk.first, chunk.slots()), store, None)


def _reduce(computation: BoundComputation, storage: Storage, segment: _Segment) -> None:
    """Reduces each row: its segments combine by shuffles, workgroup memory, then the workspace."""
    spans = storage["segment_spans"][segment.number]  # Loaded first, so that the walk hides it.
    row, reduction, group = segment.scope(computation), computation.reduction, segment.group

    def fetch(chunk: _Chunk) -> list[Fetched]:
        nothing: Sequence[None] = [None] * len(chunk.columns)
        values = segment.stream(storage.get("slot_values"), chunk.slot) or nothing
        return list(map(row.fetch, chunk.slots(), map(Fetched, values, chunk.entries or nothing)))

    def fold(chunk: _Chunk, fetched: list[Fetched], so_far: State) -> State:
        return reduction.fold(so_far, row.at_chunk(chunk.slots(), fetched))

    state = segment.walk(fetch, fold, reduction.identity())
    fields = (OWN_SPAN, LARGEST_IN_SLICE, LARGEST_IN_BLOCK)
    lanes = group.lane.like(group.tiling.lanes)
    span = Span(group, *(lanes << (spans.to(lanes.type) >> at & SPAN_MASK) for at in fields))
    state = span.reduce(state, reduction.combine)
    with when(span.leads()):
        is_part = segment.block.to_index() * PART_FIELDS < storage["split_rows"].size()
        across_blocks = partial(
            combined_by_last, storage, group, segment.block, segment.panel, state, reduction.combine
        )
        is_whole, state = cond(is_part, across_blocks, (_true(), state))
        with when(is_whole):
            computation.store_row(row, state)


def _true() -> Value:
    return constant(1, types.integer(1))
