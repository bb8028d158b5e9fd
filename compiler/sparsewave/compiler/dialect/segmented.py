"""Unstable operations on a plan's segments, which `bundle.layouts.segments` describes."""

from dataclasses import fields

from sparsewave.bundle.chips import MAX_BLOCK_SIZE
from sparsewave.bundle.layouts.segments import SHUFFLE_REACH, WIDEST_ACCESS, Tiling
from sparsewave.compiler.dialect import checks
from sparsewave.compiler.dialect.attention import verify_accumulators, verify_dense_operands
from sparsewave.compiler.dialect.checks import COLUMNS
from sparsewave.compiler.dialect.fields import Flag, FloatArray, IndexArray, Integer, Scalar
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.ir.builder import types

_MOST_IN_FLIGHT = 16


class Segmented(Operation):
    """An operation whose groups of lanes each walk a segment."""

    stable = False

    slot_columns = IndexArray()
    slice_starts = IndexArray()
    segment_rows = IndexArray()
    lanes = Integer(minimum=1, maximum=SHUFFLE_REACH)
    vector = Integer(minimum=1)
    vectors = Integer(minimum=1, maximum=_MOST_IN_FLIGHT)
    chunk = Integer(minimum=1, maximum=_MOST_IN_FLIGHT)
    block_size = Integer(minimum=SHUFFLE_REACH, maximum=MAX_BLOCK_SIZE)
    deep = Flag()

    @property
    def tiling(self) -> Tiling:
        return Tiling(**{field.name: getattr(self, field.name) for field in fields(Tiling)})

    def verify_walk(self, output: str, *like_output: str) -> None:
        checks.same_element_type(self, "slot_columns", "slice_starts", "segment_rows")
        checks.same_element_type(self, output, *like_output)
        verify_accumulators(self, output, "alpha", "beta")
        checks.identity_layouts(self)
        checks.power_of_two(self, "lanes", "vector", "vectors", "chunk", "block_size")
        widest = WIDEST_ACCESS * 8 // types.bits(getattr(self, output).element)
        if self.vector > widest:
            raise self.error(f"'vector' must be at most {widest}, but is {self.vector}")


class Teamed(Segmented):
    """One whose segments of a row are then combined."""

    segment_teams = IndexArray()
    pieces = IndexArray()
    partials = FloatArray()
    tickets = IndexArray()

    def verify_teams(self, output: str) -> None:
        checks.same_size(self, "segment_rows", "segment_teams")
        accumulator, found = types.accumulator(getattr(self, output).element), self.partials.element
        if found != accumulator:
            raise self.error(f"'partials' must have {accumulator} elements, but has {found}")


class SegmentedSpmm(Teamed):
    """c = alpha * A b + beta * c."""

    name = "sparsewave.segmented_spmm"

    slot_values = FloatArray()
    b = FloatArray(rank=2)
    alpha = Scalar()
    beta = Scalar()
    c = FloatArray(rank=2)

    def verify(self) -> None:
        self.verify_walk("c", "slot_values", "b")
        self.verify_teams("c")
        checks.same_size(self, "slot_columns", "slot_values")
        checks.same_size(self, ("b", COLUMNS), ("c", COLUMNS))


class SegmentedSddmm(Segmented):
    """out = alpha * values * (lhs[i, :] . rhs[j, :]) + beta * out, for each entry (i, j)."""

    name = "sparsewave.segmented_sddmm"

    segment_positions = IndexArray()
    values = FloatArray()
    lhs = FloatArray(rank=2)
    rhs = FloatArray(rank=2)
    alpha = Scalar()
    beta = Scalar()
    out = FloatArray()

    def verify(self) -> None:
        self.verify_walk("out", "values", "lhs", "rhs")
        checks.same_size(self, "segment_rows", "segment_positions")
        checks.same_size(self, "values", "out")
        checks.same_size(self, ("lhs", COLUMNS), ("rhs", COLUMNS))


class SegmentedAttention(Teamed):
    """output = alpha * what `sparsewave.attention` gives + beta * output."""

    name = "sparsewave.segmented_attention"

    query = FloatArray(rank=3)
    key = FloatArray(rank=3)
    value = FloatArray(rank=3)
    scale = Scalar()
    alpha = Scalar()
    beta = Scalar()
    output = FloatArray(rank=3)

    def verify(self) -> None:
        verify_dense_operands(self)
        self.verify_walk("output")
        self.verify_teams("output")
