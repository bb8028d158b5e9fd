"""Passes memrefs to kernels as bare pointers, in place of five or more words each."""

from collections import defaultdict
from dataclasses import dataclass
from typing import ClassVar

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import constant
from sparsewave.compiler.ir.diagnostics import CompileError, op_error
from sparsewave.compiler.ir.operations import before, create, find, known_integer, walk
from sparsewave.compiler.ir.passes import Pass
from sparsewave.compiler.transforms.launches import (
    HostLaunch,
    argument_attributes,
    argument_number,
    is_only_read,
    launches,
    origin,
    set_argument_attributes,
    symbol_of,
)

NO_ALIAS = "llvm.noalias"
"""On a host function's memref: while a kernel only reads it, nothing writes its memory."""

_DEFERRED = "sparsewave.prepare_bare_pointers"
_ACCESSES = frozenset(
    {"memref.load", "memref.store", "memref.atomic_rmw", "memref.generic_atomic_rmw"}
    | {"vector.load", "vector.store"}
)


@dataclass(frozen=True, kw_only=True)
class PrepareBarePointers(Pass):
    """Lets launches take dynamic memrefs as bare pointers.

    The convention admits static types only, so the launch passes an empty view of the buffer and
    the kernel casts it back:

        gpu.func @k(%x: memref<?xf32>)   ->   gpu.func @k(%p: memref<0xf32>)
                                                %x = memref.reinterpret_cast %p ...

    Before `gpu-kernel-outlining`, it marks the module, and takes effect when that pass has run.
    """

    name: ClassVar[str] = "prepare-gpu-bare-ptr-abi"

    def run(self, module: ir.Operation) -> None:
        # Casts around a `gpu.launch` would not last: canonicalization folds them away.
        if walk(module, lambda name: name == "gpu.launch" or name.startswith("sparsewave.")):
            module.attributes[_DEFERRED] = ir.UnitAttr.get()
        _prepare_all(module, passes_extents=False)


def prepare_if_deferred(module: ir.Operation) -> None:
    """Finishes a `PrepareBarePointers` that ran before the kernels were outlined."""
    if _DEFERRED in module.attributes:
        del module.attributes[_DEFERRED]
        PrepareBarePointers().run(module)


def split_memref_arguments(module: ir.Operation) -> None:
    """Works like `PrepareBarePointers`, but passes the sizes and strides in use as scalars."""
    _prepare_all(module, passes_extents=True)


def _prepare_all(module: ir.Operation, passes_extents: bool) -> None:
    callers = defaultdict(list)
    for launch in launches(module):
        callers[launch.callee].append(launch)
    for kernel in find(module, "gpu.func"):
        if its_launches := callers[symbol_of(kernel.parent), symbol_of(kernel)]:
            _prepare(kernel, its_launches, passes_extents)


def _prepare(kernel: ir.Operation, callers: list[HostLaunch], passes_extents: bool) -> None:
    entry = kernel.regions[0].blocks[0]
    parameters = list(entry.arguments)[: len(callers[0].arguments)]
    attributions = list(entry.arguments)[len(parameters) :]
    attributes = [argument_attributes(kernel, at) for at in range(len(parameters))]
    for at in _unaliased(parameters, callers):
        attributes[at][NO_ALIAS] = ir.UnitAttr.get()

    needs = {
        at: _needed_extents(parameter, at, callers[0], passes_extents)
        for at, parameter in enumerate(parameters)
        if is_dynamic(parameter.type)
    }
    with ir.InsertionPoint.at_block_begin(entry), kernel.location:
        for at, needed in needs.items():
            passed = {e: entry.add_argument(types.index(), kernel.location) for e in needed}
            _receive_bare(parameters[at], passed)
            attributes += [{} for _ in needed]
    for attribution in attributions:  # They must follow the parameters.
        attribution.replace_all_uses_with(entry.add_argument(attribution.type, kernel.location))
        entry.erase_argument(len(parameters))
    signature = [parameter.type for parameter in entry.arguments][: len(attributes)]
    kernel.attributes["function_type"] = ir.TypeAttr.get(ir.FunctionType.get(signature, []))
    if any(attributes) or "arg_attrs" in kernel.attributes:
        set_argument_attributes(kernel, attributes)
    for launch in callers:
        _pass_bare(launch, needs)


