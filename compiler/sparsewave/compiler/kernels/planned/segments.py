"""The walk over segments that the tuned SpMM, SDDMM and attention share.

`bundle.layouts.segments` describes the arrays and defines the words.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from sparsewave.bundle.layouts.segments import ABSENT, WIDEST_ACCESS, Tiling
from sparsewave.compiler.dialect.segmented import Segmented
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import Carry, cond, when, while_loop
from sparsewave.compiler.ir.builder.launch import Thread, launch
from sparsewave.compiler.ir.builder.values import Value, constant
from sparsewave.compiler.kernels.schedule import Schedule

Gathered = TypeVar("Gathered")


def is_present(row_or_column: Value) -> Value:
    return row_or_column > ABSENT


class Row(NamedTuple):
    """A row of a dense operand, as a slot or a segment names it."""

    number: Value
    is_present: Value

    @staticmethod
    def of(number: Value) -> "Row":
        return Row(number, is_present(number))


class Chunk(NamedTuple):
    """A segment's entries for one step."""

    first: Value
    """How many of the segment's entries come before them."""
    slot: Value
    rows: list[Row]


class _Step(NamedTuple):
    """A chunk whose loads are under way, and the next one's columns."""

    first: Value
    slot: Value
    columns: list[Value]
    gathered: Any = ()
    upcoming: Sequence[Value] = ()

    def chunk(self) -> Chunk:
        """Made anew, since a loop that carries conditions compiles badly."""
        return Chunk(self.first, self.slot, list(map(Row.of, self.columns)))


class Group(Protocol):
    """Lanes that stand side by side across the dense columns, as one of them sees it."""

    tiling: Tiling
    lane: Value


class Segment:
    """A segment in one panel, as a lane of its group sees it.

    Its numbers have the type of the plan's indices. Where that is 32 bits, so is their arithmetic.
    """

    def __init__(self, op: Segmented, thread: Thread, blocks: Value) -> None:
        self._columns, self._starts = op.slot_columns, op.slice_starts
        self.thread = thread
        self.tiling = tiling = op.tiling
        index = self._starts.element
        in_block = thread.in_block.to(index)
        self.panel, self.block = divide(thread.block.to(index), blocks.to(index))
        self.lane = in_block % tiling.lanes
        self.number = self.block * tiling.groups_per_block + in_block // tiling.lanes
        self.groups_per_slice = thread.wave_size // tiling.lanes
        self.row = Row.of(op.segment_rows[self.number])

    def stream(self, array: Array, slot: Value) -> list[Value]:
        """A chunk's elements of an array of slots, in as few loads as can be."""
        size = self.tiling.chunk
        width = min(size, WIDEST_ACCESS * 8 // types.bits(array.element))
        starts = (slot.to_index() + at for at in range(0, size, width))
        loads = [array.load(start, width=width, streaming=True) for start in starts]
        return [element for loaded in loads for element in loaded.elements()]

    def walk(
        self, gather: Callable[[Chunk], Gathered], initial: Carry
    ) -> Callable[[Callable[[Chunk, Gathered, Carry], Carry]], Carry]:
        """A `control.for_loop` over the chunks, and over what `gather` loads for each.

        A step starts its loads, and that of the next step's columns, in the trip before the one
        that uses them. So it waits once, however the assembler orders instructions. The first step
        needs nothing from `slice_starts`. A wave's lanes all make the same number of steps.
        """
        groups, size = self.groups_per_slice, self.tiling.chunk
        head = self.stream(self._columns, self.number * size)
        slice_, slices = (self.number // groups).to_index(), self._starts.size() - 1
        begin, end = self._starts[slice_], self._starts[slice_ + 1]
        later = ((slices.to(begin.type) + begin) * groups + self.number % groups) * size
        last = (end - begin) * size

        def start(first: Value, slot: Value, columns: list[Value]) -> _Step:
            # Were the gathering last, LLVM would move its loads to their uses.
            gathered = gather(_Step(first, slot, columns).chunk())
            fetch = partial(self.stream, self._columns, later + first * groups)
            return _Step(first, slot, columns, gathered, cond(first < last, fetch, columns))

        def build(visit: Callable[[Chunk, Gathered, Carry], Carry]) -> Carry:
            beginning = (
                constant(1, types.integer(1)),
                start(last.like(0), self.number * size, head),
                initial,
            )

            @while_loop(lambda carried: carried[0], initial=beginning)
            def walked(carried: tuple[Value, _Step, Carry]) -> tuple[Value, _Step, Carry]:
                _, step, state = carried
                state, first = visit(step.chunk(), step.gathered, state), step.first
                advance = partial(start, first + size, later + first * groups, list(step.upcoming))
                return first < last, cond(first < last, advance, step), state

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
    times = cond(count >= divisor, lambda: count // divisor, count.like(0))
    return times, count - times * divisor
