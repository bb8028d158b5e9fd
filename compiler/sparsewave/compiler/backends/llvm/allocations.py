"""Puts the host's allocations of device memory on streams, since MLIR 19 lowers no others."""

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.operations import before, by_name, create, find, replace

_SEGMENTS = "operandSegmentSizes"


def allocate_on_streams(module: ir.Operation) -> None:
    token = ir.Type.parse("!gpu.async.token")
    for op in find(module, "gpu.alloc", "gpu.dealloc"):
        types, attributes = [result.type for result in op.results], by_name(op.attributes)
        if "hostShared" in attributes or token in (*types, *(each.type for each in op.operands)):
            continue
        if _SEGMENTS in attributes:
            _, *others = ir.DenseI32ArrayAttr(attributes[_SEGMENTS])
            attributes[_SEGMENTS] = ir.DenseI32ArrayAttr.get([1, *others])
        with before(op):
            stream = create("gpu.wait", results=[token]).result
            queued = create(op.name, [stream, *op.operands], [*types, token], **attributes)
            *results, done = queued.results
            create("gpu.wait", [done])
        replace(op, results)
