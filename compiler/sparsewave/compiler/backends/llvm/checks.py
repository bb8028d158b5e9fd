"""Refuses, with a location, what LLVM would miscompile or abort on."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator

from sparsewave.bundle.chips import Chip
from sparsewave.compiler.backends.llvm import builder as llvm
from sparsewave.compiler.backends.llvm.accesses import address_space
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.diagnostics import CompileError, op_error
from sparsewave.compiler.ir.operations import children, find, producer, walk
from sparsewave.compiler.transforms.bare_pointers import PrepareBarePointers, is_dynamic
from sparsewave.compiler.transforms.launches import argument_number, launches, members, symbol_of

_LOCAL_SPACES = {llvm.WORKGROUP: "workgroup", llvm.PRIVATE: "private"}
_NEED_LIBRARY = ("rocdl.workgroup.dim", "rocdl.grid.dim")
_HOST_ONLY = ("gpu.printf", "cf.assert", "memref.alloc", "memref.dealloc", "vector.print")
_NO_LIBRARY = "needs a device library, and kernels link none"
_TRANSLATED_ON_HOST = ("llvm.", "builtin.module", "gpu.binary", "gpu.launch_func")
_CAST = "builtin.unrealized_conversion_cast"


def refuse_local_memory_in_flat_pointers(module: ir.Operation) -> None:
    """Refuses local memory in a flat pointer, which LLVM would read as global memory."""
    calls = defaultdict(list)
    for call in find(module, "func.call", "llvm.call"):
        if "callee" in call.attributes:
            calls[call.attributes["callee"].value].append(call)
    for launch in launches(module):
        for number, argument in enumerate(launch.arguments):
            if _space(argument.type) != llvm.GENERIC:
                continue
            for source in _sources(argument, calls):
                if kind := _LOCAL_SPACES.get(_space(source.type) or llvm.GENERIC):
                    raise op_error(
                        launch.op,
                        f"passes {kind} memory through a flat pointer as argument {number} of "
                        f"kernel '{launch.callee[1]}', where it must point to global memory",
                    )


def _space(type: ir.Type) -> int | None:
    if isinstance(type, ir.MemRefType | ir.UnrankedMemRefType):
        return address_space(type)
    spaces = (llvm.GENERIC, llvm.GLOBAL, *_LOCAL_SPACES)
    return next((space for space in spaces if type == llvm.pointer_type(space)), None)


def _sources(pointer: ir.Value, calls: dict[str, list[ir.Operation]]) -> Iterator[ir.Value]:
    """Yields every memref or pointer from which `pointer` may derive."""
    seen, pending = {pointer}, [pointer]
    while pending:
        yield (value := pending.pop())
        for source in _feeding(value, calls):
            if source not in seen and _space(source.type) is not None:
                seen.add(source)
                pending.append(source)


def _feeding(value: ir.Value, calls: dict[str, list[ir.Operation]]) -> list[ir.Value]:
    if (number := argument_number(value)) is not None:
        return [call.operands[number] for call in calls[symbol_of(value.owner.owner)]]
    op = producer(value)
    if op is not None and op.name in ("memref.load", "llvm.load"):
        return []
    holder = value.owner.owner if op is None else op
    blocks = [block for region in holder.regions for block in region.blocks]
    ends = [block.operations[len(block.operations) - 1] for block in blocks]
    if op is None and holder.operation.name.endswith(".func"):
        return [v for end in ends if value.owner in list(end.successors) for v in end.operands]
    return [operand for source in (holder, *ends) for operand in source.operands]


def refuse_library_operations(module: ir.Operation) -> None:
    for op in find(module, *_HOST_ONLY):
        raise op_error(op, _NO_LIBRARY)


def require_outlined(module: ir.Operation) -> None:
    for op in find(module, "gpu.launch"):
        raise op_error(op, "must be outlined first: run gpu-kernel-outlining before the back end")


def require_room_in_lds(module: ir.Operation, chip: Chip) -> None:
    for kernel in members(module, "gpu.func"):
        parameters = len(kernel.attributes["function_type"].value.inputs)
        attributions = list(kernel.regions[0].blocks[0].arguments)[parameters:]
        variables = {op.attributes["name"]: op.result for op in find(kernel, "memref.get_global")}
        need = sum(
            _size_in_bytes(memory.type)
            for memory in (*attributions, *variables.values())
            if address_space(memory.type) == llvm.WORKGROUP
        )
        if need > chip.lds_bytes:
            limit = f"{chip.name} has {chip.lds_bytes}"
            raise op_error(kernel, f"needs {need} bytes of workgroup memory, but {limit}")


def _size_in_bytes(memref: ir.Type) -> int:
    return int(math.prod(memref.shape) * -(-llvm.size_in_bits(memref.element_type) // 8))


def require_static_memrefs(module: ir.Operation) -> None:
    """Refuses dynamic memref arguments, since a bare pointer carries no size or stride."""
    for function in members(module, "gpu.func"):
        for number, type in enumerate(function.attributes["function_type"].value.inputs):
            if is_dynamic(type):
                raise op_error(
                    function,
                    f"cannot take argument {number} ({type}) as a bare pointer; "
                    f"make it static, or use {PrepareBarePointers.name}",
                )


def require_plain_names(module: ir.Operation, marks: str) -> None:
    """Refuses names of more than letters, digits and `marks`: LLVM writes them out unquoted."""
    allowed = re.escape(marks)
    for function in members(module, "llvm.func"):
        name, is_defined = symbol_of(function), len(function.regions[0].blocks)
        if is_defined and not re.fullmatch(f"[A-Za-z{allowed}][A-Za-z0-9{allowed}]*", name):
            raise CompileError(
                f"cannot name device code '{name}': this target takes letters, digits and any of "
                f"'{marks}', and no digit first",
                function.location,
            )


def require_lowered(module: ir.Operation, dialect: str) -> None:
    """Refuses operations outside LLVM's and the vendor's dialects, or that need a library."""
    allowed = ("llvm.", f"{dialect}.", "gpu.module")
    if left := walk(
        module, lambda name: not name.startswith(allowed) or name.startswith(_NEED_LIBRARY)
    ):
        culprit = _culprit(left)
        if culprit.name.startswith(_NEED_LIBRARY):
            raise op_error(culprit, _NO_LIBRARY)
        raise op_error(culprit, f"cannot be lowered to LLVM and {dialect.upper()}")

    declared = {
        symbol_of(function)
        for function in members(module, "llvm.func")
        if not len(function.regions[0].blocks) and not symbol_of(function).startswith("llvm.")
    }
    for call in find(module, "llvm.call") if declared else ():
        if "callee" in call.attributes and (name := call.attributes["callee"].value) in declared:
            name = name.removeprefix("_mlir_ciface_")  # Lowering adds it.
            raise op_error(call, f"needs the undefined symbol '{name}'; kernels link no library")


def require_host_lowered(module: ir.Operation) -> None:
    """Refuses host code that MLIR could not translate to LLVM IR."""
    if left := list(_left_on_host(module)):
        raise op_error(
            _culprit(left),
            "cannot be lowered to LLVM in host code; lower it first, or set lower-host=false",
        )


def _left_on_host(parent: ir.Operation) -> Iterator[ir.Operation]:
    for op in children(parent):
        if op.name.startswith(_TRANSLATED_ON_HOST):
            yield from _left_on_host(op)
        elif op.name != "gpu.module":
            yield op


def _culprit(left: list[ir.Operation]) -> ir.Operation:
    """Returns the operation that failed to convert, rather than one of the casts around it."""
    return next((op for op in left if op.name != _CAST), left[0])
