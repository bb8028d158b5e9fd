"""Lowers the memory accesses from which upstream's conversion would drop something."""

from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value, emit, vector_of
from sparsewave.compiler.ir.operations import before, create, find, integer_attribute, replace
from sparsewave.compiler.transforms.bare_pointers import extents_of

WIDEST_ACCESS = 16
"""In bytes, on both vendors."""

_GPU_SPACES = {"global": llvm.GLOBAL, "workgroup": llvm.WORKGROUP, "private": llvm.PRIVATE}
# MLIR's numbering of memref.atomic_rmw's kinds, and of llvm.atomicrmw's operations and orderings.
_MEMREF_ADD_FLOAT = 0
ADD_INTEGER, ADD_FLOAT = 1, 11
RELAXED = 2


def address_space(memref: ir.Type) -> int | None:
    space = memref.memory_space
    if space is None or isinstance(space, ir.IntegerAttr):
        return llvm.GENERIC if space is None else int(space.value)
    for name, number in _GPU_SPACES.items():
        if space == ir.Attribute.parse(f"#gpu.address_space<{name}>"):
            return number
    return None


def lower_accesses(module: ir.Operation, index_bits: int) -> None:
    """Keeps the alignment of vector accesses, and makes float atomics relaxed."""
    for op in find(module, "vector.load", "vector.store", "memref.atomic_rmw"):
        is_load = op.name == "vector.load"
        memref, *indices = map(Value, list(op.operands)[0 if is_load else 1 :])
        type = op.result.type if is_load else op.operands[0].type
        is_atomic = op.name == "memref.atomic_rmw"
        if address_space(memref.type) is None or extents_of(memref.type) is None:
            continue
        with before(op):
            if is_atomic and op.attributes["kind"].value == _MEMREF_ADD_FLOAT:
                _add_atomically(op, _address(memref, indices, index_bits))
            elif not is_atomic and "alignment" in op.attributes and _is_plain(type, memref.type):
                _access_widely(op, _address(memref, indices, index_bits), type)


def _is_plain(vector: ir.Type, memref: ir.Type) -> bool:
    """Whether the vector is a power of two of whole bytes, read straight from memory."""
    if vector.rank != 1 or types.is_index(vector) or vector.element_type != memref.element_type:
        return False
    return types.bits(vector) >= 8 and llvm.size_in_bits(vector).bit_count() == 1


def _address(memref: Value, indices: list[Value], index_bits: int) -> Value:
    """Reads the descriptor that the memref is about to become."""
    index, rank = types.integer(index_bits), memref.type.rank
    pointer = llvm.pointer_type(address_space(memref.type) or llvm.GENERIC)
    sizes_and_strides = [f"!llvm.array<{rank} x {index}>"] * 2 if rank else []
    layout = llvm.struct_type([pointer, pointer, index, *sizes_and_strides])
    descriptor = emit("builtin.unrealized_conversion_cast", [memref], layout)
    offset, *extents = extents_of(memref.type) or []
    position = llvm.member(descriptor, index, 2)
    if offset is not None:
        position = position.like(offset)
    for axis, (at, stride) in enumerate(zip(indices, extents[rank:], strict=True)):
        step = llvm.member(descriptor, index, 4, axis) if stride is None else stride
        position += at.to(index) * step
    return llvm.advance(llvm.member(descriptor, pointer, 1), position, memref.type.element_type)


def _access_widely(op: ir.Operation, address: Value, type: ir.Type) -> None:
    """Moves whole words, since NVPTX splits some vectors of narrower elements."""
    size = llvm.size_in_bits(type) // 8
    step = min(size, WIDEST_ACCESS)
    alignment = min(step, op.attributes["alignment"].value)
    word_bits = max(32, types.bits(type))
    whole, piece = (llvm.packed_type(8 * count, word_bits) for count in (size, step))
    is_streaming = "nontemporal" in op.attributes and op.attributes["nontemporal"].value
    hints = {"nontemporal": ir.UnitAttr.get()} if is_streaming else {}
    places = [llvm.advance(address, llvm.i32(at), piece) for at in range(size // step)]
    if op.name == "vector.load":
        pieces = [llvm.load(place, piece, alignment, **hints) for place in places]
        words = [word for loaded in pieces for word in loaded.elements()]
        replace(op, [llvm.reinterpret(vector_of(words), type).handle])
        return
    words = llvm.reinterpret(Value(op.operands[0]), whole).elements()
    count = len(words) // len(places)
    for at, place in enumerate(places):
        operands = [vector_of(words[at * count : (at + 1) * count]).handle, place.handle]
        create("llvm.store", operands, alignment=integer_attribute(alignment), **hints)
    op.erase()


def _add_atomically(op: ir.Operation, address: Value) -> None:
    value = Value(op.operands[0])
    kind = {"bin_op": integer_attribute(ADD_FLOAT), "ordering": integer_attribute(RELAXED)}
    replace(op, [emit("llvm.atomicrmw", [address, value], value.type, **kind).handle])
