"""The traversal of a scatter, which deals out stored entries evenly whatever their rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from sparsewave.compiler.codegen.evaluation import BoundComputation, Scope, Slot
from sparsewave.compiler.codegen.evaluation.dataflow import OF_THE_ENTRY, Leaf
from sparsewave.compiler.codegen.evaluation.monoids import Sum
from sparsewave.compiler.codegen.primitives.blocks import Blocks
from sparsewave.compiler.codegen.primitives.groups import Grid, WaveGroup
from sparsewave.compiler.codegen.primitives.offsets import Offsets
from sparsewave.compiler.codegen.primitives.ranges import Range, unravel
from sparsewave.compiler.codegen.traversals.traversal import ANY, SCALAR, Storage, Traversal
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder.control import when
from sparsewave.compiler.ir.builder.values import Value, ceil_div, constant

_ENTRIES_PER_LANE = 64
"""Where all entries go to one element, a lane combines this many before its wave's one atomic."""


@dataclass(frozen=True, kw_only=True)
class Scatter(Traversal):
    """A thread takes one feature of one entry, and stores its term or combines it atomically."""

    name = "scatter"
    kinds = ("scatter",)
    takes_blocks = True
    uses_waves = False

    def storage(self, op: Compute) -> Mapping[str, str]:
        named = op.named_storage
        features = {"features": SCALAR} if "features" in named else {}
        return {"rows" if "rows" in named else "offsets": ANY, "columns": ANY, **features}

    def emit(self, op: Compute, grid: Grid) -> None:
        terms = _Terms(op)
        if op.combine.exists and terms.share_places and self.block_size % grid.wave_size == 0:
            _by_waves(op, terms, grid)
            return
        with grid.threads(terms.capacity * terms.features) as number:
            entry, feature = unravel(number, [terms.capacity, terms.features])
            with when(terms.stored().holds(entry)):
                _update(op, *terms.at(entry, feature))


class _Term(NamedTuple):
    place: tuple[Value, ...]
    value: Value


class _Terms:
    """The place and the value that a scatter gives for each entry and feature."""

    def __init__(self, op: Compute) -> None:
        self._computation, self._storage = BoundComputation(op), Storage(op)
        self._blocks, flow = Blocks.of(op), self._computation.flow
        *self._indices, self._value = op.term.yielded
        self._rows = None if "rows" in self._storage else Offsets(self._storage["offsets"]).rows()
        self.features = op.named_storage.get("features", constant(1))
        self.capacity = self._storage["columns"].size() * self._blocks.area
        """The host knows only the arrays' length, which may include spare room."""
        self.share_places = all(
            flow.sources(index).isdisjoint({Leaf.ROW, *OF_THE_ENTRY}) for index in self._indices
        )

    def stored(self) -> Range:
        if self._rows is None:
            return Range.up_to(self.capacity)
        begin, end = Offsets(self._storage["offsets"]).positions(constant(0), self._rows)
        return Range(begin * self._blocks.area, end * self._blocks.area)

    def at(self, entry: Value, feature: Value) -> _Term:
        scope = self._scope(entry, feature)
        return _Term(tuple(scope[index][0] for index in self._indices), scope[self._value][0])

    def _scope(self, entry: Value, feature: Value) -> Scope:
        storage, blocks = self._storage, self._blocks
        block, down, across = blocks.place(entry)
        if self._rows is None:
            block_row = storage["rows"][block].to_index()
        else:
            block_row = Offsets(storage["offsets"]).row_at(block, self._rows)
        column = storage["columns"][block].to_index() * blocks.width + across
        slot = Slot(column, row=block_row * blocks.height + down)
        lane = self._computation.scope().bind({Leaf.FEATURE: [feature]})
        return lane.at_slot(slot, storage.at(entry))


def _by_waves(op: Compute, terms: _Terms, grid: Grid) -> None:
    size, [identity] = grid.wave_size * _ENTRIES_PER_LANE, op.identity
    chunks = ceil_div(terms.capacity, size)

    def combine(left: Value, right: Value) -> Value:
        return op.combine.inline(left, right)[0]

    with grid.groups(WaveGroup, chunks * terms.features) as wave:
        number, feature = unravel(wave.item, [chunks, terms.features])
        entries = terms.stored().chunk(number, size)

        @wave.for_loop(entries, initial=identity)
        def part(entry: Value, so_far: Value) -> Value:
            return combine(so_far, terms.at(entry, feature).value)

        total = wave.reduce(part, combine, identity)
        with wave.leader(), when(entries.begin < entries.end):
            _update(op, terms.at(entries.begin, feature).place, total)


def _update(op: Compute, place: tuple[Value, ...], value: Value) -> None:
    [output] = op.outputs
    if not op.combine.exists:
        output[place] = value
    elif Sum.matches(op):
        output.atomic_add(place, value)
    else:
        output.atomic_update(place, lambda old: op.combine.inline(old, value)[0])
