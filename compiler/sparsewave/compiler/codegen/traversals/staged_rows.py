"""A tile's dense rows in workgroup memory, laid out as the operands of a matrix product.

A lane's share of any axis of a tile is vectors of 8, which it takes in turn with the other lanes of
its line. That is how a `Tiling` deals features out, so totals are stored as any traversal's are.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TypeVar

from sparsewave.bundle.formats.tiling import WIDEST_ACCESS
from sparsewave.bundle.formats.windows import TILE, VECTOR, staged_size
from sparsewave.bundle.matrix_units import SIDE, MatrixUnit
from sparsewave.compiler.codegen.evaluation.panels import Fragment, Panel
from sparsewave.compiler.codegen.evaluation.products import DenseRow
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import loop
from sparsewave.compiler.ir.builder.launch import Thread
from sparsewave.compiler.ir.builder.matrices import MatrixLane, Strips
from sparsewave.compiler.ir.builder.values import Value, constant, emit, select, vector_of

Number = TypeVar("Number", int, Value)

QUAD = 4
"""The neighbouring columns that one thread copies."""


def place(unit: MatrixUnit, number: Number) -> Number:
    """Returns where on an axis that element of part 0's share is. Each part's is a vector on."""
    return number // VECTOR * (unit.parts * VECTOR) + number % VECTOR


def runs_of(unit: MatrixUnit, shares: Sequence[Fragment]) -> list[list[Fragment]]:
    """Cuts a lane's shares of its rows into its fragments of 16 x 16 matrices."""
    starts = range(0, len(shares[0]), unit.run)
    return [[share[start : start + unit.run] for share in shares] for start in starts]


