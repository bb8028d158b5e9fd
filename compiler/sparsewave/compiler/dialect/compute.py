"""The one operation that says what is computed over a sparse matrix. The named ones lower to it."""

from sparsewave.compiler.dialect import checks
from sparsewave.compiler.dialect.fields import (
    Enumeration,
    Flag,
    Indices,
    Memrefs,
    OptionalInteger,
    OptionalString,
    Scalar,
    ScalarResult,
    Scalars,
    Strings,
)
from sparsewave.compiler.dialect.operation import Operation
from sparsewave.compiler.dialect.regions import Region, verify_no_stores
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.diagnostics import op_error
from sparsewave.compiler.ir.operations import walk

_CSR = ("offsets", "columns", "values")
_TOTAL_TYPES = ("f32", "f64", "i32", "i64")


class Compute(Operation):
    """Evaluates `term` for each stored entry, and stores the results or each row's reduction.

    `term` takes the row, the column, the entry's number, the head, the feature and, if the storage
    has values, the entry's value. A map stores what it yields. A reduction folds it with `combine`
    from `identity`; a softmax takes it as a score and messages. `epilogue` takes the row, the head,
    the feature and the row's totals, and yields what to store. The regions load dense operands
    from any memref in scope.

    A scatter's term yields the indices of an element of the output, and then a value. That replaces
    the element or, if there is a `combine`, is combined with it.
    """

    name = "sparsewave.compute"
    syntax = (
        "$storage into $outputs kind = $kind [identity ($identity)] "
        "$term [combine $combine] [epilogue $epilogue] attr-dict : types"
    )

    storage = Scalars()
    outputs = Memrefs()
    identity = Scalars()
    kind = Enumeration("map", "reduce", "softmax", "scatter")
    heads = Flag()
    arrays = Strings()
    traversal = OptionalString()
    bsr_size = OptionalInteger(minimum=1)
    bsr_width = OptionalInteger(minimum=1)
    bsr_column_major = Flag()
    term = Region(lambda op: [*[types.index()] * 5, *op.value_types], yields=None)
    combine = Region(
        lambda op: op.total_types * 2, yields=lambda op: op.total_types, is_optional=True
    )
    epilogue = Region(
        lambda op: [*[types.index()] * 3, *op.total_types], yields=None, is_optional=True
    )

    @property
    def named_storage(self) -> dict[str, Value]:
        """Returns the storage operands by the names in `arrays`, which default to CSR's."""
        return dict(zip(self.arrays or _CSR, self.storage, strict=False))

    @property
    def value_types(self) -> list[ir.Type]:
        storage = self.named_storage.items()
        return [Array(array.handle).element for name, array in storage if name.endswith("values")]

    @property
    def total_types(self) -> list[ir.Type]:
        terms = [term.type for term in self.term.yielded]
        if self.kind == "scatter":
            return terms[-1:]
        return terms[:1] + terms if self.kind == "softmax" else terms

    def has_features(self, output: Array) -> bool:
        return self.kind != "scatter" and bool(output.handle.type.rank == 2 + self.heads)

    def verify(self) -> None:
        self._verify_storage()
        if self.bsr_size is None and (self.bsr_width or self.bsr_column_major):
            raise self.error("takes 'bsr_width' and 'bsr_column_major' only with 'bsr_size'")
        if self.kind == "scatter":
            self._verify_scatter()
            return
        ranks = (1 + self.heads, 2 + self.heads)
        if not self.outputs or any(out.handle.type.rank not in ranks for out in self.outputs):
            raise self.error(f"needs outputs of rank {ranks[0]} or, with features, {ranks[1]}")
        is_reduce = self.kind == "reduce"
        if self.combine.exists != is_reduce or (self.identity and not is_reduce):
            raise self.error("takes 'identity' and 'combine' if, and only if, kind is \"reduce\"")
        if self.kind == "map" and self.epilogue.exists:
            raise self.error("is a map, so it has no totals for an epilogue")

    def verify_regions(self) -> None:
        totals = self.total_types
        if self.kind == "scatter":
            self._verify_scattered()
        reduces = self.combine.exists or self.kind == "softmax"
        if reduces and (odd := [t for t in totals if str(t) not in _TOTAL_TYPES]):
            raise self.error(f"reduces terms of {', '.join(_TOTAL_TYPES)}, but not of {odd[0]}")
        if self.combine.exists and [value.type for value in self.identity] != totals:
            raise self.error(f"needs an identity of ({', '.join(map(str, totals))}), as its terms")
        is_uniform = len(set(totals)) == 1 and types.is_float(totals[0])
        if self.kind == "softmax" and not is_uniform:
            raise self.error("is a softmax, so its score and messages must have one float type")
        stored = [result.type for result in self.epilogue.yielded] if self.epilogue.exists else None
        self._verify_stored(totals[2 * (self.kind == "softmax") :] if stored is None else stored)
        for body in (self.term, self.combine, self.epilogue):
            verify_no_stores(body)
        for op in self.combine.block.operations if self.combine.exists else ():
            if op.operation.name == Contract.name:
                raise op_error(op.operation, "cannot stand in the region 'combine'")

    def _verify_scatter(self) -> None:
        if len(self.outputs) != 1 or self.heads or self.epilogue.exists:
            raise self.error("is a scatter, so it has one output, and no heads or epilogue")
        if self.combine.exists != bool(self.identity):
            raise self.error("is a scatter, so it takes both 'identity' and 'combine', or neither")

    def _verify_scattered(self) -> None:
        [output] = self.outputs
        wanted = [*[types.index()] * output.handle.type.rank, output.element]
        if [value.type for value in self.term.yielded] != wanted:
            listed = ", ".join(map(str, wanted))
            raise self.error(f"is a scatter, so its term must yield ({listed})")

    def _verify_storage(self) -> None:
        names, count = self.arrays, len(self.storage)
        if (count != len(set(names))) if names else (count not in (2, 3)):
            raise self.error(
                "takes offsets, columns and perhaps values, or the operands that 'arrays' names, "
                f"but has {count} before 'into'"
            )
        if sum(name.endswith("values") for name in names) > 1:
            raise self.error("takes at most one array of values")
        for name, operand in self.named_storage.items():
            type, is_values = operand.type, name.endswith("values")
            is_vector = isinstance(type, ir.MemRefType) and type.rank == 1
            may_be_scalar = not is_values and name not in (*_CSR, "rows", "entries")
            if not (is_vector or (may_be_scalar and isinstance(type, ir.IndexType))):
                raise self.error(f"'{name}' must be a rank-1 memref, but is {type}")
            is_integer = is_vector and isinstance(type.element_type, ir.IntegerType | ir.IndexType)
            if is_vector and not (is_values or is_integer):
                raise self.error(f"'{name}' must have integer or index elements, but is {type}")
        offsets = self.named_storage.get("offsets")
        if offsets is not None and self.kind in ("reduce", "softmax") and self.outputs:
            count_of = checks.static_size(Array(offsets.handle))
            rows = checks.static_size(self.outputs[0])
            if count_of is not None and rows not in (None, (count_of - 1) * (self.bsr_size or 1)):
                raise self.error(
                    f"has {count_of} offsets, which do not fit an output of {rows} rows"
                )

    def _verify_stored(self, stored: list[ir.Type]) -> None:
        elements = [output.element for output in self.outputs]
        if len(stored) != len(elements):
            raise self.error(f"has {len(elements)} outputs, but {len(stored)} results to store")
        for result, element in zip(stored, elements, strict=True):
            if result != element and not (types.is_float(result) and types.is_float(element)):
                raise self.error(f"cannot store a result of {result} in an output of {element}")


