"""Products of a sparse matrix with dense operands."""

from sparsewave.compiler.dialect import checks
from sparsewave.compiler.dialect.checks import COLUMNS, ROWS, static_size
from sparsewave.compiler.dialect.fields import FloatArray, IndexArray, Integer
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.dialect.regions import Region

_LARGEST_INDEX = 2**63 - 1


class CsrOperation(Operation):
    """An operation whose first three operands are a CSR matrix."""

    offsets = IndexArray()
    columns = IndexArray()
    values = FloatArray()

    def verify_matrix(self, rows: checks.Axis, *like_values: str) -> None:
        checks.same_element_type(self, "offsets", "columns")
        checks.same_element_type(self, "values", *like_values)
        checks.offsets_fit(self, rows)
        checks.same_size(self, "columns", "values")


class Spmv(CsrOperation):
    """y = A x, with A in CSR."""

    name = "sparsewave.spmv"

    x = FloatArray()
    y = FloatArray(output=True)

    def verify(self) -> None:
        self.verify_matrix("y", "x", "y")


class CooSpmv(Operation):
    """y = A x, with A in COO, in any order."""

    name = "sparsewave.coo_spmv"

    rows = IndexArray()
    columns = IndexArray()
    values = FloatArray()
    x = FloatArray()
    y = FloatArray(output=True)

    def verify(self) -> None:
        checks.same_element_type(self, "rows", "columns")
        checks.same_element_type(self, "values", "x", "y")
        checks.same_size(self, "rows", "columns", "values")


class Spmm(CsrOperation):
    """C = A B, with A in CSR."""

    name = "sparsewave.spmm"

    b = FloatArray(rank=2)
    c = FloatArray(rank=2, output=True)

    def verify(self) -> None:
        self.verify_matrix(("c", ROWS), "b", "c")
        checks.same_size(self, ("b", COLUMNS), ("c", COLUMNS))


class BsrSpmm(Operation):
    """C = A B, with A in square blocks. The values are flat: block after block, each row-major."""

    name = "sparsewave.bsr_spmm"
    syntax = "operands block_size = $block_size attr-dict : types"

    offsets = IndexArray()
    columns = IndexArray()
    values = FloatArray()
    b = FloatArray(rank=2)
    c = FloatArray(rank=2, output=True)
    block_size = Integer(minimum=1, stored_as="blockSize")

    def verify(self) -> None:
        checks.same_element_type(self, "offsets", "columns")
        checks.same_element_type(self, "values", "b", "c")
        checks.same_size(self, ("b", COLUMNS), ("c", COLUMNS))
        size = self.block_size
        blocks, values = static_size(self.columns), static_size(self.values)
        if (blocks or 1) * size**2 > _LARGEST_INDEX:
            raise self.error(f"'block_size' {size} overflows the number of values")
        for name, rows in (("c", static_size(self.c)), ("b", static_size(self.b))):
            if rows is not None and rows % size:
                raise self.error(
                    f"the row count of '{name}' must be divisible by the block size, {size}, "
                    f"but is {rows}"
                )
        checks.offsets_fit(self, ("c", ROWS), block_size=size)
        if values is not None and (values % size**2 or blocks not in (None, values // size**2)):
            expected = f"a multiple of {size**2}" if blocks is None else blocks * size**2
            raise self.error(
                f"the length of 'values' must be {expected}, {size} x {size} for each block, "
                f"but is {values}"
            )


class Sddmm(CsrOperation):
    """Maps each stored value (i, j) and the dot product of lhs[i, :] and rhs[:, j] to `out`."""

    name = "sparsewave.sddmm"
    syntax = "operands $body attr-dict : types"

    lhs = FloatArray(rank=2)
    rhs = FloatArray(rank=2)
    out = FloatArray(output=True, may_be="values")
    body = Region(lambda op: [op.values.element] * 2, yields=lambda op: [op.values.element])

    def verify(self) -> None:
        self.verify_matrix(("lhs", ROWS), "lhs", "rhs", "out")
        checks.same_size(self, "columns", "values", "out")
        checks.same_size(self, ("lhs", COLUMNS), ("rhs", ROWS))
