"""The walk over segments that the tuned SpMM, SDDMM and attention share.

`bundle.layouts.segments` describes the arrays and defines the words.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, TypeVar

from sparsewave.bundle.layouts.segments import ABSENT, WIDEST_ACCESS
from sparsewave.compiler.dialect.segmented import Segmented
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import Carry, choose, repeat_while, when
from sparsewave.compiler.ir.builder.launch import Thread, launch
from sparsewave.compiler.ir.builder.values import Value, constant
from sparsewave.compiler.kernels.schedule import Schedule

Gathered = TypeVar("Gathered")
_Slots = list[list[Value]]
"""A chunk's slots as they are loaded: for each array, its vectors."""


class Chunk(NamedTuple):
    """A segment's entries for one step."""

    first: Value
    """How many of the segment's entries come before them."""
    columns: list[Value]
    values: list[Value]
    """In the type in which they are summed; none if the walk was given none."""


def is_present(row_or_column: Value) -> Value:
    return row_or_column > ABSENT


class _Step(NamedTuple):
    """A chunk whose loads are under way."""

    first: Value
    slots: _Slots
    gathered: Any
    upcoming: _Slots


class Segment:
    """A segment in one panel, as a lane of its group sees it.

    Its numbers have the type of the plan's indices. Where that is 32 bits, so is their arithmetic.
    """

    def __init__(self, op: Segmented, thread: Thread, blocks: Value) -> None:
        self._columns, self._starts = op.slot_columns, op.slice_starts
        self.thread = thread
        self.tiling = tiling = op.tiling
        index = self._starts.element
        self.in_block = thread.in_block.to(index)
        self.panel, self.block = divide(thread.block.to(index), blocks.to(index))
        self.lane = self.in_block % tiling.lanes
        self.number = self.block * tiling.groups_per_block + self.in_block // tiling.lanes
        self.groups_per_slice = thread.wave_size // tiling.lanes
        self.row = op.segment_rows[self.number]

    def walk(
        self, gather: Callable[[Chunk], Gathered], initial: Carry, values: Array | None = None
    ) -> Callable[[Callable[[Chunk, Gathered, Carry], Carry]], Carry]:
        """A `control.fold` over the chunks, and over what `gather` loads for each.

        A step starts its loads and fetches the next step's slots, all in the trip before the one
        that uses them. So it waits once, however the assembler orders instructions. The first step
        needs nothing from `slice_starts`. A wave's lanes all make the same number of steps.
        """
        groups, size = self.groups_per_slice, self.tiling.chunk
        streams = [self._columns] if values is None else [self._columns, values]

        def fetch(slot: Value) -> _Slots:
            return [_stream(array, slot.to_index(), size) for array in streams]

        head = fetch(self.number * size)
        slice_, slices = (self.number // groups).to_index(), self._starts.size() - 1
        begin, end = self._starts[slice_], self._starts[slice_ + 1]
        later = ((slices.to(begin.type) + begin) * groups + self.number % groups) * size
        last = (end - begin) * size

        def start(first: Value, slots: _Slots) -> _Step:
            gathered = gather(_unpacked(first, slots))
            upcoming = choose(first < last, lambda: fetch(later + first * groups), slots)
            return _Step(first, slots, gathered, upcoming)

        def build(visit: Callable[[Chunk, Gathered, Carry], Carry]) -> Carry:
            beginning = (constant(1, types.integer(1)), start(last.like(0), head), initial)

            @repeat_while(lambda carried: carried[0], initial=beginning)
            def walked(carried: tuple[Value, _Step, Carry]) -> tuple[Value, _Step, Carry]:
                _, step, state = carried
                state = visit(_unpacked(step.first, step.slots), step.gathered, state)
                goes_on = step.first < last
                following = choose(goes_on, lambda: start(step.first + size, step.upcoming), step)
                return goes_on, following, state

            return walked[-1]

        return build


@contextmanager
def segments(op: Segmented, schedule: Schedule, panels: Value) -> Iterator[Segment]:
    """Launches a kernel whose body a group runs for each segment in each of `panels`."""
    tiling = op.tiling
    blocks = op.segment_rows.size() // tiling.groups_per_block
    grid = blocks * panels
    with (
        launch(grid, tiling.block_size, schedule.wave_size, op.kernel_name) as thread,
        when(thread.block < grid),
    ):
        yield Segment(op, thread, blocks)


def divide(count: Value, divisor: Value) -> tuple[Value, Value]:
    """Quotient and remainder. A division is slow, and often there is only one panel."""
    times = choose(count >= divisor, lambda: count // divisor, count.like(0))
    return times, count - times * divisor


def _stream(array: Array, slot: Value, count: int) -> list[Value]:
    """`count` elements from `slot` on, in as few loads as can be."""
    width = min(count, WIDEST_ACCESS * 8 // types.bits(array.element))
    return [array.load(slot + at, width=width, streaming=True) for at in range(0, count, width)]


def _unpacked(first: Value, slots: _Slots) -> Chunk:
    columns, *rest = ([one for loaded in loads for one in loaded.elements()] for loads in slots)
    values = [value.to(types.accumulator(value.type)) for stream in rest for value in stream]
    return Chunk(first, columns, values)
