"""Unstable operations straight on CSR arrays, for a structure that is not worth a plan."""

from sparsewave.bundle.chips import MAX_BLOCK_SIZE
from sparsewave.bundle.layouts.segments import SHUFFLE_REACH, WIDEST_ACCESS, Tiling
from sparsewave.compiler.dialect import checks
from sparsewave.compiler.dialect.attention import verify_accumulators
from sparsewave.compiler.dialect.checks import COLUMNS
from sparsewave.compiler.dialect.fields import FloatArray, Index, IndexArray, Integer, Scalar
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.ir.builder import types

_MOST_IN_FLIGHT = 16
_WIDEST_WAVE = 64


class CheckCsr(Operation):
    """Each block's verdict on a CSR structure, as `bundle.layouts.verdicts` describes it."""

    name = "sparsewave.check_csr"
    stable = False

    offsets = IndexArray()
    columns = IndexArray()
    column_count = Index()
    blocks = Index(minimum=1)
    verdicts = IndexArray(output=True)
    block_size = Integer(minimum=_WIDEST_WAVE, maximum=MAX_BLOCK_SIZE)

    def verify(self) -> None:
        checks.power_of_two(self, "block_size")


class UnplannedSpmm(Operation):
    """c = alpha * A b + beta * c, by groups of lanes that stand across the dense columns."""

    stable = False

    offsets = IndexArray()
    columns = IndexArray()
    values = FloatArray()
    b = FloatArray(rank=2)
    alpha = Scalar()
    beta = Scalar()
    c = FloatArray(rank=2, output=True)
    lanes = Integer(minimum=1, maximum=SHUFFLE_REACH)
    vector = Integer(minimum=1)
    chunk = Integer(minimum=1, maximum=_MOST_IN_FLIGHT)
    block_size = Integer(minimum=2 * _WIDEST_WAVE, maximum=MAX_BLOCK_SIZE)

    @property
    def tiling(self) -> Tiling:
        return Tiling(self.lanes, self.vector, 1, self.chunk, self.block_size)

    def verify(self) -> None:
        checks.same_element_type(self, "offsets", "columns")
        checks.same_element_type(self, "c", "values", "b")
        checks.same_size(self, "columns", "values")
        checks.same_size(self, ("b", COLUMNS), ("c", COLUMNS))
        verify_accumulators(self, "c", "alpha", "beta")
        if not (self.b.has_identity_layout() and self.c.has_identity_layout()):
            raise self.error("'b' and 'c' must have the identity layout")
        checks.power_of_two(self, "block_size")
        if self.block_size % self.lanes:
            raise self.error(f"'lanes' must divide 'block_size', but is {self.lanes}")
        if WIDEST_ACCESS * 8 % (self.vector * types.bits(self.c.element)):
            raise self.error(f"'vector' must divide {WIDEST_ACCESS} bytes, but is {self.vector}")


class MergedSpmm(UnplannedSpmm):
    """Each block takes about `tile_steps` entries and ends of rows."""

    name = "sparsewave.merged_spmm"

    tile_steps = Index(minimum=1)
    tickets = IndexArray(output=True)
    partials = FloatArray(output=True)

    def verify(self) -> None:
        super().verify()
        if self.partials.element != self.alpha.type:
            raise self.error(f"'partials' must have {self.alpha.type} elements")


class RowwiseSpmm(UnplannedSpmm):
    """Each row has 2 ** `team_level` groups, at most a block's. `row_blocks` cover the rows."""

    name = "sparsewave.rowwise_spmm"

    team_level = Index(minimum=0)
    row_blocks = Index(minimum=0)
