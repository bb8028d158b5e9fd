"""Atomics. The hardware's float add may be lost in any memory but the device's own."""

from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.backends.llvm.accesses import ADD_FLOAT, RELAXED
from sparsewave.compiler.ir.bindings import TOOLCHAIN, ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.control import repeat_while
from sparsewave.compiler.ir.builder.values import Value, emit
from sparsewave.compiler.ir.operations import before, find, integer_attribute, replace


def expand_float_adds(module: ir.Operation) -> None:
    """Makes them compare-and-swap loops, which LLVM does not do unasked on every chip."""
    for op in find(module, "llvm.atomicrmw"):
        pointer, value = map(Value, op.operands)
        is_local = pointer.type == llvm.pointer_type(llvm.WORKGROUP)
        if _adds_floats(op) and str(value.type) in ("f32", "f64") and not is_local:
            with before(op):
                replace(op, [_add_by_swapping(op, pointer, value).handle])


def set_scopes(module: ir.Operation, is_device_local: bool) -> None:
    """One device's threads are all that a ticket, or any atomic in its own memory, must reach."""
    for op in find(module, "llvm.atomicrmw"):
        if "syncscope" not in op.attributes and (is_device_local or not _adds_floats(op)):
            op.attributes["syncscope"] = ir.StringAttr.get("agent")
        for promise in TOOLCHAIN.hardware_atomic_attributes if is_device_local else ():
            op.attributes[promise] = ir.UnitAttr.get()


def _adds_floats(op: ir.Operation) -> bool:
    return bool(op.attributes["bin_op"].value == ADD_FLOAT)


def _add_by_swapping(op: ir.Operation, pointer: Value, value: Value) -> Value:
    word, succeeded = types.integer(types.bits(value.type)), types.integer(1)
    relaxed = integer_attribute(RELAXED)
    orderings = {"success_ordering": op.attributes["ordering"], "failure_ordering": relaxed}
    first = llvm.load(pointer, word, word.width // 8, ordering=relaxed)

    @repeat_while(lambda state: ~state[1], initial=(first, llvm.flag(False)))
    def outcome(state: tuple[Value, Value]) -> tuple[Value, Value]:
        seen = state[0]
        operands = [pointer, seen, (seen.bitcast(value.type) + value).bitcast(word)]
        swap = emit("llvm.cmpxchg", operands, llvm.struct_type([word, succeeded]), **orderings)
        return llvm.member(swap, word, 0), llvm.member(swap, succeeded, 1)

    return outcome[0].bitcast(value.type)
