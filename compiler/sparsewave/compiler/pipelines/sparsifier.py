"""Runs MLIR's sparsifier, and reports its failures at the operation that causes them."""

from collections.abc import Sequence

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.diagnostics import CompileError, Diagnostic, op_error
from sparsewave.compiler.ir.operations import captured_by, copy_with, create, producer
from sparsewave.compiler.pipelines import manager

_GENERALIZE = "linalg-generalize-named-ops"  # The sparsifier takes only `linalg.generic`.
_SPARSIFY = "sparsification-and-bufferization"
_TELLING_PRODUCERS = ("arith.constant", "bufferization.alloc_tensor", "linalg.fill", "tensor.empty")
"""The operations whose results the sparsifier treats otherwise than a function's arguments."""


def sparsify(module: ir.Operation, on_host: Sequence[ir.Operation]) -> None:
    """Lowers the sparse operations `on_host` to loops, and bufferizes the module.

    Each is first tried alone, since neither a crash nor an error of the sparsifier names it.
    """
    suspects = [error for op in on_host if (error := _failure_alone(op))]
    try:
        manager.run([*[_GENERALIZE] * bool(on_host), _SPARSIFY], module, subjects=on_host)
    except CompileError:
        if not suspects:
            raise
        raise suspects[0] from None


def _failure_alone(op: ir.Operation) -> CompileError | None:
    module = ir.Module.create(op.location)
    with ir.InsertionPoint(module.body), op.location:
        copy = _function_of(op)
    try:
        manager.run([_GENERALIZE, _SPARSIFY], module.operation, subjects=[copy])
    except CompileError as failure:
        error = op_error(op, "cannot run on the host either: MLIR's sparsifier fails on it")
        cause = Diagnostic("note", failure.message, error.position)
        return CompileError(error.message, error.position, [cause])
    return None


def _function_of(op: ir.Operation) -> ir.Operation:
    """Builds a function that returns the results of a copy of `op`."""
    ops: dict[ir.Operation, None] = {}
    inputs: dict[ir.Value, None] = {}

    def include(user: ir.Operation) -> None:
        for value in (*user.operands, *captured_by(user)):
            source = producer(value)
            if source is not None and source.name in _TELLING_PRODUCERS:
                include(source)
            else:
                inputs[value] = None
        ops[user] = None

    include(op)
    type = ir.FunctionType.get([each.type for each in inputs], [each.type for each in op.results])
    name, signature = ir.StringAttr.get("alone"), ir.TypeAttr.get(type)
    function = create("func.func", regions=1, sym_name=name, function_type=signature)
    with ir.InsertionPoint(body := function.regions[0].blocks.append(*type.inputs)):
        copies = dict(zip(inputs, body.arguments, strict=True))
        for each in ops:
            copies.update(zip(each.results, copy_with(each, copies).results, strict=True))
        create("func.return", [copies[result] for result in op.results])
    return function