def _needed_extents(
    memref: ir.Value, number: int, launch: HostLaunch, passes_extents: bool
) -> list[int]:
    """Returns the memref's dynamic extents that the kernel cannot do without."""
    subject = f"cannot pass argument {number} ({memref.type}) as a bare pointer"
    extents = extents_of(memref.type)
    if extents is None:
        raise op_error(launch.op, f"{subject}: it has no rank, or is not strided")
    sizes = range(1, 1 + memref.type.rank)
    needed = set(range(len(extents))) - set(sizes)
    for use in memref.uses:
        user = use.owner.operation
        if user.name not in _ACCESSES:
            axis = known_integer(user.operands[1]) if user.name == "memref.dim" else None
            needed.update(sizes if axis is None else [1 + axis])
            if not passes_extents and any(extents[at] is None for at in needed):
                reason = f"the kernel needs its sizes or strides for '{user.name}'"
                raise CompileError(f"{subject}: {reason}", user.location)
    dynamic = [at for at, extent in enumerate(extents) if extent is None and at in needed]
    if dynamic and not passes_extents:
        raise op_error(launch.op, f"{subject}: the kernel needs its dynamic offset or strides")
    return dynamic


def extents_of(type: ir.Type) -> list[int | None] | None:
    """Returns a memref's offset, sizes and strides in one list, with None for the dynamic ones."""
    if not isinstance(type, ir.MemRefType):
        return None
    sizes = [None if type.is_dynamic_dim(axis) else type.shape[axis] for axis in range(type.rank)]
    if isinstance(type.layout, ir.StridedLayoutAttr):
        dynamic = ir.ShapedType.get_dynamic_stride_or_offset()
        offset, *strides = (
            None if number == dynamic else number
            for number in (type.layout.offset, *type.layout.strides)
        )
        return [offset, *sizes, *strides]
    if type.affine_map != ir.AffineMap.get_identity(type.rank):
        return None
    stride: int | None = 1
    strides = []
    for size in reversed(sizes):
        strides.insert(0, stride)
        stride = stride * size if stride and size else None  # MLIR takes 0 for unknown too.
    return [0, *sizes, *strides]


def is_dynamic(type: ir.Type) -> bool:
    is_memref = isinstance(type, ir.MemRefType | ir.UnrankedMemRefType)
    return is_memref and None in (extents_of(type) or [None])


def _empty(type: ir.Type, shape: list[int]) -> ir.Type:
    return ir.MemRefType.get(shape, type.element_type, memory_space=type.memory_space)


def _reinterpret(source: ir.Value, type: ir.Type, known: dict[int, ir.Value]) -> ir.Operation:
    """Casts `source` to `type`. A dynamic extent that is not `known` is one that nothing reads."""
    extents, rank = extents_of(type) or [], type.rank
    dynamic = ir.ShapedType.get_dynamic_size()
    groups = {"offsets": [0], "sizes": range(1, 1 + rank), "strides": range(1 + rank, len(extents))}
    operands, counts, attributes = [source], [1], {}
    for group, places in groups.items():
        given = [at for at in places if extents[at] is None]
        operands += [known[at] if at in known else constant(0).handle for at in given]
        counts.append(len(given))
        static = [dynamic if at in given else extents[at] for at in places]
        attributes[f"static_{group}"] = ir.DenseI64ArrayAttr.get(static)
    attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get(counts)
    return create("memref.reinterpret_cast", operands, [type], **attributes)


def _receive_bare(parameter: ir.Value, passed: dict[int, ir.Value]) -> None:
    view = _reinterpret(parameter, parameter.type, passed)
    parameter.replace_all_uses_with(view.result)
    view.operands[0] = parameter
    parameter.set_type(_empty(parameter.type, [0]))


def _pass_bare(launch: HostLaunch, needs: dict[int, list[int]]) -> None:
    arguments = list(launch.arguments)
    with before(launch.op):
        for at, needed in needs.items():
            memref = arguments[at]
            arguments[at] = _reinterpret(memref, _empty(memref.type, [0]), {}).result
            if needed:
                results = [_empty(memref.type, []), *[types.index()] * (1 + 2 * memref.type.rank)]
                metadata = create("memref.extract_strided_metadata", [memref], results)
                arguments += [metadata.results[1 + extent] for extent in needed]
    launch.pass_instead(arguments)


def _unaliased(parameters: list[ir.Value], callers: list[HostLaunch]) -> list[int]:
    """Returns the memrefs that the kernel only reads, and that callers promise nothing writes."""
    memrefs = [at for at, p in enumerate(parameters) if isinstance(p.type, ir.MemRefType)]
    written = [at for at in memrefs if not is_only_read(parameters[at])]

    def is_promised(launch: HostLaunch, at: int) -> bool:
        source = origin(launch.arguments[at])
        number = argument_number(source)
        return (
            number is not None
            and NO_ALIAS in argument_attributes(source.owner.owner, number)
            and all(origin(launch.arguments[other]) != source for other in written)
        )

    return [at for at in memrefs if all(is_promised(launch, at) for launch in callers)]
