"""Operations that work through CSR matrices row by row."""

from sparsewave.compiler.dialect import checks
from sparsewave.compiler.dialect.checks import static_size
from sparsewave.compiler.dialect.effects import first_with_effects
from sparsewave.compiler.dialect.fields import Enumeration, FloatArray, IndexArray, NumberArray
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.dialect.products import CsrOperation
from sparsewave.compiler.dialect.regions import Region


class CsrRowReduce(CsrOperation):
    """The sum or the maximum of each row's stored values. An empty row gives 0 or -inf."""

    name = "sparsewave.csr_row_reduce"
    syntax = "operands kind = $kind attr-dict : types"

    out = FloatArray(output=True)
    kind = Enumeration("sum", "max")

    def verify(self) -> None:
        self.verify_matrix("out", "out")


class CsrRowwiseMap(CsrOperation):
    """Maps each stored value and its row's element of `per_row` to `out`."""

    name = "sparsewave.csr_rowwise_map"
    syntax = "operands $body attr-dict : types"

    per_row = FloatArray()
    out = FloatArray(output=True, may_be="values")
    body = Region(lambda op: [op.values.element] * 2, yields=lambda op: [op.values.element])

    def verify(self) -> None:
        self.verify_matrix("per_row", "per_row", "out")
        checks.same_size(self, "columns", "values", "out")
        if (culprit := first_with_effects(self.handle)) is not None:
            raise self.error(f"region must be free of memory effects, but holds '{culprit.name}'")


class CsrElementwise(Operation):
    """Adds over the union, or multiplies over the intersection, of sorted duplicate-free rows."""

    name = "sparsewave.csr_elementwise"
    syntax = "operands kind = $kind attr-dict : types"

    left_offsets = IndexArray()
    left_columns = IndexArray()
    left_values = NumberArray()
    right_offsets = IndexArray()
    right_columns = IndexArray()
    right_values = NumberArray()
    out_offsets = IndexArray(output=True)
    out_columns = IndexArray(output=True)
    out_values = NumberArray(output=True)
    nnz = IndexArray(output=True)
    kind = Enumeration("add", "multiply")

    def verify(self) -> None:
        offsets, columns, values = (
            [f"{side}_{array}" for side in ("left", "right", "out")]
            for array in ("offsets", "columns", "values")
        )
        checks.same_element_type(self, *offsets, *columns, "nnz")
        checks.same_element_type(self, *values)
        checks.same_size(self, *offsets)
        for name in offsets:
            checks.at_least(self, name, 1)
        for pair in zip(columns, values, strict=True):
            checks.same_size(self, *pair)
        if static_size(self.nnz) not in (1, None):
            raise self.error(f"'nnz' must have one element, but has {static_size(self.nnz)}")

        # An unknown count may be as low as 0.
        left = static_size(self.left_columns) or static_size(self.left_values) or 0
        right = static_size(self.right_columns) or static_size(self.right_values) or 0
        capacity = left + right if self.kind == "add" else min(left, right)
        for name in ("out_columns", "out_values"):
            checks.at_least(self, name, capacity, f', the capacity that "{self.kind}" needs')
