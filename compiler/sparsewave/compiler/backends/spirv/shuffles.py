"""Shuffles, for a device that has subgroups of the wave's size and for one that has not."""

import math
from dataclasses import dataclass

from sparsewave.bundle.chips import MAX_BLOCK_SIZE
from sparsewave.compiler.backends.llvm.builder import enumerator
from sparsewave.compiler.backends.llvm.sizes import thread_number
from sparsewave.compiler.backends.spirv.lockstep import keep_in_step
from sparsewave.compiler.backends.spirv.writer import is_kernel, known_block_size
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import when
from sparsewave.compiler.ir.builder.lanes import Wave
from sparsewave.compiler.ir.builder.values import Value, emit, select
from sparsewave.compiler.ir.diagnostics import op_error
from sparsewave.compiler.ir.operations import before, children, create, find, replace


def index_shuffles(wave_size: int, module: ir.Operation) -> None:
    """Rewrites every shuffle as `gpu.shuffle idx` of one word, from a lane of the wave."""
    for function in _shuffling(module):
        if not is_kernel(function):
            raise op_error(find(function, "gpu.shuffle")[0], "must be in a kernel's own body")
        with ir.InsertionPoint.at_block_begin(function.regions[0].blocks[0]), function.location:
            lane = (thread_number() % wave_size).to(types.integer(32))
        for op in find(function, "gpu.shuffle"):
            value, selector, width = map(Value, op.operands)
            with before(op):
                source = _source(op, lane, selector)
                is_valid = (source >= 0) & (source < width) & (source < wave_size)
                moved = Wave(wave_size, lane).broadcast(value, select(is_valid, source, lane))
            replace(op, [moved.handle, is_valid.handle])


def shuffle_through_memory(wave_size: int, module: ir.Operation) -> None:
    """Rewrites the shuffles of `index_shuffles` to use workgroup memory.

    Loops must be `scf.while`.
    """
    for kernel in _shuffling(module):
        entry, *others = kernel.regions[0].blocks
        if others:
            raise op_error(kernel, "must use scf, not branches, to shuffle in workgroup memory")
        threads = math.prod(known_block_size(kernel) or [MAX_BLOCK_SIZE])
        with ir.InsertionPoint.at_block_begin(entry), kernel.location:
            slots = _workgroup_words(threads + -threads % wave_size)
            exchange = _Exchange(slots, thread_number(), wave_size)
        keep_in_step(kernel, exchange.any_thread)
        for op in find(kernel, "gpu.shuffle"):
            value, lane, _ = map(Value, op.operands)
            with before(op):
                op.results[0].replace_all_uses_with(exchange.value_of(lane, value).handle)
            op.erase()


@dataclass(frozen=True)
class _Exchange:
    """A word of workgroup memory for each thread. Every use ends in a barrier, which frees it."""

    slots: Array
    thread: Value
    wave_size: int

    def value_of(self, lane: Value, value: Value) -> Value:
        self.slots[self.thread] = value.bitcast(self.slots.element)
        create("gpu.barrier")
        word = self.slots[self.thread - self.thread % self.wave_size + lane.to_index()]
        create("gpu.barrier")
        return word.bitcast(value.type)

    def any_thread(self, holds: Value) -> Value:
        with when(self.thread == 0):
            self.slots[0] = 0
        create("gpu.barrier")
        with when(holds):
            self.slots.atomic_add(0, self.thread.like(1).to(self.slots.element))
        create("gpu.barrier")
        count = self.slots[0]
        create("gpu.barrier")
        return count != 0


def _shuffling(module: ir.Operation) -> list[ir.Operation]:
    return [function for function in children(module) if find(function, "gpu.shuffle")]


def _source(shuffle: ir.Operation, lane: Value, selector: Value) -> Value:
    modes = ("xor", "up", "down", "idx")
    match enumerator(shuffle.attributes["mode"], "#gpu<shuffle_mode {}>", *modes):
        case "xor":
            return lane ^ selector
        case "up":
            return lane - selector
        case "down":
            return lane + selector
    return selector


def _workgroup_words(count: int) -> Array:
    space = ir.Attribute.parse("#gpu.address_space<workgroup>")
    type = ir.MemRefType.get([count], types.integer(32), memory_space=space)
    no_operands = ir.DenseI32ArrayAttr.get([0, 0])
    return Array(emit("memref.alloca", [], type, operandSegmentSizes=no_operands).handle)
