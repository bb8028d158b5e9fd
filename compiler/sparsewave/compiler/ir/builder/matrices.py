"""Products of 16 x 16 matrices on a wave's matrix unit, as `bundle.matrix_units` lays them out."""

from collections.abc import Sequence

from sparsewave.bundle.matrix_units import SIDE, MatrixUnit
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.lanes import Wave
from sparsewave.compiler.ir.builder.values import Value, constant, emit, select, vector_of

MULTIPLY = "sparsewave.matrix_multiply"

Runs = Sequence[Sequence[Value]]
"""A lane's fragment of a matrix: a run of scalars for each of its rows."""

Strips = list[Value]
"""A lane's fragment of a left operand, with a vector for each 16 rows."""

_ROW_BITS = SIDE.bit_length() - 1


class MatrixLane:
    """One lane's place in its wave's products. Every lane of the wave must reach each product."""

    def __init__(self, unit: MatrixUnit, wave: Wave, strips: int = 1) -> None:
        """The left operand and the result have `strips` times 16 rows, which share the right."""
        self.unit, self._wave = unit, wave
        self.part = wave.lane // unit.part_stride % unit.parts
        line = wave.lane // unit.parts if unit.part_stride == 1 else wave.lane % unit.lines
        self.rows = [line + at * unit.lines for at in range(strips * unit.rows)]
        """The rows of `left` and of the result of which this lane holds a run."""
        self.right_rows = [_looked_up(rows, line) for rows in unit.right_rows]
        whole = [constant(part) for part in range(unit.parts)]
        self.right_parts = whole if unit.holds_whole_rows else [self.part]
        """The runs that this lane holds, one after another, of each of its `right_rows`."""

    def left(self, runs: Runs) -> Strips:
        """Returns the left operand whose fragment is `runs`, which is laid out as a result is."""
        return list(map(self._strip_of_left, self._by_strips(runs)))

    def multiply(self, left: Strips, right: Runs, totals: Runs) -> list[list[Value]]:
        """Returns `totals + left @ right.T`."""
        unit, run, scalars = ir.StringAttr.get(self.unit.name), self.unit.run, []
        for strip, sums in zip(left, map(_vector, self._by_strips(totals)), strict=True):
            operands = [strip, _vector(right), sums]
            scalars += emit(MULTIPLY, operands, sums.type, unit=unit).elements()
        return [scalars[start : start + run] for start in range(0, len(scalars), run)]

    def _by_strips(self, runs: Runs) -> list[Runs]:
        return [runs[at : at + self.unit.rows] for at in range(0, len(runs), self.unit.rows)]

    def _strip_of_left(self, runs: Runs) -> Value:
        own = _vector(runs)
        if not self.unit.holds_whole_rows:
            return own
        words = _as_vector_of(own, types.integer(32))
        others = self._wave.shuffle_xor(words, self.unit.part_stride)
        pairs, is_first = (
            list(zip(words.elements(), others.elements(), strict=True)),
            self.part == 0,
        )
        low = [select(is_first, ours, theirs) for ours, theirs in pairs]
        high = [select(is_first, theirs, ours) for ours, theirs in pairs]
        return _as_vector_of(vector_of(low + high), types.element(own.type))


def _vector(runs: Runs) -> Value:
    return vector_of([scalar for run in runs for scalar in run])


def _as_vector_of(vector: Value, element: ir.Type) -> Value:
    count = vector.type.shape[0] * types.bits(vector.type) // types.bits(element)
    return emit("vector.bitcast", [vector], ir.VectorType.get([count], element))


def _looked_up(rows: Sequence[int], line: Value) -> Value:
    """Returns `rows[line]`, from a table in the bits of one constant."""
    if list(rows) == list(range(len(rows))):
        return line
    table = sum(row << at * _ROW_BITS for at, row in enumerate(rows))
    word = constant(table - (table >> 63 << 64), types.integer(64))
    return (word >> (line * _ROW_BITS).to(word.type) & SIDE - 1).to_index()
