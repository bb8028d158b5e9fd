"""Unstable SpMV operations on a plan's arrays, which `bundle.layouts` describes."""

from sparsewave.bundle.chips import MAX_BLOCK_SIZE
from sparsewave.bundle.layouts.slices import OWN, SHARED
from sparsewave.bundle.layouts.tiles import MAX_DEPTH
from sparsewave.compiler.dialect import checks
from sparsewave.compiler.dialect.attention import verify_accumulators
from sparsewave.compiler.dialect.fields import Choice, FloatArray, IndexArray, Integer, Scalar
from sparsewave.compiler.dialect.operation import Operation

_MOST_IN_FLIGHT = 16


class PlannedSpmv(Operation):
    """y = alpha * A x + beta * y. A layout's own arrays follow these operands."""

    stable = False

    alpha = Scalar()
    x = FloatArray()
    beta = Scalar()
    y = FloatArray(output=True)
    slot_values = FloatArray()
    pieces = IndexArray()
    partials = FloatArray()
    tickets = IndexArray()
    block_size = Integer(minimum=1, maximum=MAX_BLOCK_SIZE)

    def verify(self) -> None:
        checks.same_element_type(self, "y", "x", "slot_values")
        checks.identity_layouts(self)
        checks.same_size(self, "partials", "tickets")
        verify_accumulators(self, "y", "alpha", "beta")


class SlicedSpmv(PlannedSpmv):
    """y = alpha * A x + beta * y, with A in slices: a wave takes a few rows of like length."""

    name = "sparsewave.sliced_spmv"

    slices = IndexArray()
    shapes = IndexArray()
    near_patterns = IndexArray()
    far_patterns = IndexArray()
    batch = Integer(minimum=1, maximum=_MOST_IN_FLIGHT)
    patterns = Choice(OWN, SHARED)

    def verify(self) -> None:
        super().verify()
        checks.same_element_type(self, "slices", "far_patterns")


class TiledSpmv(PlannedSpmv):
    """y = alpha * A x + beta * y, with A in tiles: every thread takes as many entries."""

    name = "sparsewave.tiled_spmv"

    tiles = IndexArray()
    marks = IndexArray()
    slot_columns = IndexArray()
    depth = Integer(minimum=1, maximum=MAX_DEPTH)

    def verify(self) -> None:
        super().verify()
        checks.power_of_two(self, "depth")
