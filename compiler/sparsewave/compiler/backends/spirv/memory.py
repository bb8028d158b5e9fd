"""Translates memrefs: their views, accesses and atomics."""

import itertools
import math
from collections.abc import Callable, Sequence
from functools import partial

from sparsewave.compiler.backends.spirv.assembler import (
    Code,
    Section,
    SpirvModule,
    SpirvType,
    SpirvValue,
    storage_of,
)
from sparsewave.compiler.backends.spirv.grammar import (
    Capability,
    Decoration,
    MemoryAccess,
    Op,
    Semantics,
    StorageClass,
    ThreadScope,
)
from sparsewave.compiler.backends.spirv.translation import (
    TRANSLATORS,
    FunctionBody,
    Parts,
    Untranslatable,
    part_types,
    scalar_type,
    translates,
)
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.arrays import UNORDERED
from sparsewave.compiler.ir.operations import children, known_integer
from sparsewave.compiler.transforms.bare_pointers import extents_of
from sparsewave.compiler.transforms.launches import argument_number, is_only_read, origin

_VECTOR_SIZES = (2, 4, 8, 16)
_WIDEST_ALIGNMENT = 128
_ADD_FLOAT, _ADD_INTEGER = 0, 1  # MLIR's numbering of memref.atomic_rmw's kinds.
_UPDATES = {"addi": Op.AtomicIAdd, "minu": Op.AtomicUMin, "ori": Op.AtomicOr}


def static_view(module: SpirvModule, pointer: SpirvValue, type: ir.Type) -> Parts:
    """Returns the parts of the memref at `pointer`, whose type must have static extents."""
    extents = extents_of(type) or [None]
    if None in extents:
        raise Untranslatable(f"the sizes and strides of {type} must be static here")
    return [pointer, *(module.constant(module.index, extent or 0) for extent in extents)]


def allocate(code: Code, type: ir.Type) -> Parts:
    """Allocates a memref: in workgroup memory if its type says so, or else in private memory."""
    module, element = code.module, scalar_type(code.module, type.element_type)
    if not type.has_static_shape or isinstance(type.layout, ir.StridedLayoutAttr):
        raise Untranslatable(f"it cannot allocate a {type}")
    array = module.array(element, max(math.prod(type.shape), 1))
    is_shared = part_types(module, type)[0].storage is StorageClass.Workgroup
    variable = module.variable(StorageClass.Workgroup, array) if is_shared else code.variable(array)
    module.add(Section.DECORATIONS, Op.Decorate, variable, Decoration.Alignment, _WIDEST_ALIGNMENT)
    return static_view(module, code.pointer_to(element, variable), type)


@translates("memref.alloca")
def _alloca(body: FunctionBody, op: ir.Operation) -> Parts:
    return allocate(body.code, op.result.type)


@translates("memref.cast")
def _cast(body: FunctionBody, op: ir.Operation) -> Parts:
    return body[op.operands[0]]


@translates("memref.dim")
def _dim(body: FunctionBody, op: ir.Operation) -> Parts:
    axis = known_integer(op.operands[1])
    if axis is None or not 0 <= axis < op.operands[0].type.rank:
        raise Untranslatable("its axis must be a constant below the rank")
    return [body[op.operands[0]][2 + axis]]


@translates("memref.extract_strided_metadata")
def _metadata(body: FunctionBody, op: ir.Operation) -> Parts:
    pointer, *extents = body[op.operands[0]]
    return [*static_view(body.module, pointer, op.results[0].type), *extents]


@translates("memref.reinterpret_cast")
def _reinterpret(body: FunctionBody, op: ir.Operation) -> Parts:
    source, *given = op.operands
    module, dynamic = body.module, map(body.scalar, given)
    groups = (op.attributes[f"static_{group}"] for group in ("offsets", "sizes", "strides"))
    unknown = ir.ShapedType.get_dynamic_size()
    extents = (
        next(dynamic) if extent == unknown else module.constant(module.index, extent)
        for extent in itertools.chain(*groups)
    )
    return [body[source][0], *extents]


def _address(body: FunctionBody, place: Sequence[ir.Value], further: int = 0) -> SpirvValue:
    """Returns the address `further` elements past `place`, which is a memref and its indices."""
    code, (memref, *indices) = body.code, place
    pointer, *held = body[memref]
    static = extents_of(memref.type) or []
    offset, *extents = (h if s is None else s for h, s in zip(held, static, strict=True))
    terms = [offset, further]
    for index, stride in zip(map(body.scalar, indices), extents[len(indices) :], strict=True):
        terms.append(index if stride == 1 else code.combine(Op.IMul, index, stride))
    for term in filter(None, terms):
        step = body.module.constant(body.module.index, term) if isinstance(term, int) else term
        pointer = code.compute(Op.PtrAccessChain, pointer.type, pointer, step)
    return pointer


def _access(body: FunctionBody, op: ir.Operation, alignment: int) -> tuple[int, int]:
    hints: int = MemoryAccess.Aligned
    if "nontemporal" in op.attributes and op.attributes["nontemporal"].value:
        hints |= MemoryAccess.Nontemporal
    # PoCL 7 would repeat a plain load after a barrier, rather than keep its value.
    if body.has_barriers and len(op.results) and _may_change(op.operands[0]):
        hints |= MemoryAccess.Volatile
    return hints, alignment


def _may_change(memref: ir.Value) -> bool:
    source = origin(memref)
    return argument_number(source) is None or not is_only_read(source)


def _is_one_access(op: ir.Operation, count: int, size: int) -> bool:
    aligned = "alignment" in op.attributes and op.attributes["alignment"].value >= count * size
    return aligned and count in _VECTOR_SIZES


