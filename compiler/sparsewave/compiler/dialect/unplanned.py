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


class CheckCsr(Operation):
    """Sets verdict[0] to 1 unless the offsets rise from 0 to the entry count, and columns fit."""

    name = "sparsewave.check_csr"
    stable = False

    offsets = IndexArray()
    columns = IndexArray()
    column_count = Index()
    verdict = IndexArray(output=True)


class MergedSpmm(Operation):
    """c = alpha * A b + beta * c. Each group of lanes takes `stretch` entries and ends of rows."""

    name = "sparsewave.merged_spmm"
    stable = False

    offsets = IndexArray()
    columns = IndexArray()
    values = FloatArray()
    b = FloatArray(rank=2)
    alpha = Scalar()
    beta = Scalar()
    c = FloatArray(rank=2, output=True)
    stretch = Index(minimum=1)
    first_rows = IndexArray(output=True)
    partials = FloatArray(output=True)
    lanes = Integer(minimum=1, maximum=SHUFFLE_REACH)
    vector = Integer(minimum=1)
    chunk = Integer(minimum=1, maximum=_MOST_IN_FLIGHT)
    block_size = Integer(minimum=SHUFFLE_REACH, maximum=MAX_BLOCK_SIZE)

    @property
    def tiling(self) -> Tiling:
        return Tiling(self.lanes, self.vector, 1, self.chunk, self.block_size)

    def verify(self) -> None:
        checks.same_element_type(self, "offsets", "columns", "first_rows")
        checks.same_element_type(self, "c", "values", "b")
        checks.same_size(self, "columns", "values")
        checks.same_size(self, ("b", COLUMNS), ("c", COLUMNS))
        verify_accumulators(self, "c", "alpha", "beta")
        if self.partials.element != self.alpha.type:
            raise self.error(f"'partials' must have {self.alpha.type} elements")
        if not (self.b.has_identity_layout() and self.c.has_identity_layout()):
            raise self.error("'b' and 'c' must have the identity layout")
        if self.block_size % self.lanes:
            raise self.error(f"'lanes' must divide 'block_size', but is {self.lanes}")
        if WIDEST_ACCESS * 8 % (self.vector * types.bits(self.c.element)):
            raise self.error(f"'vector' must divide {WIDEST_ACCESS} bytes, but is {self.vector}")