class Contract(Operation):
    """Adds to `initial` what the region yields for each index of an axis, inside a `compute`.

    The sum runs up to `bound`, or else over the axis that the region's argument indexes in a load.
    """

    name = "sparsewave.contract"
    syntax = "$initial [to ($bound)] $body attr-dict : types"
    pure = True

    initial = Scalar()
    bound = Indices()
    total = ScalarResult()
    body = Region(lambda _: [types.index()], yields=lambda op: [op.initial.type])

    def verify(self) -> None:
        if self.handle.parent.name not in (Compute.name, Contract.name):
            raise self.error(
                f"must stand directly in a '{Compute.name}', or in another contraction"
            )
        if str(self.initial.type) not in _TOTAL_TYPES or self.total.type != self.initial.type:
            raise self.error(f"must add up one of {', '.join(_TOTAL_TYPES)}")

    def verify_regions(self) -> None:
        verify_no_stores(self.body)
        if len(self.bound) > 1 or any(each.handle in self._inner_values() for each in self.bound):
            raise self.error("takes one bound, from outside the computation")
        if not self.bound and self._axis() is None:
            raise self.error("needs a memref.load with the region's argument as an index")

    @property
    def index(self) -> ir.Value:
        return self.body.block.arguments[0]

    @property
    def is_outermost(self) -> bool:
        return bool(self.handle.parent.name == Compute.name)

    def extent(self) -> Value:
        """Builds the length of the axis, which can be done ahead of the computation."""
        if self.bound:
            return self.bound[0]
        axis = self._axis()
        assert axis is not None
        return Array(axis[0]).size(axis[1])

    def _axis(self) -> tuple[ir.Value, int] | None:
        """Returns a memref from outside the computation, and its axis that the index runs over."""
        inner = self._inner_values()
        for use in self.index.uses:
            user = use.owner.operation
            if user.name == "memref.load" and user.operands[0] not in inner:
                return user.operands[0], use.operand_number - 1
        return None

    def _inner_values(self) -> set[ir.Value]:
        outer = self.handle
        while outer.name == Contract.name:
            outer = outer.parent
        ops = walk(outer)
        blocks = (block for op in ops for region in op.regions for block in region.blocks)
        arguments = {argument for block in blocks for argument in block.arguments}
        return arguments | {result for op in ops for result in op.results}