def share_vectors(
    array: Array, unit: MatrixUnit, first: Value, offset: int, length: int
) -> list[Value]:
    """Loads a share of `length` elements, whose first is at `first + offset`.

    Constant offsets are added last, so that they become immediates and take no register.
    """
    width = min(VECTOR, WIDEST_ACCESS * 8 // types.bits(array.element))
    numbers = range(0, length // unit.parts, width)
    return [array.load(first + (offset + place(unit, number)), width=width) for number in numbers]


def scalars_of(vectors: Sequence[Value]) -> Fragment:
    return [scalar for vector in vectors for scalar in vector.elements()]


def is_finite(scalar: Value) -> Value:
    wide = scalar.to(types.named("f32"))
    return emit("math.absf", [wide], wide.type) < float("inf")


class _StagedRows(ABC):
    """One dense row for each of a tile's columns. A thread copies the features of its `panel`."""

    def __init__(self, row: DenseRow, panel: Panel, thread: Thread, lane: MatrixLane) -> None:
        self.row, self._panel, self._lane, self._unit = row, panel, lane, lane.unit
        self._width = panel.tiling.panel
        self._memory = thread.workgroup_array(staged_size(self._width), row.load.type)

    @abstractmethod
    def store(self, quad: Value, rows: Sequence[Fragment]) -> None:
        """Takes the thread's features of a quad's four rows."""

    def _right_operands(self, rows: list[Value], offset: int, length: int) -> list[list[Fragment]]:
        """Loads the lane's `right_rows`, which start at `rows + offset`, in steps of 16 columns."""

        def share(first: Value) -> Fragment:
            return scalars_of(share_vectors(self._memory, self._unit, first, offset, length))

        parts = [
            runs_of(self._unit, [share(row + part * VECTOR) for row in rows])
            for part in self._lane.right_parts
        ]
        return [
            [[each for run in row for each in run] for row in zip(*runs, strict=True)]
            for runs in zip(*parts, strict=True)
        ]

    def _pieces(self, length: int) -> list[tuple[slice, int]]:
        """Cuts a thread's features up, and gives each piece's distance from its first feature."""
        tiling = self._panel.tiling
        return [
            (
                slice(at, at + length),
                at // tiling.vector * tiling.vector * tiling.lanes + at % tiling.vector,
            )
            for at in range(0, tiling.features, length)
        ]


class Keys(_StagedRows):
    """Rows that enter dot products. They lie one after another."""

    def store(self, quad: Value, rows: Sequence[Fragment]) -> None:
        first = self._row_start(quad * QUAD) + self._panel.first
        for at, row in enumerate(rows):
            for piece, distance in self._pieces(self._panel.tiling.vector):
                self._memory.store(first + (self._row_start(at) + distance), vector_of(row[piece]))

    def dot_products(self, left: Sequence[Strips]) -> list[Fragment]:
        """Returns the lane's share of `left @ staged.T`, given `left` in steps of 16 columns."""
        lane, unit = self._lane, self._unit
        shares: list[Fragment] = [[] for _ in lane.rows]
        rows = [self._row_start(at // unit.run * VECTOR + at % unit.run) for at in lane.right_rows]
        for number in range(0, TILE // unit.parts, unit.run):
            offset = self._row_start(place(unit, number))
            rights = self._right_operands(rows, offset, self._width)
            totals = [[constant(0, types.named("f32"))] * unit.run] * len(lane.rows)
            for operand, right in zip(left, rights, strict=True):
                totals = lane.multiply(operand, right, totals)
            shares = [share + run for share, run in zip(shares, totals, strict=True)]
        return shares

    def _row_start(self, slot: Number) -> Number:
        """Lanes read neighbouring rows at once, and rows 8 apart. Gaps put those in other banks."""
        return slot * (self._width + VECTOR) + slot // VECTOR * (4 * VECTOR)


class Messages(_StagedRows):
    """Rows that are weighted and summed.

    A product takes one feature of several rows, so the copy transposes them.
    """

    @abstractmethod
    def keep_finite(self, quad: Value) -> None:
        """Zeroes the infinities and NaNs that the thread has stored, with few registers."""

    @abstractmethod
    def weighted_sums(
        self, weights: Sequence[Fragment], sums: Sequence[Fragment]
    ) -> list[Fragment]:
        """Returns the lane's share of `sums + weights @ staged`."""


class NarrowMessages(Messages):
    """Messages of 16 features. For each feature, the tile's 32 columns are stored side by side."""

    def store(self, quad: Value, rows: Sequence[Fragment]) -> None:
        for at, feature in enumerate(zip(*rows, strict=True)):
            self._memory.store(
                self._start(self._panel.first + at) + quad * QUAD, vector_of(feature)
            )

    def keep_finite(self, quad: Value) -> None:
        with loop(quad * QUAD, (quad + 1) * QUAD) as slot:
            for feature in self._panel.indices():
                scalar = self._memory[at := self._start(feature) + slot]
                self._memory[at] = select(is_finite(scalar), scalar, 0)

    def weighted_sums(
        self, weights: Sequence[Fragment], sums: Sequence[Fragment]
    ) -> list[Fragment]:
        lane, totals = self._lane, [list(each) for each in sums]
        rights = self._right_operands([self._start(row) for row in lane.right_rows], 0, TILE)
        for left, right in zip(map(lane.left, runs_of(self._unit, weights)), rights, strict=True):
            totals = lane.multiply(left, right, totals)
        return totals

    def _start(self, feature: Value) -> Value:
        """Threads store different pairs of features at once. A gap puts those in other banks."""
        return feature * TILE + feature // 2 * VECTOR


class WideMessages(Messages):
    """Messages of more features, in vectors that have two features of a quad's four rows."""

    def store(self, quad: Value, rows: Sequence[Fragment]) -> None:
        first = self._quad_start(quad) + self._feature_start(self._panel.first)
        for pair, distance in self._pieces(2):
            features = zip(*(row[pair] for row in rows), strict=True)
            vector = vector_of([scalar for feature in features for scalar in feature])
            self._memory.store(first + self._feature_start(distance), vector)

    def keep_finite(self, quad: Value) -> None:
        first = self._quad_start(quad) + self._feature_start(self._panel.first)
        with loop(first, first + VECTOR) as start:
            for _, distance in self._pieces(2):
                scalar = self._memory[at := start + self._feature_start(distance)]
                self._memory[at] = select(is_finite(scalar), scalar, 0)

    def weighted_sums(
        self, weights: Sequence[Fragment], sums: Sequence[Fragment]
    ) -> list[Fragment]:
        """Adjacent features go to different products, which lets a lane load them together."""
        lane, count = self._lane, self._width // SIDE
        totals = [[each[at::count] for each in sums] for at in range(count)]
        for step, left in enumerate(map(lane.left, runs_of(self._unit, weights))):
            for first in range(0, count, 2):
                loaded = [self._pair(row, step, first // 2) for row in lane.right_rows]
                for at, right in enumerate(zip(*loaded, strict=True), first):
                    totals[at] = lane.multiply(left, right, totals[at])
        return [
            [scalar for adjacent in zip(*runs, strict=True) for scalar in adjacent]
            for runs in zip(*totals, strict=True)
        ]

    def _pair(self, row: Value, step: int, pair: int) -> list[Fragment]:
        """Loads what the lane holds of a `row` of the right operand, for two products."""
        unit = self._unit
        features: list[Fragment] = [[], []]
        for part in self._lane.right_parts:
            first = self._quad_start(part * (VECTOR // QUAD)) + row * VECTOR
            for number in range(step * unit.run, (step + 1) * unit.run, QUAD):
                offset = self._quad_start(place(unit, number) // QUAD) + pair * SIDE * VECTOR
                scalars = self._memory.load(first + offset, width=VECTOR).elements()
                features = [features[0] + scalars[:QUAD], features[1] + scalars[QUAD:]]
        return features

    def _quad_start(self, quad: Number) -> Number:
        """A line's lanes read different quads at once. A gap puts those in other banks."""
        return quad * (self._width * QUAD + VECTOR)

    def _feature_start(self, feature: Number) -> Number:
        """Orders a quad's vectors by their products, and then by the rows of those."""
        unit, count = self._unit, self._width // SIDE
        number = feature // (unit.parts * VECTOR) * VECTOR + feature % VECTOR
        row = feature // VECTOR % unit.parts * unit.run + number // count
        return (number % count // 2 * SIDE + row) * VECTOR
