"""The PTX for streaming accesses, prefetches and arrival counters, whose qualifiers LLVM drops."""

from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.backends.llvm.accesses import (
    ADD_FLOAT,
    ADD_INTEGER,
    RELAXED,
    WIDEST_ACCESS,
)
from sparsewave.compiler.backends.llvm.kernels import is_global, is_read_only
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value, emit
from sparsewave.compiler.ir.operations import before, find, integer_attribute, replace

_REGISTER_CLASSES = {16: "h", 32: "r", 64: "l"}


def lower_streaming_accesses(module: ir.Operation) -> None:
    for op in find(module, "llvm.load", "llvm.store"):
        if "nontemporal" not in op.attributes:
            continue
        *stored, pointer = op.operands
        type = stored[0].type if stored else op.result.type
        if not is_global(pointer) or not _is_one_access(op, type):
            continue
        with before(op):
            if stored:
                _store(Value(pointer), Value(stored[0]))
                op.erase()
            elif is_read_only(pointer):
                replace(op, [_load(Value(pointer), type).handle])


def lower_prefetches(module: ir.Operation) -> None:
    for op in find(module, "llvm.intr.prefetch"):
        if is_global(op.operands[0]):
            with before(op):
                pointer = llvm.to_space(Value(op.operands[0]), llvm.GLOBAL)
                llvm.assembly("prefetch.global.L2 [$0];", "l", [pointer], has_side_effects=True)
        op.erase()


def state_alignments(module: ir.Operation) -> None:
    """States the alignments that LLVM would otherwise guess wrongly.

    It would split a 64-bit integer's access in two, and ptxas miscompiles such a store of an f64's
    bits. It also assumes that a workgroup array is aligned for wide loads, but does not declare so.
    """
    for op in find(module, "llvm.load", "llvm.store"):
        type = op.result.type if op.name == "llvm.load" else op.operands[0].type
        if "alignment" not in op.attributes and str(type) == "i64":
            op.attributes["alignment"] = integer_attribute(8)
    for op in find(module, "llvm.mlir.global"):
        if "alignment" not in op.attributes:
            op.attributes["alignment"] = integer_attribute(WIDEST_ACCESS)


def keep_loads_whole(module: ir.Operation) -> None:
    """Freezes wide loads, since LLVM would give one the type of its uses and split four bf16."""
    for op in find(module, "llvm.load"):
        if types.is_vector(op.result.type) and "alignment" in op.attributes:
            with before(op):
                copy = Value(op.clone().operation.result)
                replace(op, [emit("llvm.freeze", [copy], copy.type).handle])


def lower_atomics(module: ir.Operation) -> None:
    for op in find(module, "llvm.atomicrmw"):
        pointer, value = map(Value, op.operands)
        kind = op.attributes["bin_op"].value
        if "syncscope" in op.attributes or not is_global(pointer.handle):
            continue
        if kind == ADD_INTEGER and str(value.type) in ("i32", "i64"):
            bits = types.bits(value.type)
            order = "relaxed" if op.attributes["ordering"].value == RELAXED else "acq_rel"
            text, register = f"atom.{order}.gpu.global.add.u{bits}", _REGISTER_CLASSES[bits]
        elif kind == ADD_FLOAT and str(value.type) in ("f32", "f64"):
            text = f"atom.relaxed.gpu.global.add.{value.type}"
            register = "f" if types.bits(value.type) == 32 else "d"
        else:
            continue
        with before(op):
            (old,) = llvm.assembly(
                f"{text} $0, [$1], $2;",
                f"={register},l,{register},~{{memory}}",
                [llvm.to_space(pointer, llvm.GLOBAL), value],
                [value.type],
                has_side_effects=True,
            )
        replace(op, [old.handle])


def limit_atomics_to_device(module: ir.Operation) -> None:
    """Gives the device's scope to each atomic outside workgroup memory that names no scope.

    LLVM 24 would give it the system's scope, which memcheck refuses on registered host memory.
    """
    for op in find(module, "llvm.atomicrmw", "llvm.cmpxchg"):
        if "syncscope" not in op.attributes and not llvm.is_local(op.operands[0]):
            op.attributes["syncscope"] = ir.StringAttr.get("device")


def _is_one_access(op: ir.Operation, type: ir.Type) -> bool:
    if not isinstance(types.element(type), ir.IntegerType | ir.FloatType):
        return False
    bits = llvm.size_in_bits(type)
    natural = types.bits(type) // 8
    alignment = op.attributes["alignment"].value if "alignment" in op.attributes else natural
    return bits in (16, 32, 64, 128) and bits <= 8 * min(alignment, WIDEST_ACCESS)


def _registers(type: ir.Type) -> tuple[ir.Type, int]:
    """Returns the type and number of the registers that hold a value."""
    bits = llvm.size_in_bits(type)
    width = min(bits, max(32, types.bits(type)), 64)
    return types.integer(width), bits // width


def _spelling(word: ir.Type, count: int, first: int) -> tuple[str, str]:
    """Returns an access's type suffix, and its list of registers."""
    if count == 1:
        return f"b{word.width}", f"${first}"
    listed = ", ".join(f"${first + at}" for at in range(count))
    return f"v{count}.b{word.width}", f"{{{listed}}}"


def _load(pointer: Value, type: ir.Type) -> Value:
    word, count = _registers(type)
    suffix, registers = _spelling(word, count, 0)
    words = llvm.assembly(
        f"ld.global.nc.L1::no_allocate.{suffix} {registers}, [${count}];",
        f"={_REGISTER_CLASSES[word.width]}," * count + "l",
        [llvm.to_space(pointer, llvm.GLOBAL)],
        [word] * count,
        has_side_effects=True,  # Otherwise LLVM sinks it behind the loads it should overlap.
    )
    packed = words[0]
    if count > 1:
        packed = emit("llvm.mlir.undef", [], ir.VectorType.get([count], word))
        for at, loaded in enumerate(words):
            packed = emit("llvm.insertelement", [packed, loaded, _position(at)], packed.type)
    return llvm.reinterpret(packed, type)


def _store(pointer: Value, value: Value) -> None:
    word, count = _registers(value.type)
    suffix, registers = _spelling(word, count, 1)
    packed = llvm.reinterpret(value, llvm.packed_type(word.width * count, word.width))
    words = [packed]
    if count > 1:
        words = [emit("llvm.extractelement", [packed, _position(at)], word) for at in range(count)]
    llvm.assembly(
        f"st.global.cs.{suffix} [$0], {registers};",
        "l" + f",{_REGISTER_CLASSES[word.width]}" * count + ",~{memory}",
        [llvm.to_space(pointer, llvm.GLOBAL), *words],
        has_side_effects=True,
    )


def _position(at: int) -> Value:
    word = types.integer(32)
    return emit("llvm.mlir.constant", [], word, value=ir.IntegerAttr.get(word, at))
