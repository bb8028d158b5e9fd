"""Memrefs, indexed like arrays."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Literal

from sparsewave.compiler.ir.bindings import arith, ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Operand, Value, as_index, constant, emit
from sparsewave.compiler.ir.operations import create, integer_attribute, producer

Place = Operand | tuple[Operand, ...]

ACQUIRES = "sparsewave.acquires"
"""On a store: atomic adds to its memref need to acquire only in the threads that reach it."""

UNORDERED = "sparsewave.unordered"
"""On an atomic that orders no other access: "load", "store", or the kind of its update."""

_MERGED = "sparsewave.merged"


class Array:
    """A memref. `array[i, j]` loads, and `array[i, j] = value` converts and stores."""

    def __init__(self, handle: ir.Value) -> None:
        self.handle = handle

    @property
    def element(self) -> ir.Type:
        return self.handle.type.element_type

    def size(self, axis: int = 0) -> Value:
        if not self.handle.type.is_dynamic_dim(axis):
            return constant(self.handle.type.shape[axis])
        if (source := self.unmerged()) is not self:
            extra = source.handle.type.rank - self.handle.type.rank
            axes = range(axis + extra * (axis > 1), axis + extra * (axis > 0) + 1)
            return reduce(operator.mul, map(source.size, axes))
        return emit("memref.dim", [Value(self.handle), constant(axis)], types.index())

    def shape(self) -> list[Value]:
        return [self.size(axis) for axis in range(self.handle.type.rank)]

    def element_count(self) -> Value:
        return reduce(operator.mul, self.shape())

    def has_identity_layout(self) -> bool:
        type = self.handle.type
        return bool(type.layout == ir.AffineMapAttr.get(ir.AffineMap.get_identity(type.rank)))

    def has_dynamic_strides_but_one(self) -> bool:
        """Returns whether the type has several axes, no offset, and no static stride but one 1."""
        layout = self.handle.type.layout
        if not isinstance(layout, ir.StridedLayoutAttr) or layout.offset or len(layout.strides) < 2:
            return False
        dynamic = ir.ShapedType.get_dynamic_stride_or_offset()
        return [stride for stride in layout.strides if stride != dynamic] == [1]

    def strides(self) -> list[Value]:
        """Returns those of an array with a strided layout."""
        type, dynamic = self.handle.type, ir.ShapedType.get_dynamic_stride_or_offset()
        base = ir.MemRefType.get([], self.element, None, type.memory_space)
        results = [base, *[types.index()] * (1 + 2 * type.rank)]
        found = create("memref.extract_strided_metadata", [self.handle], results).results
        pairs = zip(type.layout.strides, list(found)[-type.rank :], strict=True)
        return [Value(given) if known == dynamic else constant(known) for known, given in pairs]

    def merged(self, rank: int) -> "Array":
        """Returns a view of that rank, whose axis 1 counts through this array's spare axes too.

        The axes need not be contiguous, so it has no meaning once it is lowered. Only code that
        goes by `unmerged` may access it. All of the array's strides but the last must be dynamic.
        """
        type, end = self.handle.type, 2 + self.handle.type.rank - rank
        groups = [[0], range(1, end), *([axis] for axis in range(end, type.rank))]
        layout = ir.StridedLayoutAttr.get(0, [type.layout.strides[axes[-1]] for axes in groups])
        sizes = [ir.ShapedType.get_dynamic_size()] * rank
        listed = [ir.ArrayAttr.get(list(map(integer_attribute, axes))) for axes in groups]
        view = emit(
            "memref.collapse_shape",
            [Value(self.handle)],
            ir.MemRefType.get(sizes, self.element, layout, type.memory_space),
            reassociation=ir.ArrayAttr.get(listed),
        )
        view.handle.owner.attributes[_MERGED] = ir.UnitAttr.get()
        return Array(view.handle)

    def unmerged(self) -> "Array":
        """Returns the array of which this one is the `merged` view, or else this one."""
        op = producer(self.handle)
        return self if op is None or _MERGED not in op.attributes else Array(op.operands[0])

    def misalignment(self, vector: int) -> Value:
        """Returns 0 if every row of a row-major array can be read in vectors of that length."""
        address = emit(
            "memref.extract_aligned_pointer_as_index", [Value(self.handle)], types.index()
        )
        width = self.size(self.handle.type.rank - 1)
        return address % (vector * types.bits(self.element) // 8) + width % vector

    def flattened(self) -> "Array":
        """Returns the elements of an array with the identity layout, as one row."""
        return self._as_row(self.element_count())

    def spanned(self) -> "Array":
        """Returns the memory from a strided array's first element to its last, as one row."""
        reaches = map(operator.mul, (size - 1 for size in self.shape()), self.strides())
        return self._as_row(reduce(operator.add, reaches) + 1)

    def _as_row(self, count: Value) -> "Array":
        dynamic = ir.ShapedType.get_dynamic_size()
        type = ir.MemRefType.get([dynamic], self.element, None, self.handle.type.memory_space)
        view = emit(
            "memref.reinterpret_cast",
            [Value(self.handle), count],
            type,
            operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 0, 1, 0]),
            static_offsets=ir.DenseI64ArrayAttr.get([0]),
            static_sizes=ir.DenseI64ArrayAttr.get([dynamic]),
            static_strides=ir.DenseI64ArrayAttr.get([1]),
        )
        return _Flattened(view.handle, count)

    def transposed(self, axes: Sequence[int]) -> "Array":
        """Returns a view of an array with the identity layout, with its axes in that order."""
        if list(axes) == sorted(axes):
            return self
        shape, dynamic = self.shape(), ir.ShapedType.get_dynamic_size()
        strides = [reduce(operator.mul, shape[axis + 1 :], constant(1)) for axis in axes]
        unknown = [dynamic] * len(axes)
        layout = ir.StridedLayoutAttr.get(0, unknown)
        view = emit(
            "memref.reinterpret_cast",
            [Value(self.handle), *(shape[axis] for axis in axes), *strides],
            ir.MemRefType.get(unknown, self.element, layout, self.handle.type.memory_space),
            operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 0, len(axes), len(axes)]),
            static_offsets=ir.DenseI64ArrayAttr.get([0]),
            static_sizes=ir.DenseI64ArrayAttr.get(unknown),
            static_strides=ir.DenseI64ArrayAttr.get(unknown),
        )
        return Array(view.handle)

    def __getitem__(self, place: Place) -> Value:
        return self.load(place)

    def __setitem__(self, place: Place, value: Operand) -> None:
        value = value if isinstance(value, Value) else constant(value, self.element)
        self.store(place, value.to(self.element))

    def widened(self, place: Place) -> Value:
        """Returns a float element, in the type in which it is summed."""
        return self[place].to(types.accumulator(self.element))

    def load(self, place: Place, *, width: int = 1, streaming: bool = False) -> Value:
        """Loads `width` adjacent elements in one access, which must be aligned to its own size.

        A streaming load is of data that the kernel reads once and never writes.
        """
        name = "memref.load" if width == 1 else "vector.load"
        type = self.element if width == 1 else ir.VectorType.get([width], self.element)
        return emit(name, self._address(place), type, **_access(type, streaming))

    def store(self, place: Place, value: Value, *, streaming: bool = False) -> None:
        """Stores a scalar, or a vector in one aligned access."""
        name = "vector.store" if types.is_vector(value.type) else "memref.store"
        operands = [operand.handle for operand in (value, *self._address(place))]
        create(name, operands, **_access(value.type, streaming))

    def prefetch(self, place: Place) -> None:
        """Hints that an element will be loaded soon. It never faults, even past the end."""
        create(
            "memref.prefetch",
            [each.handle for each in self._address(place)],
            isWrite=ir.BoolAttr.get(False),
            localityHint=ir.IntegerAttr.get(types.integer(32), 2),
            isDataCache=ir.BoolAttr.get(True),
        )

    def atomic_add(self, place: Place, value: Value) -> Value:
        """Adds atomically, and returns the old element. An integer add also orders memory."""
        return self._atomic("addf" if types.is_float(value.type) else "addi", place, value)

    def relaxed_update(
        self, kind: Literal["addi", "minu", "ori"], place: Place, value: Value
    ) -> Value:
        """Updates an integer atomically, and returns the old one. It orders no other access."""
        return self._atomic(kind, place, value, **{UNORDERED: ir.StringAttr.get(kind)})

    def relaxed_load(self, place: Place) -> Value:
        """Loads atomically, so that a loop of these comes to see another block's `relaxed_store`.

        The memref dialect has no atomic load, so in the IR it is an add that changes nothing.
        """
        kind, nothing = "addf" if types.is_float(self.element) else "addi", -0.0
        marker = {UNORDERED: ir.StringAttr.get("load")}
        return self._atomic(kind, place, constant(nothing, self.element), **marker)

    def relaxed_store(self, place: Place, value: Value) -> None:
        """Stores atomically, for all blocks to see. It orders no other access."""
        self._atomic("assign", place, value, **{UNORDERED: ir.StringAttr.get("store")})

    def atomic_update(self, place: Place, update: Callable[[Value], Value]) -> None:
        """Atomically replaces an element with `update` of it, which may be evaluated repeatedly."""
        operands = [operand.handle for operand in self._address(place)]
        op = create("memref.generic_atomic_rmw", operands, [self.element], regions=1)
        with ir.InsertionPoint(body := op.regions[0].blocks.append(self.element)):
            create("memref.atomic_yield", [update(Value(body.arguments[0])).handle])

    def reset_counter(self, place: Place) -> None:
        """Stores 0, in the one thread that goes on to read what others stored before their adds.

        A back end may then make the adds release only, and acquire here.
        """
        operands = [value.handle for value in (constant(0, self.element), *self._address(place))]
        create("memref.store", operands).attributes[ACQUIRES] = ir.UnitAttr.get()

    def _atomic(self, kind: str, place: Place, value: Value, **marks: ir.Attribute) -> Value:
        number = integer_attribute(int(arith.AtomicRMWKind[kind]))
        operands = [value, *self._address(place)]
        return emit("memref.atomic_rmw", operands, value.type, kind=number, **marks)

    def _address(self, place: Place) -> list[Value]:
        indices = place if isinstance(place, tuple) else (place,)
        return [Value(self.handle), *map(as_index, indices)]


class _Flattened(Array):
    """A flattened array. It remembers its size, which not every MLIR can read through the view."""

    def __init__(self, handle: ir.Value, count: Value) -> None:
        super().__init__(handle)
        self._count = count

    def size(self, axis: int = 0) -> Value:
        return self._count


@contextmanager
def device_buffer(count: int, element: ir.Type) -> Iterator[Array]:
    """Builds host code that has uninitialised device memory for the launches in its body."""
    sizes = ir.DenseI32ArrayAttr.get([0, 0, 0])
    buffer = emit("gpu.alloc", [], ir.MemRefType.get([count], element), operandSegmentSizes=sizes)
    yield Array(buffer.handle)
    create("gpu.dealloc", [buffer.handle])


def _access(type: ir.Type, streaming: bool) -> dict[str, ir.Attribute]:
    attributes = {"nontemporal": ir.BoolAttr.get(True)} if streaming else {}
    if types.is_vector(type):
        attributes["alignment"] = integer_attribute(type.shape[0] * types.bits(type) // 8)
    return attributes
