"""Lowers the reductions of the `gpu` and `vector` dialects, for blocks of any shape."""

import abc
import math
from collections.abc import Callable
from functools import partial, reduce

from sparsewave.bundle.chips import MAX_BLOCK_SIZE
from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.backends.llvm.sizes import block_threads, thread_number
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import Combine, cond, for_loop, when, while_loop
from sparsewave.compiler.ir.builder.lanes import Wave
from sparsewave.compiler.ir.builder.values import Value, ceil_div, constant, emit, minimum, select
from sparsewave.compiler.ir.diagnostics import op_error
from sparsewave.compiler.ir.operations import (
    before,
    create,
    find,
    inline_block,
    integer_attribute,
    replace,
)

# Each kind's operation in `arith`.
_ON_INTEGERS = {
    **{kind: f"{kind}i" for kind in ("add", "mul", "and", "or", "xor")},
    **{kind: kind for kind in ("minsi", "minui", "maxsi", "maxui")},
}
_ON_FLOATS = {
    **{kind: f"{kind}f" for kind in ("add", "mul")},
    **{kind: kind for kind in ("minnumf", "maxnumf", "minimumf", "maximumf")},
}
_GPU_KIND = "#gpu<all_reduce_op {}>"


class PartialWaves(abc.ABC):
    """How a vendor works with some of a wave's lanes. A set of lanes is a bit for each."""

    @abc.abstractmethod
    def active_lanes(self) -> Value:
        """Returns the set of lanes that run this operation together."""

    @abc.abstractmethod
    def read_lane(self, lanes: Value, source: Value, word: Value) -> Value:
        """Returns the `word` of lane `source`. All of `lanes` ask at once, and `source` is one."""


