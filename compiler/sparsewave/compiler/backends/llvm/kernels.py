"""Annotates and adjusts a kernel's pointers, once the kernel is in the LLVM dialect."""

from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.ir.bindings import TOOLCHAIN, ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value
from sparsewave.compiler.ir.operations import before, find, producer, replace
from sparsewave.compiler.transforms.launches import (
    argument_attributes,
    argument_number,
    is_only_read,
    members,
    origin,
    set_argument_attributes,
)

_READ_ONLY = "llvm.readonly"


def kernels_in(module: ir.Operation) -> list[ir.Operation]:
    return [
        function
        for function in members(module, "llvm.func")
        if len(function.regions[0].blocks)
        and any(f"{dialect}.kernel" in function.attributes for dialect in ("gpu", "rocdl", "nvvm"))
    ]


def describe_pointers(kernel: ir.Operation) -> None:
    """Moves pointer arguments to the global address space, and marks those that are only read."""
    entry = kernel.regions[0].blocks[0]
    generic, in_global = llvm.pointer_type(llvm.GENERIC), llvm.pointer_type(llvm.GLOBAL)
    attributes = [argument_attributes(kernel, at) for at in range(len(entry.arguments))]
    with ir.InsertionPoint.at_block_begin(entry), kernel.location:
        for argument, its_attributes in zip(entry.arguments, attributes, strict=True):
            if argument.type == generic:
                _move(argument, llvm.GLOBAL)
            if argument.type == in_global and is_only_read(argument):
                its_attributes[_READ_ONLY] = ir.UnitAttr.get()
    signature = ", ".join(str(argument.type) for argument in entry.arguments)
    function_type = types.named(f"!llvm.func<void ({signature})>")
    kernel.attributes["function_type"] = ir.TypeAttr.get(function_type)
    if any(attributes):
        set_argument_attributes(kernel, attributes)


def hoist_array_copies(module: ir.Operation) -> None:
    """Moves each stack copy of a memref's sizes to its function's entry block.

    MLIR 24 makes such a copy wherever it lowers `memref.dim`. Outside the entry block that is a
    dynamic allocation, for which a launch reserves no scratch.
    """
    for function in find(module, "llvm.func"):
        for op in find(function, "llvm.alloca"):
            count = producer(op.operands[0])
            is_array = str(op.attributes["elem_type"].value).startswith("!llvm.array")
            if is_array and count is not None and count.name == "llvm.mlir.constant":
                op.move_before(function.regions[0].blocks[0].operations[0])
                with before(op):
                    op.operands[0] = count.clone().result


def make_allocations_private(module: ir.Operation) -> None:
    """Moves stack slots to the private address space: AMD's back end aborts on generic ones."""
    for op in find(module, "llvm.alloca"):
        if op.result.type == llvm.pointer_type(llvm.GENERIC):
            with before(op):
                cast = _move(op.result, llvm.PRIVATE)
            cast.move_after(op)


def _move(pointer: ir.Value, space: int) -> ir.Operation:
    """Gives a generic pointer an address space. Its users get it through the returned cast."""
    pointer.set_type(llvm.pointer_type(space))
    cast = llvm.to_space(Value(pointer), llvm.GENERIC).handle
    pointer.replace_all_uses_with(cast)
    cast.owner.operands[0] = pointer
    return cast.owner


def is_global(pointer: ir.Value) -> bool:
    return bool(origin(pointer).type == llvm.pointer_type(llvm.GLOBAL))


def is_read_only(pointer: ir.Value) -> bool:
    """Returns whether `pointer` points into an argument that is marked as read-only."""
    source = origin(pointer)
    number = argument_number(source)
    return number is not None and _READ_ONLY in argument_attributes(source.owner.owner, number)


def mark_in_bounds(module: ir.Operation) -> None:
    """Marks global addresses as in bounds, as a memref's are, so that LLVM folds more offsets."""
    name, spelling = TOOLCHAIN.in_bounds_attribute
    promise = ir.Attribute.parse(spelling)
    for op in find(module, "llvm.getelementptr"):
        if is_global(op.operands[0]):
            op.attributes[name] = promise


def resolve_bf16_casts(module: ir.Operation) -> None:
    """Turns the casts that MLIR 19 leaves between bf16 and AMD's i16 storage into bitcasts."""
    pair = {types.named("bf16"), types.integer(16)}
    for op in find(module, "builtin.unrealized_conversion_cast"):
        if {types.element(value.type) for value in (*op.operands, *op.results)} == pair:
            with before(op):
                replace(op, [llvm.reinterpret(Value(op.operands[0]), op.result.type).handle])