@translates("memref.load", "vector.load")
def _load(body: FunctionBody, op: ir.Operation) -> Parts:
    code, place = body.code, list(op.operands)
    element, *others = part_types(body.module, op.result.type)
    count, size = 1 + len(others), element.bits // 8
    if not _is_one_access(op, count, size):
        addresses = (_address(body, place, at) for at in range(count))
        return [code.compute(Op.Load, element, one, *_access(body, op, size)) for one in addresses]
    vector = body.module.vector(element, count)
    address = code.pointer_to(vector, _address(body, place))
    loaded = code.compute(Op.Load, vector, address, *_access(body, op, count * size))
    return [code.compute(Op.CompositeExtract, element, loaded, at) for at in range(count)]


@translates("memref.store", "vector.store")
def _store(body: FunctionBody, op: ir.Operation) -> None:
    code, (value, *place) = body.code, op.operands
    parts = body[value]
    count, size = len(parts), parts[0].type.bits // 8
    if not _is_one_access(op, count, size):
        for at, part in enumerate(parts):
            code.do(Op.Store, _address(body, place, at), part, *_access(body, op, size))
        return
    vector = code.compute(Op.CompositeConstruct, body.module.vector(parts[0].type, count), *parts)
    address = code.pointer_to(vector.type, _address(body, place))
    code.do(Op.Store, address, vector, *_access(body, op, count * size))


@translates("memref.prefetch")
def _prefetch(body: FunctionBody, op: ir.Operation) -> None:
    """Ignores the hint."""


@translates("memref.atomic_rmw")
def _atomic_add(body: FunctionBody, op: ir.Operation) -> Parts:
    """Translates an atomic add. An integer's also orders memory, as an arrival counter needs."""
    module, (operand, *place) = body.module, op.operands
    value, address, kind = body.scalar(operand), _address(body, place), op.attributes["kind"].value
    if UNORDERED in op.attributes:
        return [_unordered(body.code, op.attributes[UNORDERED].value, address, value)]
    if kind not in (_ADD_FLOAT, _ADD_INTEGER):
        raise Untranslatable("the atomics are addf and addi, on 32 or 64 bits")
    scope = _atomic_scope(module, address, value.type)
    if kind == _ADD_FLOAT:
        add = partial(body.code.combine, Op.FAdd)
        return [_by_swapping(body.code, address, value.type, scope, lambda old: add(old, value))]
    memory = Semantics.WorkgroupMemory | Semantics.CrossWorkgroupMemory
    semantics = module.word(Semantics.AcquireRelease | memory)
    return [body.code.compute(Op.AtomicIAdd, value.type, address, scope, semantics, value)]


@translates("memref.generic_atomic_rmw")
def _atomic_update(body: FunctionBody, op: ir.Operation) -> Parts:
    address, type = _address(body, list(op.operands)), scalar_type(body.module, op.result.type)
    *steps, terminator = children(op)

    def update(old: SpirvValue) -> SpirvValue:
        body.parts[op.regions[0].blocks[0].arguments[0]] = [old]
        for step in steps:
            if step.name not in TRANSLATORS or len(step.results) != 1:
                raise Untranslatable(f"its region has '{step.name}'")
            body.parts[step.result] = TRANSLATORS[step.name](body, step) or []
        return body.scalar(terminator.operands[0])

    scope = _atomic_scope(body.module, address, type)
    return [_by_swapping(body.code, address, type, scope, update)]


def _unordered(code: Code, access: str, address: SpirvValue, value: SpirvValue) -> SpirvValue:
    module, word = code.module, code.module.integer(value.type.bits)
    scope, relaxed = _atomic_scope(module, address, word), module.word(Semantics.Relaxed)
    place = code.pointer_to(word, address), scope, relaxed
    if access == "load":
        return code.bitcast(code.compute(Op.AtomicLoad, word, *place), value.type)
    if access == "store":
        code.do(Op.AtomicStore, *place, code.bitcast(value, word))
        return value
    return code.compute(_UPDATES[access], word, *place, value)


def _atomic_scope(module: SpirvModule, address: SpirvValue, type: SpirvType) -> SpirvValue:
    storage = storage_of(address)
    if type.bits < 32:
        raise Untranslatable("it has atomics only on 32 or 64 bits")
    if storage is StorageClass.Function:
        raise Untranslatable("private memory has no atomics")
    if type.bits == 64:
        module.capabilities.add(Capability.Int64Atomics)
    is_local = storage is StorageClass.Workgroup
    return module.word(ThreadScope.Workgroup if is_local else ThreadScope.Device)


def _by_swapping(
    code: Code,
    address: SpirvValue,
    type: SpirvType,
    scope: SpirvValue,
    update: Callable[[SpirvValue], SpirvValue],
) -> SpirvValue:
    """Updates an element by compare-and-swap, since core SPIR-V has no atomics on floats.

    Bits are compared, so a NaN ends the loop too.
    """
    module = code.module
    word, relaxed = module.integer(type.bits), module.word(Semantics.Relaxed)
    address = code.pointer_to(word, address)
    entry, attempt, done = code.label, module.new_id(), module.new_id()
    code.do(Op.Branch, attempt)

    code.begin_block(attempt)
    guess = SpirvValue(module.new_id(), word)
    phi = code.do(Op.Phi, word, guess, module.constant(word, 0), entry)
    old = code.bitcast(guess, type)
    new = code.bitcast(update(old), word)
    found = code.compute(
        Op.AtomicCompareExchange, word, address, scope, relaxed, relaxed, new, guess
    )
    phi += [found, code.label]
    swapped = code.compute(Op.IEqual, module.boolean, found, guess)
    code.do(Op.BranchConditional, swapped, done, attempt)

    code.begin_block(done)
    return old
