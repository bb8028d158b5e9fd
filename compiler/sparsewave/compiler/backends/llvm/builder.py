"""Builds the few operations of the LLVM dialect that the back ends write themselves."""

from collections.abc import Callable, Sequence

from sparsewave.compiler.ir.bindings import TOOLCHAIN, ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value, constant, emit, vector_of
from sparsewave.compiler.ir.operations import create, integer_attribute

GENERIC, GLOBAL, WORKGROUP, CONSTANT, PRIVATE = 0, 1, 3, 4, 5
"""LLVM's address spaces, which both vendors number alike."""

_DYNAMIC_INDEX = -(2**31)


def i32(number: int) -> Value:
    return constant(number, types.integer(32))


def flag(holds: bool) -> Value:
    return constant(holds, types.integer(1))


def pointer_type(space: int) -> ir.Type:
    return types.named(f"!llvm.ptr<{space}>")


def struct_type(members: Sequence[ir.Type | str]) -> ir.Type:
    return types.named(f"!llvm.struct<({', '.join(map(str, members))})>")


def intrinsic(name: str, operands: Sequence[Value], type: ir.Type) -> Value:
    attributes = {"intrin": ir.StringAttr.get(name)}
    if TOOLCHAIN.has_operand_bundles:
        attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get([len(operands), 0])
        attributes["op_bundle_sizes"] = ir.DenseI32ArrayAttr.get([])
    return emit("llvm.call_intrinsic", operands, type, **attributes)


def assembly(
    text: str,
    constraints: str,
    operands: Sequence[Value],
    results: Sequence[ir.Type] = (),
    *,
    has_side_effects: bool = False,
) -> list[Value]:
    """Builds a statement of inline assembly. In `text`, results are numbered before operands."""
    attributes = {
        "asm_string": ir.StringAttr.get(text),
        "constraints": ir.StringAttr.get(constraints),
    }
    if has_side_effects:
        attributes["has_side_effects"] = ir.UnitAttr.get()
    packed = [struct_type(results)] if len(results) > 1 else results
    op = create("llvm.inline_asm", [value.handle for value in operands], packed, **attributes)
    if len(results) > 1:
        return [member(Value(op.result), type, at) for at, type in enumerate(results)]
    return [Value(result) for result in op.results]


def member(aggregate: Value, type: ir.Type, *path: int) -> Value:
    return emit("llvm.extractvalue", [aggregate], type, position=ir.DenseI64ArrayAttr.get(path))


def advance(pointer: Value, count: Value, element: ir.Type) -> Value:
    """Returns the address `count` elements further on."""
    return emit(
        "llvm.getelementptr",
        [pointer, count],
        pointer.type,
        rawConstantIndices=ir.DenseI32ArrayAttr.get([_DYNAMIC_INDEX]),
        elem_type=ir.TypeAttr.get(element),
    )


def load(pointer: Value, type: ir.Type, alignment: int, **attributes: ir.Attribute) -> Value:
    return emit("llvm.load", [pointer], type, alignment=integer_attribute(alignment), **attributes)


def is_local(pointer: ir.Value) -> bool:
    """Returns whether the pointer is into workgroup memory."""
    return bool(pointer.type == pointer_type(WORKGROUP))


def to_space(pointer: Value, space: int) -> Value:
    target = pointer_type(space)
    return pointer if pointer.type == target else emit("llvm.addrspacecast", [pointer], target)


def reinterpret(value: Value, type: ir.Type) -> Value:
    """Returns the bits of `value` as another type, of any shape."""
    return value if value.type == type else emit("llvm.bitcast", [value], type)


def size_in_bits(type: ir.Type) -> int:
    return types.bits(type) * (type.shape[0] if types.is_vector(type) else 1)


def packed_type(bits: int, word_bits: int = 32) -> ir.Type:
    """Returns the type that holds `bits` as words, or as one integer if they fit in a word."""
    if bits <= word_bits:
        return types.integer(bits)
    return ir.VectorType.get([bits // word_bits], types.integer(word_bits))


def map_words(move: Callable[..., Value], *values: Value) -> Value:
    """Applies a move of 32-bit words between lanes to values of one type, of any width."""
    type = values[0].type
    bits = size_in_bits(type)
    packed = [reinterpret(value, packed_type(bits)) for value in values]
    if bits <= 32:
        word = move(*(value.to(types.integer(32), signed=False) for value in packed))
        return reinterpret(word.to(types.integer(bits)), type)
    columns = zip(*(value.elements() for value in packed), strict=True)
    return reinterpret(vector_of([move(*words) for words in columns]), type)


def enumerator(attribute: ir.Attribute, template: str, *names: str) -> str:
    """Returns the one of `names` that an enumeration's attribute holds. `template` spells one."""
    return next(name for name in names if attribute == ir.Attribute.parse(template.format(name)))
