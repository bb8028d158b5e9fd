"""The product of two sparse matrices, in three operations between which the host can allocate.

Every matrix is in CSR. The rows of `right` and of the result ascend, and no row has duplicates.
"""

from sparsewave.compiler.dialect import checks
from sparsewave.compiler.dialect.fields import IndexArray, Memrefs, NumberArray, Scalars
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.dialect.regions import Region, verify_no_stores
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array

_PATTERNS = "$left_offsets, $left_columns, $right_offsets, $right_columns"
_TOTAL_TYPES = ("f32", "f64", "i32", "i64")
_MOST_TOTALS = 4


class _SymbolicPhase(Operation):
    left_offsets = IndexArray()
    left_columns = IndexArray()
    right_offsets = IndexArray()
    right_columns = IndexArray()

    def verify(self) -> None:
        _verify_offsets(self)


class SpgemmOffsets(_SymbolicPhase):
    """Computes the product's row offsets. The last of them is the number of its entries."""

    name = "sparsewave.spgemm_offsets"
    syntax = f"{_PATTERNS} into $offsets attr-dict : types"

    offsets = IndexArray(output=True)

    def verify(self) -> None:
        super().verify()
        if (element := str(self.offsets.element)) not in ("i32", "i64", "index"):
            raise self.error(f"'offsets' must have i32, i64 or index elements, but has {element}")


class SpgemmColumns(_SymbolicPhase):
    """Lists the columns of each of the product's rows, given its offsets."""

    name = "sparsewave.spgemm_columns"
    syntax = f"{_PATTERNS}, $offsets into $columns attr-dict : types"

    offsets = IndexArray()
    columns = IndexArray(output=True)


class Spgemm(Operation):
    """Computes the product's values at the entries of a pattern, which may be any mask.

    `term` takes i, k, j, left[i, k] and right[k, j]. Entry (i, j) folds its terms with `combine`
    from `identity`, in the order of the left row. There is an output for each of the totals. If a
    term has no entry in the pattern, and `dropped` has an element, then that is set to 1.
    """

    name = "sparsewave.spgemm"
    syntax = (
        "$left_offsets, $left_columns, $left_values, $right_offsets, $right_columns, "
        "$right_values, $offsets, $columns into $outputs [dropped ($dropped)] "
        "identity ($identity) $term combine $combine attr-dict : types"
    )

    left_offsets = IndexArray()
    left_columns = IndexArray()
    left_values = NumberArray()
    right_offsets = IndexArray()
    right_columns = IndexArray()
    right_values = NumberArray()
    offsets = IndexArray()
    columns = IndexArray()
    outputs = Memrefs()
    dropped = Memrefs()
    identity = Scalars()
    term = Region(
        lambda op: [*[types.index()] * 3, op.left_values.element, op.right_values.element],
        yields=lambda op: op.total_types,
    )
    combine = Region(lambda op: op.total_types * 2, yields=lambda op: op.total_types)

    @property
    def total_types(self) -> list[ir.Type]:
        return [value.type for value in self.identity]

    def verify(self) -> None:
        _verify_offsets(self)
        checks.same_size(self, "left_columns", "left_values")
        checks.same_size(self, "right_columns", "right_values")
        if not 1 <= len(self.outputs) == len(self.identity) <= _MOST_TOTALS:
            raise self.error(f"needs 1 to {_MOST_TOTALS} outputs, and an identity for each")
        for total, output in zip(self.total_types, self.outputs, strict=True):
            if str(total) not in _TOTAL_TYPES:
                raise self.error(f"reduces terms of {', '.join(_TOTAL_TYPES)}, but not of {total}")
            is_number = isinstance(output.element, ir.FloatType | ir.IntegerType | ir.IndexType)
            if not is_number or types.is_float(total) != types.is_float(output.element):
                raise self.error(f"cannot store a total of {total} in {output.handle.type}")
        sizes = {checks.static_size(each) for each in (self.columns, *self._vectors("outputs"))}
        if len(sizes - {None}) > 1:
            raise self.error("needs outputs of the length of 'columns'")
        flags = self._vectors("dropped")
        if len(flags) > 1 or any(str(flag.element) != "i32" for flag in flags):
            raise self.error("takes one memref of i32 as 'dropped'")
        operands = list(self.handle.operands)
        if any(operands.count(each.handle) > 1 for each in (*self.outputs, *flags)):
            raise self.error("has an output that is another operand too; give it its own buffer")

    def verify_regions(self) -> None:
        verify_no_stores(self.term)
        verify_no_stores(self.combine)

    def _vectors(self, name: str) -> list[Array]:
        arrays: list[Array] = getattr(self, name)
        if any(array.handle.type.rank != 1 for array in arrays):
            raise self.error(f"'{name}' must be rank-1 memrefs")
        return arrays


SpgemmPhase = SpgemmOffsets | SpgemmColumns | Spgemm


def _verify_offsets(op: Operation) -> None:
    checks.same_size(op, "left_offsets", "offsets")
    for name in ("left_offsets", "right_offsets", "offsets"):
        checks.at_least(op, name, 1)
