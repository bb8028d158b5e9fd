"""Finds the function to bundle, and tells which application it is."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from sparsewave.bundle.manifest.applications import (
    ATTENTION,
    COLUMNS,
    COMPUTE,
    NONZEROS,
    OFFSETS,
    ROWS,
    SDDMM,
    SPMM,
    SPMV,
    SQUARE,
    Application,
    Stage,
)
from sparsewave.bundle.manifest.contents import DTYPES, INDEX_DTYPES, VALUE_DTYPES, Signature
from sparsewave.compiler.codegen.options import LoweringOptions
from sparsewave.compiler.dialect.attention import Attention
from sparsewave.compiler.dialect.compute import Compute, Contract
from sparsewave.compiler.dialect.operation import PREFIX
from sparsewave.compiler.dialect.rows import CsrRowReduce, CsrRowwiseMap
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.diagnostics import CompileError, op_error
from sparsewave.compiler.ir.operations import children, find, walk
from sparsewave.compiler.transforms.generalize import generalize_all
from sparsewave.compiler.transforms.launches import argument_number, symbol_of
from sparsewave.tools.bundling.computations import describe

OPERATIONS = {application.name: application for application in (SPMV, SPMM, SDDMM, ATTENTION)}
_COMPUTATIONS = (Compute.name, Attention.name, CsrRowReduce.name, CsrRowwiseMap.name)
CONSTANT = "arith.constant"
NO_HOST_CODE = "cannot be bundled: a bundle has no host code; move it to the function's caller"

_WHAT_WORKS = (
    "a bundle holds one operation on CSR, or attention as these operations in this order: "
    + ", ".join(stage.operation for stage in ATTENTION.stages)
)


@dataclass(frozen=True)
class Recognized:
    """A function that carries out an application."""

    function: ir.Operation
    operations: Sequence[ir.Operation]
    """The function's operations, one for each stage."""
    signature: Signature
    buffers: Mapping[str, ir.Value]
    """The function's argument behind each of the application's buffers."""


def recognize(module: ir.Operation, operation: str) -> Recognized:
    """Finds the workload in `module`. `operation` is an application's name, or `auto`."""
    function, name = _choose(module, operation)
    operations = _operations_in(function)
    for op in children(function):
        if op not in operations and op.name not in (CONSTANT, "func.return"):
            raise op_error(op, NO_HOST_CODE)
    if name == COMPUTE:
        return _computation(function)
    application = OPERATIONS[name]
    buffers: dict[str, ir.Value] = {}
    for stage, op in zip(application.stages, operations, strict=True):
        _check_closed(op, ())
        for name, operand in zip(operands_of(stage), op.operands, strict=True):
            if buffers.setdefault(name, operand) != operand:
                raise op_error(op, f"must take the same '{name}' as the operations before it")
            _check_buffer(op, name, operand, application)
        _check_written(op, stage.arguments[-1], buffers, application)
    if application is ATTENTION:
        for op, kind in zip(CsrRowReduce.find_in(function), ("max", "sum"), strict=True):
            if op.kind != kind:
                raise op.error(f'must be of kind "{kind}" at this point of attention')
    return Recognized(
        function, operations, _signature(operations[-1], application, buffers), buffers
    )


def _computation(function: ir.Operation) -> Recognized:
    names = {
        getattr(op, n).handle: n
        for op in Attention.find_in(function)
        for n in ("query", "key", "value")
    }
    generalize_all(function, LoweringOptions())
    [op] = Compute.find_in(function)
    application, buffers = describe(op, names)
    _check_closed(op.handle, [*buffers.values()])
    for name, memref in buffers.items():
        _check_buffer(op.handle, name, memref, application)
    return Recognized(function, [op.handle], _signature(op.handle, application, buffers), buffers)


def operands_of(stage: Stage) -> tuple[str, ...]:
    """Returns the buffers that a stage's operation takes.

    A row operation's kernel needs only some.
    """
    matrix = ("rowOffsets", "columnIndices", "scores")
    return {
        CsrRowReduce.name: (*matrix, stage.arguments[-1]),
        CsrRowwiseMap.name: (*matrix, *stage.arguments[-2:]),
    }.get(PREFIX + stage.operation, stage.arguments)


