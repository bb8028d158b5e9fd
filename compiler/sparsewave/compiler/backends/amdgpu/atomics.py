"""Atomics. The hardware's float add may be lost in any memory but the device's own."""

import operator
from functools import partial

from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.backends.llvm.accesses import (
    ACQUIRE,
    ACQUIRE_RELEASE,
    ADD_FLOAT,
    ADD_INTEGER,
    RELAXED,
    RELEASE,
    address_of,
    update_by_swapping,
)
from sparsewave.compiler.ir.bindings import TOOLCHAIN, ir
from sparsewave.compiler.ir.builder.arrays import ACQUIRES
from sparsewave.compiler.ir.builder.values import Value, emit
from sparsewave.compiler.ir.operations import before, create, find, integer_attribute, replace

_WITHOUT_RELEASE = {ACQUIRE_RELEASE: ACQUIRE, RELEASE: RELAXED}


def expand_float_adds(module: ir.Operation) -> None:
    """Rewrites atomic float adds as compare-and-swap loops. LLVM does not on every chip."""
    for op in find(module, "llvm.atomicrmw"):
        pointer, value = map(Value, op.operands)
        is_wide_add = _adds_floats(op) and str(value.type) in ("f32", "f64")
        if is_wide_add and not llvm.is_local(pointer.handle):
            with before(op):
                add, ordering = partial(operator.add, value), op.attributes["ordering"]
                replace(op, [update_by_swapping(pointer, value.type, add, ordering).handle])


def acquire_late(module: ir.Operation, index_bits: int) -> None:
    """Makes each arrival at a counter release only, and the last one acquire as it resets it."""
    resets = [op for op in find(module, "memref.store") if ACQUIRES in op.attributes]
    counters = [op.operands[1] for op in resets]
    agent = ir.StringAttr.get("agent")
    for op in resets:
        with before(op):
            create("llvm.fence", ordering=integer_attribute(ACQUIRE), syncscope=agent)
    for op in find(module, "memref.atomic_rmw"):
        step, memref, *indices = map(Value, op.operands)
        if memref.handle in counters:
            with before(op):
                operands = [address_of(memref, indices, index_bits), step]
                add, release = integer_attribute(ADD_INTEGER), integer_attribute(RELEASE)
                old = emit("llvm.atomicrmw", operands, step.type, bin_op=add, ordering=release)
            replace(op, [old.handle])


def set_scopes(module: ir.Operation, is_device_local: bool) -> None:
    """Limits atomics to one device, which suffices for arrival counters and its own memory."""
    for op in find(module, "llvm.atomicrmw"):
        if "syncscope" not in op.attributes and (is_device_local or not _adds_floats(op)):
            op.attributes["syncscope"] = ir.StringAttr.get("agent")
        for promise in TOOLCHAIN.hardware_atomic_attributes if is_device_local else ():
            op.attributes[promise] = ir.UnitAttr.get()
    for op in find(module, "llvm.load", "llvm.store"):
        is_atomic = "ordering" in op.attributes and op.attributes["ordering"].value == RELAXED
        if is_atomic and is_device_local and "syncscope" not in op.attributes:
            op.attributes["syncscope"] = ir.StringAttr.get("agent")


def spell_out_releases(module: ir.Operation) -> None:
    """Writes the release of each atomic as a fence and an explicit wait.

    On CDNA, LLVM 19 may drop the wait for the cache's write-back, so that an arrival counter is
    updated before the partial sums are visible.
    """
    for op in find(module, "llvm.atomicrmw", "llvm.cmpxchg"):
        ordering = "ordering" if op.name == "llvm.atomicrmw" else "success_ordering"
        rest = _WITHOUT_RELEASE.get(op.attributes[ordering].value)
        if rest is not None and not llvm.is_local(op.operands[0]):
            scope = {name: op.attributes[name] for name in ["syncscope"] if name in op.attributes}
            with before(op):
                create("llvm.fence", ordering=integer_attribute(RELEASE), **scope)
                llvm.assembly("s_waitcnt vmcnt(0)", "~{memory}", [], has_side_effects=True)
            op.attributes[ordering] = integer_attribute(rest)


def _adds_floats(op: ir.Operation) -> bool:
    return bool(op.attributes["bin_op"].value == ADD_FLOAT)
