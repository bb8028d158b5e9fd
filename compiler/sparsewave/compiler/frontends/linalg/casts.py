"""Rewrites casts of sparse tensors as linalg, since MLIR's own pass would drop their encoding."""

from sparsewave.compiler.frontends.linalg.dense_operands import elementwise
from sparsewave.compiler.frontends.linalg.formats import is_sparse
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder.values import Value, constant
from sparsewave.compiler.ir.operations import before, by_name, create, replace, walk


def expand_sparse_casts(module: ir.Operation) -> None:
    for op in walk(module, lambda name: name.startswith("arith.")):
        is_cast = len(op.operands) == len(op.results) == 1 and op.operands[0].type != op.result.type
        if is_cast and is_sparse(op.result):
            with before(op):
                generic = _generic(op)
            replace(op, generic.results)


def _generic(cast: ir.Operation) -> ir.Operation:
    [source], type = cast.operands, cast.result.type
    sizes = [
        create("tensor.dim", [source, constant(axis).handle], [ir.IndexType.get()]).result
        for axis in range(type.rank)
        if type.is_dynamic_dim(axis)
    ]

    def body(element: Value, _: Value) -> Value:
        attributes = by_name(cast.attributes)
        return Value(create(cast.name, [element.handle], [type.element_type], **attributes).result)

    return elementwise([source], create("tensor.empty", sizes, [type]).result, body)
