"""Atomics. The hardware's float add may be lost in any memory but the device's own."""

import operator
from functools import partial

from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.backends.llvm.accesses import (
    ACQUIRE,
    ACQUIRE_RELEASE,
    ADD_FLOAT,
    RELEASE,
    update_by_swapping,
)
from sparsewave.compiler.ir.bindings import TOOLCHAIN, ir
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.operations import before, create, find, integer_attribute, replace


def expand_float_adds(module: ir.Operation) -> None:
    """Makes them compare-and-swap loops, which LLVM does not do unasked on every chip."""
    for op in find(module, "llvm.atomicrmw"):
        pointer, value = map(Value, op.operands)
        if _adds_floats(op) and str(value.type) in ("f32", "f64") and not _is_local(op):
            with before(op):
                add, ordering = partial(operator.add, value), op.attributes["ordering"]
                replace(op, [update_by_swapping(pointer, value.type, add, ordering).handle])


def set_scopes(module: ir.Operation, is_device_local: bool) -> None:
    """One device's threads are all that a ticket, or any atomic in its own memory, must reach."""
    for op in find(module, "llvm.atomicrmw"):
        if "syncscope" not in op.attributes and (is_device_local or not _adds_floats(op)):
            op.attributes["syncscope"] = ir.StringAttr.get("agent")
        for promise in TOOLCHAIN.hardware_atomic_attributes if is_device_local else ():
            op.attributes[promise] = ir.UnitAttr.get()


def spell_out_releases(module: ir.Operation) -> None:
    """On CDNA, LLVM 19 may drop the wait for the cache's write-back, so a ticket overtakes data."""
    for op in find(module, "llvm.atomicrmw", "llvm.cmpxchg"):
        ordering = "ordering" if op.name == "llvm.atomicrmw" else "success_ordering"
        if op.attributes[ordering].value == ACQUIRE_RELEASE and not _is_local(op):
            scope = {name: op.attributes[name] for name in ["syncscope"] if name in op.attributes}
            with before(op):
                create("llvm.fence", ordering=integer_attribute(RELEASE), **scope)
                llvm.assembly("s_waitcnt vmcnt(0)", "~{memory}", [], has_side_effects=True)
            op.attributes[ordering] = integer_attribute(ACQUIRE)


def _is_local(op: ir.Operation) -> bool:
    return bool(op.operands[0].type == llvm.pointer_type(llvm.WORKGROUP))


def _adds_floats(op: ir.Operation) -> bool:
    return bool(op.attributes["bin_op"].value == ADD_FLOAT)
