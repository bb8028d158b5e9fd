"""Lowers the memory accesses from which upstream's conversion would drop something."""

from collections.abc import Callable
from functools import partial

from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import UNORDERED
from sparsewave.compiler.ir.builder.control import while_loop
from sparsewave.compiler.ir.builder.values import Value, emit, vector_of
from sparsewave.compiler.ir.operations import (
    before,
    create,
    find,
    inline_block,
    integer_attribute,
    replace,
)
from sparsewave.compiler.transforms.bare_pointers import extents_of

WIDEST_ACCESS = 16
"""The most bytes that one load or store moves, on both vendors."""

_GPU_SPACES = {"global": llvm.GLOBAL, "workgroup": llvm.WORKGROUP, "private": llvm.PRIVATE}
# MLIR's numbering of memref.atomic_rmw's kinds, and of llvm.atomicrmw's operations and orderings.
_MEMREF_ADD_FLOAT = 0
ADD_INTEGER, ADD_FLOAT = 1, 11
_UPDATES = {"addi": ADD_INTEGER, "ori": 5, "minu": 10}
RELAXED, ACQUIRE, RELEASE, ACQUIRE_RELEASE = 2, 4, 5, 6


def address_space(memref: ir.Type) -> int | None:
    space = memref.memory_space
    if space is None or isinstance(space, ir.IntegerAttr):
        return llvm.GENERIC if space is None else int(space.value)
    for name, number in _GPU_SPACES.items():
        if space == ir.Attribute.parse(f"#gpu.address_space<{name}>"):
            return number
    return None


def lower_accesses(module: ir.Operation, index_bits: int) -> None:
    """Keeps the alignment of vector accesses, and relaxes float and unordered atomics."""
    for op in find(module, "vector.load", "vector.store", "memref.atomic_rmw"):
        is_load = op.name == "vector.load"
        memref, *indices = map(Value, list(op.operands)[0 if is_load else 1 :])
        type = op.result.type if is_load else op.operands[0].type
        is_atomic = op.name == "memref.atomic_rmw"
        if not _is_addressable(memref.type):
            continue
        with before(op):
            if is_atomic and UNORDERED in op.attributes:
                _access_unordered(op, address_of(memref, indices, index_bits))
            elif is_atomic and op.attributes["kind"].value == _MEMREF_ADD_FLOAT:
                _update_relaxed(op, address_of(memref, indices, index_bits), ADD_FLOAT)
            elif not is_atomic and "alignment" in op.attributes and _is_plain(type, memref.type):
                _access_widely(op, address_of(memref, indices, index_bits), type)


def lower_generic_atomics(module: ir.Operation, index_bits: int) -> None:
    """Lowers `memref.generic_atomic_rmw` on floats to a compare-and-swap of their bits.

    MLIR 19 would compare them as floats. It also lowers atomic maximum and minimum to this.
    """
    for op in find(module, "memref.generic_atomic_rmw"):
        memref, *indices = map(Value, op.operands)
        if types.is_float(op.result.type) and _is_addressable(memref.type):
            with before(op):
                address = address_of(memref, indices, index_bits)
                update = partial(_run_region, op)
                ordering = integer_attribute(ACQUIRE_RELEASE)
                replace(op, [update_by_swapping(address, op.result.type, update, ordering).handle])


def update_by_swapping(
    pointer: Value, type: ir.Type, update: Callable[[Value], Value], ordering: ir.Attribute
) -> Value:
    """Atomically replaces a float with `update` of it, and returns the old one."""
    word, succeeded = types.integer(types.bits(type)), types.integer(1)
    relaxed = integer_attribute(RELAXED)
    orderings = {"success_ordering": ordering, "failure_ordering": relaxed}
    first = llvm.load(pointer, word, word.width // 8, ordering=relaxed)

    @while_loop(lambda state: ~state[1], initial=(first, llvm.flag(False)))
    def outcome(state: tuple[Value, Value]) -> tuple[Value, Value]:
        seen = state[0]
        operands = [pointer, seen, update(seen.bitcast(type)).bitcast(word)]
        swap = emit("llvm.cmpxchg", operands, llvm.struct_type([word, succeeded]), **orderings)
        return llvm.member(swap, word, 0), llvm.member(swap, succeeded, 1)

    return outcome[0].bitcast(type)


def _run_region(op: ir.Operation, old: Value) -> Value:
    return Value(inline_block(op.regions[0].blocks[0], [old.handle])[0])


def _is_addressable(memref: ir.Type) -> bool:
    return address_space(memref) is not None and extents_of(memref) is not None


def _is_plain(vector: ir.Type, memref: ir.Type) -> bool:
    """Returns whether the vector is a power of two of whole bytes, read straight from memory."""
    if vector.rank != 1 or types.is_index(vector) or vector.element_type != memref.element_type:
        return False
    return types.bits(vector) >= 8 and llvm.size_in_bits(vector).bit_count() == 1


def address_of(memref: Value, indices: list[Value], index_bits: int) -> Value:
    """Returns the address of an element, from the descriptor that the memref is about to become."""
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
    whole, access = (llvm.packed_type(8 * count, word_bits) for count in (size, step))
    is_streaming = "nontemporal" in op.attributes and op.attributes["nontemporal"].value
    hints = {"nontemporal": ir.UnitAttr.get()} if is_streaming else {}
    places = [llvm.advance(address, llvm.i32(at), access) for at in range(size // step)]
    if op.name == "vector.load":
        loads = [llvm.load(place, access, alignment, **hints) for place in places]
        words = [word for loaded in loads for word in loaded.elements()]
        replace(op, [llvm.reinterpret(vector_of(words), type).handle])
        return
    words = llvm.reinterpret(Value(op.operands[0]), whole).elements()
    count = len(words) // len(places)
    for at, place in enumerate(places):
        operands = [vector_of(words[at * count : (at + 1) * count]).handle, place.handle]
        create("llvm.store", operands, alignment=integer_attribute(alignment), **hints)
    op.erase()


def _access_unordered(op: ir.Operation, address: Value) -> None:
    value, access = Value(op.operands[0]), op.attributes[UNORDERED].value
    word, relaxed = types.integer(types.bits(value.type)), integer_attribute(RELAXED)
    if access == "load":
        loaded = llvm.load(address, word, word.width // 8, ordering=relaxed)
        replace(op, [loaded.bitcast(value.type).handle])
    elif access == "store":
        operands, size = [value.bitcast(word).handle, address.handle], word.width // 8
        create("llvm.store", operands, alignment=integer_attribute(size), ordering=relaxed)
        replace(op, [value.handle])
    else:
        _update_relaxed(op, address, _UPDATES[access])


def _update_relaxed(op: ir.Operation, address: Value, operation: int) -> None:
    value = Value(op.operands[0])
    kind = {"bin_op": integer_attribute(operation), "ordering": integer_attribute(RELAXED)}
    replace(op, [emit("llvm.atomicrmw", [address, value], value.type, **kind).handle])
