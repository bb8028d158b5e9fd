"""Copies a tile's dense rows into workgroup memory, and reads them back as matrix operands.

A lane's share of any axis of a tile is vectors of 8, which it takes in turn with the other lanes of
its line. That is how a `Tiling` deals features out, so totals are stored as any traversal's are.
"""

import itertools
import math
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.bundle.formats.windows import TILE, VECTOR, staged_size
from sparsewave.bundle.matrix_units import SIDE, MatrixUnit
from sparsewave.compiler.codegen.evaluation import Fetched, Scope, Slot
from sparsewave.compiler.codegen.evaluation.dataflow import Leaf
from sparsewave.compiler.codegen.evaluation.panels import Fragment, Panel
from sparsewave.compiler.codegen.evaluation.products import DenseRow
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import cond, when
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.matrices import MatrixLane
from sparsewave.compiler.ir.builder.values import Value, constant, emit, select, vector_of

Number = TypeVar("Number", int, Value)

_ONE_VECTOR = Tiling(lanes=1, vector=VECTOR, vectors=1, chunk=1, block_size=1)


def shared_out(unit: MatrixUnit, width: int, block_size: int) -> Tiling:
    """Returns the tiling in which a line's lanes cover `width` elements."""
    return Tiling(unit.parts, VECTOR, width // (unit.parts * VECTOR), 1, block_size, deep=True)


def place(unit: MatrixUnit, number: Number) -> Number:
    """Returns where on an axis that element of part 0's share is. Each part's is a vector on."""
    return number // VECTOR * (unit.parts * VECTOR) + number % VECTOR


def runs_of(unit: MatrixUnit, shares: Sequence[Fragment]) -> list[list[Fragment]]:
    """Cuts a lane's shares of its rows into its fragments of 16 x 16 matrices."""
    starts = range(0, len(shares[0]), unit.run)
    return [[share[start : start + unit.run] for share in shares] for start in starts]


def is_finite(scalar: Value) -> Value:
    wide = scalar.to(types.named("f32"))
    return emit("math.absf", [wide], wide.type) < math.inf


class StagedRows:
    """`width` elements of one dense row for each of a tile's columns, in workgroup memory.

    The copy goes through registers in two steps, so that the loads can start a tile ahead.
    """

    def __init__(
        self, row: DenseRow, width: int, scope: Scope, thread: Thread, lane: MatrixLane
    ) -> None:
        self._row, self._width, self._lane, self._unit = row, width, lane, lane.unit
        self._memory = thread.workgroup_array(staged_size(width), row.load.type)
        across, number = width // VECTOR, thread.in_block
        if scope.operand_of(row.load).has_adjacent_features:
            down, first, vector = thread.block_size // across, number // across, number % across
            self._has_work, tiling = first < TILE if down > TILE else None, _ONE_VECTOR
            self._slots = [first % TILE + step for step in range(0, TILE, down)]
        else:  # What is adjacent is the columns, so neighbouring threads take neighbouring slots.
            lanes = thread.block_size // TILE
            self._slots, vector = [number % TILE], number // TILE % across
            self._has_work = number < TILE * across if lanes > across else None
            tiling = replace(_ONE_VECTOR, lanes=lanes, vectors=max(across // lanes, 1))
        start, steps = vector * VECTOR, range(0, tiling.panel, tiling.lanes * VECTOR)
        firsts = [self._row_start(slot) + start for slot in self._slots]
        self._targets = [first + step if step else first for first in firsts for step in steps]
        panel = Panel(tiling, start, constant(width))
        if row.axis is Leaf.FEATURE:  # What lies past the last feature is never stored.
            features = scope.panels[Leaf.FEATURE]
            start += features.first - lane.part * VECTOR
            panel = replace(panel, first=start, extent=features.extent, clamps=True)
        self._scope = scope.bind({}, {row.axis: panel})

    def columns(self, tile_columns: Array, tile: Value) -> list[Value]:
        """Loads the columns whose rows this thread copies."""
        return [tile_columns[tile * TILE + slot] for slot in self._slots]

    def fetch(self, columns: Sequence[Value]) -> list[Fetched]:
        needed = self._scope.flow.under(self._row.roots)
        return [self._scope.fetch(Slot(each), Fetched(None, None), needed) for each in columns]

    def store(
        self, columns: Sequence[Value], fetched: Sequence[Fetched], only_finite: Value | None = None
    ) -> None:
        """Ends the copy. Where `only_finite` holds, infinities and NaNs become zeros."""
        scopes = map(self._scope.at_slot, map(Slot, columns), fetched)
        vectors = [
            vector_of(share[at : at + VECTOR])
            for share in map(self._row.evaluate, scopes)
            for at in range(0, len(share), VECTOR)
        ]
        if only_finite is not None:
            given = vectors
            vectors = cond(only_finite, lambda: list(map(_finite_part, given)), given)
        with when(self._has_work):
            for target, vector in zip(self._targets, vectors, strict=True):
                self._memory.store(target, vector)

    def dot_products(self, left: Sequence[Value]) -> list[Fragment]:
        """Returns the lane's share of `left @ staged.T`, given `left` in steps of 16 columns."""
        lane, unit = self._lane, self._unit
        shares: list[Fragment] = [[] for _ in lane.rows]
        rows = [self._row_start(at // unit.run * VECTOR + at % unit.run) for at in lane.right_rows]
        for number in range(0, TILE // unit.parts, unit.run):
            offset = self._row_start(place(unit, number))
            parts = [
                runs_of(unit, [self._share(row + part * VECTOR, offset) for row in rows])
                for part in lane.right_parts
            ]
            totals = [[constant(0, types.named("f32"))] * unit.run] * unit.rows
            for operand, *runs in zip(left, *parts, strict=True):
                right = [[each for run in row for each in run] for row in zip(*runs, strict=True)]
                totals = lane.multiply(operand, right, totals)
            shares = [share + run for share, run in zip(shares, totals, strict=True)]
        return shares

    def weighted_sums(
        self, weights: Sequence[Sequence[Fragment]], sums: Sequence[Fragment]
    ) -> list[Fragment]:
        """Returns the lane's share of `sums + sum(weights) @ staged`.

        The right operand needs one feature of several rows. So adjacent features go to different
        products, which lets a lane load them together.
        """
        lane, unit, count = self._lane, self._unit, self._width // SIDE
        starts = [
            at // unit.run * VECTOR + place(unit, at % unit.run * count) for at in lane.right_rows
        ]
        parts = [part * self._row_start(VECTOR) for part in lane.right_parts]
        totals = [[each[at::count] for each in sums] for at in range(count)]
        for step, runs in enumerate(zip(*(runs_of(unit, each) for each in weights), strict=True)):
            numbers = range(step * unit.run, (step + 1) * unit.run)
            offsets = [self._row_start(place(unit, number)) for number in numbers]
            loaded = [
                [self._load(start + part + offset, count) for part in parts for offset in offsets]
                for start in starts
            ]
            for left, at in itertools.product(map(lane.left, runs), range(count)):
                right = [[features[at] for features in row] for row in loaded]
                totals[at] = lane.multiply(left, right, totals[at])
        return [
            [scalar for adjacent in zip(*runs, strict=True) for scalar in adjacent]
            for runs in zip(*totals, strict=True)
        ]

    def _share(self, start: Value, offset: int) -> Fragment:
        """Constant offsets are added last, so that they become immediates and take no register."""
        numbers = range(0, self._width // self._unit.parts, VECTOR)
        addresses = (start + (offset + place(self._unit, number)) for number in numbers)
        return [scalar for address in addresses for scalar in self._load(address, VECTOR)]

    def _load(self, address: Value, count: int) -> Fragment:
        return self._memory.load(address, width=count).elements()

    def _row_start(self, slot: Number) -> Number:
        """Lanes read neighbouring rows at once, and rows 8 apart. Gaps put those in other banks."""
        gap = VECTOR * (2 if self._row.axis is Leaf.FEATURE else 4)
        return slot * (self._width + VECTOR) + slot // VECTOR * gap


def _finite_part(vector: Value) -> Value:
    return select(is_finite(vector), vector, 0)