def _choose(module: ir.Operation, operation: str) -> tuple[ir.Operation, str]:
    functions = [op for op in find(module, "func.func") if _operations_in(op)]
    known = [(op, application) for op in functions if (application := _application_of(op))]
    wanted = [pair for pair in known if operation in ("auto", pair[1])]
    listed = ", ".join(f"@{symbol_of(op)} is {kind}" for op, kind in wanted or known)
    if len(wanted) == 1:
        return wanted[0]
    if wanted:
        differ = len({name for _, name in wanted}) > 1
        remedy = "choose with --operation" if differ else "give each a file of its own"
        raise CompileError(f"a bundle holds one function, but {listed}; {remedy}")
    if known:
        raise CompileError(f"no function is {operation}: {listed}; leave --operation out")
    if functions:
        held = ", ".join(op.name for op in _operations_in(functions[0]))
        raise op_error(functions[0], f"holds {held}, but {_WHAT_WORKS}")
    raise CompileError(f"no function holds an operation to bundle: {_WHAT_WORKS}")


def _operations_in(function: ir.Operation) -> list[ir.Operation]:
    inner = (f"{PREFIX}yield", Contract.name)
    return walk(function, lambda name: name.startswith(PREFIX) and name not in inner)


def _application_of(function: ir.Operation) -> str | None:
    names = [op.name for op in _operations_in(function)]
    for application in OPERATIONS.values():
        if names == [PREFIX + stage.operation for stage in application.stages]:
            return application.name
    return COMPUTE if len(names) == 1 and names[0] in _COMPUTATIONS else None


def _check_closed(op: ir.Operation, buffers: Collection[ir.Value]) -> None:
    for inner in walk(op)[: None if buffers else -1]:
        if any(
            argument_number(each) is not None and each not in buffers for each in inner.operands
        ):
            raise op_error(
                inner,
                "uses an argument of the function, which the kernel's fixed signature has no "
                "place for; use a constant",
            )


def _check_buffer(op: ir.Operation, name: str, memref: ir.Value, application: Application) -> None:
    def refuse(rule: str) -> CompileError:
        return op_error(op, f"cannot be bundled: '{name}' is {memref.type}, but must {rule}")

    buffer = application.buffers[name]
    if argument_number(memref) is None:
        raise refuse("be an argument of the function")
    if not Array(memref).has_identity_layout() or memref.type.memory_space is not None:
        raise refuse("be row-major in the default memory space, since it is a bare pointer")
    elements = DTYPES if buffer.element else INDEX_DTYPES if buffer.holds_indices else VALUE_DTYPES
    if _element(memref) not in elements:
        raise refuse(f"hold one of {', '.join(elements)}")
    for axis, dimension in enumerate(buffer.dimensions):
        may_vary = (
            NONZEROS,
            *([] if application.is_attention else [OFFSETS, ROWS, COLUMNS, SQUARE]),
        )
        if memref.type.is_dynamic_dim(axis) and (axis or dimension not in may_vary):
            counted = "nonzeros" if application.is_attention else "nonzeros, rows or columns"
            raise refuse(
                f"have a static shape, but for a first axis that counts the matrix's {counted}"
            )


def _check_written(
    op: ir.Operation, written: str, buffers: dict[str, ir.Value], application: Application
) -> None:
    for name, memref in buffers.items():
        is_aliased = name != written and memref == buffers[written]
        if is_aliased and not application.may_share(name, written):
            raise op_error(op, f"writes '{written}' over '{name}'; give it its own argument")


def _signature(
    last: ir.Operation, application: Application, buffers: dict[str, ir.Value]
) -> Signature:
    sizes: dict[str, int] = {}
    for name, memref in buffers.items():
        for axis, dimension in enumerate(application.buffers[name].dimensions):
            if isinstance(dimension, int) or memref.type.is_dynamic_dim(axis):
                continue
            size = memref.type.shape[axis]
            if dimension == OFFSETS:
                dimension, size = ROWS, size - 1
            if sizes.setdefault(dimension, size) != size:
                raise op_error(
                    last, f"has '{name}' with {dimension} {size}, not {sizes[dimension]} as before"
                )
    output = buffers["output"]
    if 0 in output.type.shape or buffers["rowOffsets"].type.shape == [1]:
        raise op_error(last, "has an output with no elements, so there is nothing to launch")
    return Signature(application, _element(buffers["rowOffsets"]), _element(output), sizes)


def _element(memref: ir.Value) -> str:
    element = str(memref.type.element_type)
    return "i64" if element == "index" else element