def lower_group_reductions(module: ir.Operation, wave_size: int, vendor: PartialWaves) -> None:
    for number, op in enumerate(find(module, "gpu.subgroup_reduce", "gpu.all_reduce")):
        value, combine = Value(op.operands[0]), _combiner_of(op)
        is_of_block = op.name == "gpu.all_reduce"
        with before(op):
            wave = Wave(wave_size, thread_number() % wave_size)
            # The kernel's first block is run by every thread, whatever the operation promises.
            is_uniform = is_of_block or "uniform" in op.attributes or _is_in_entry(op)
            lanes = _existing_lanes(wave) if is_uniform else vendor.active_lanes()
            read = partial(vendor.read_lane, lanes)
            total = _across_lanes(value, combine, wave, _cluster_bits(op, wave), lanes, read)
            if is_of_block:
                totals = _workgroup_array(module, number, MAX_BLOCK_SIZE // wave_size, value.type)
                total = _across_waves(total, combine, wave, totals)
        replace(op, [total.handle])


def lower_vector_reductions(module: ir.Operation) -> None:
    """Lowers `vector.multi_reduction`, since upstream's pass for it enters no `gpu.func`."""
    for op in find(module, "vector.multi_reduction"):
        source, initial = map(Value, op.operands)
        reduced = {int(getattr(axis, "value", axis)) for axis in op.attributes["reduction_dims"]}
        combine = _combiner(op.attributes["kind"], "#vector.kind<{}>", source.type)
        shape = source.type.shape
        with before(op):
            groups: dict[tuple[int, ...], list[Value]] = {}
            for at, element in enumerate(source.elements()):
                kept = (axis for axis in range(len(shape)) if axis not in reduced)
                place = tuple(at // math.prod(shape[axis + 1 :]) % shape[axis] for axis in kept)
                groups.setdefault(place, []).append(element)
            pairs = zip(groups.values(), initial.elements(), strict=True)
            total = initial.with_elements([reduce(combine, *pair) for pair in pairs])
        replace(op, [total.handle])


def _combiner(kind: ir.Attribute, template: str, type: ir.Type) -> Combine[Value]:
    names = _ON_FLOATS if types.is_float(type) else _ON_INTEGERS
    name = names[llvm.enumerator(kind, template, *names)]
    return lambda left, right: emit(f"arith.{name}", [left, right], left.type)


def _combiner_of(op: ir.Operation) -> Combine[Value]:
    if "op" in op.attributes:
        return _combiner(op.attributes["op"], _GPU_KIND, op.result.type)
    body, *others = op.regions[0].blocks
    if others:
        raise op_error(op, "is supported only with a region of one block")
    return lambda left, right: Value(inline_block(body, [left.handle, right.handle])[0])


def _is_in_entry(op: ir.Operation) -> bool:
    function = op.parent
    is_kernel = function.name == "gpu.func" and "gpu.kernel" in function.attributes
    return is_kernel and any(op == first for first in function.regions[0].blocks[0].operations)


def _cluster_bits(op: ir.Operation, wave: Wave) -> int:
    """Returns the bits of a lane's number in which the lanes of one cluster differ."""
    if "cluster_size" not in op.attributes:
        return wave.size - 1
    size, stride = (op.attributes[f"cluster_{name}"].value for name in ("size", "stride"))
    if size * stride > wave.size:
        raise op_error(op, f"has clusters that span {size * stride} lanes of {wave.size}")
    return int((size - 1) * stride)


def _existing_lanes(wave: Wave) -> Value:
    """Returns the set of a wave's lanes that exist: all, but in a block's partial last wave."""
    count = minimum(block_threads() - (thread_number() - wave.lane), wave.size)
    bits = types.integer(wave.size)
    return constant(-1, bits) >> (wave.size - count).to(bits)


def _across_lanes(
    value: Value,
    combine: Combine[Value],
    wave: Wave,
    cluster_bits: int,
    lanes: Value,
    read: Callable[[Value, Value], Value],
) -> Value:
    """Reduces `value` over `lanes`: by a butterfly if all are active, or else lane by lane."""

    def butterfly() -> Value:
        total = value
        for bit in range(cluster_bits.bit_length()):
            if cluster_bits >> bit & 1:
                total = combine(total, wave.shuffle_xor(total, 1 << bit))
        return total

    def one_by_one() -> Value:
        @while_loop(lambda state: state[0] != 0, initial=(lanes, value, llvm.flag(False)))
        def outcome(state: tuple[Value, Value, Value]) -> tuple[Value, Value, Value]:
            unread, so_far, has_begun = state
            source = emit("math.cttz", [unread], unread.type).to(types.integer(32))
            other = llvm.map_words(partial(read, source), value)
            counts = ((source.to_index() ^ wave.lane) & ~cluster_bits) == 0
            combined = cond(has_begun, lambda: combine(so_far, other), other)
            return unread & (unread - 1), select(counts, combined, so_far), has_begun | counts

        return outcome[1]

    is_whole = lanes == -1
    return cond(is_whole, butterfly, cond(~is_whole, one_by_one, value))


def _across_waves(total: Value, combine: Combine[Value], wave: Wave, totals: Array) -> Value:
    with when(wave.lane == 0):
        totals[thread_number() // wave.size] = total
    create("gpu.barrier")

    @for_loop(1, ceil_div(block_threads(), wave.size), initial=totals[0])
    def overall(other: Value, so_far: Value) -> Value:
        return combine(so_far, totals[other])

    create("gpu.barrier")  # In a loop, nobody writes again until all have read.
    return overall


def _workgroup_array(module: ir.Operation, number: int, count: int, element: ir.Type) -> Array:
    """Declares workgroup memory as a global, since only a kernel can have attributions."""
    name = f"__all_reduce_{number}"
    type = ir.MemRefType.get([count], element, memory_space=integer_attribute(llvm.WORKGROUP))
    with ir.InsertionPoint.at_block_begin(module.regions[0].blocks[0]):
        create(
            "memref.global",
            sym_name=ir.StringAttr.get(name),
            sym_visibility=ir.StringAttr.get("private"),
            type=ir.TypeAttr.get(type),
            initial_value=ir.UnitAttr.get(),
        )
    symbol = ir.FlatSymbolRefAttr.get(name)
    return Array(ir.Operation.create("memref.get_global", [type], [], {"name": symbol}).result)
