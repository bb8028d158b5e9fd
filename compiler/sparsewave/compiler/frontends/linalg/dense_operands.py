"""Dense tensors as a kernel's memrefs, such that bufferization sees every read and write.

Bufferization knows nothing of our operations. So a product stands in this frame:

    %claimed = linalg.fill ins(%zero) outs(%destination)    the write, which is not also a read
    %y = to_buffer %claimed
    %x = to_buffer %input read_only                         after the write, so never that buffer
    sparsewave.spmv ..., %x, %y
    %result = linalg.copy ins(to_tensor %y) outs(%claimed)  the result lives in that buffer

The copy ends up from a buffer to itself, and the fill is overwritten: neither is left to run.
"""

from sparsewave.compiler.ir.bindings import TOOLCHAIN, ir
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import constant
from sparsewave.compiler.ir.operations import create, find, producer

_OVERWRITTEN = "sparsewave.overwritten"


class OutputBuffer:
    """A buffer of type `type`, in the place of `destination` if nobody needs that any more."""

    def __init__(self, destination: ir.Value, type: ir.Type) -> None:
        if destination.type != type:
            destination = create("tensor.cast", [destination], [type]).result
        fill = _elementwise("linalg.fill", constant(0, type.element_type).handle, destination)
        fill.attributes[_OVERWRITTEN] = ir.UnitAttr.get()
        self._claimed = fill.result
        self.array = _to_buffer(self._claimed)

    def result(self) -> ir.Value:
        """Returns the tensor of what has been written to `array` so far."""
        written = create(
            "bufferization.to_tensor",
            [self.array.handle],
            [self._claimed.type],
            restrict=ir.UnitAttr.get(),
        )
        return _elementwise("linalg.copy", written.result, self._claimed).result


def input_array(tensor: ir.Value) -> Array:
    op = producer(tensor)
    if op is not None and op.name.startswith(("bufferization.to_tensor", "tensor.")):
        # Otherwise this read folds into the memref behind the tensor before the analysis sees it.
        barrier = create("scf.execute_region", results=[tensor.type], regions=1)
        with ir.InsertionPoint(barrier.regions[0].blocks.append()):
            create("scf.yield", [tensor])
        tensor = barrier.result
    return _to_buffer(tensor, read_only=ir.UnitAttr.get())


def erase_overwritten_fills(module: ir.Operation) -> None:
    """Erases the fills, in a bufferized module, whose buffers a kernel overwrites."""
    for fill in find(module, "linalg.fill"):
        if _OVERWRITTEN in fill.attributes:
            fill.erase()


def _to_buffer(tensor: ir.Value, **attributes: ir.Attribute) -> Array:
    type = ir.MemRefType.get(tensor.type.shape, tensor.type.element_type)
    return Array(create(TOOLCHAIN.to_buffer, [tensor], [type], **attributes).result)


def _elementwise(name: str, source: ir.Value, destination: ir.Value) -> ir.Operation:
    """Builds a named linalg operation that passes `source` on to `destination`."""
    op = create(
        name,
        [source, destination],
        [destination.type],
        regions=1,
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([1, 1]),
    )
    body = op.regions[0].blocks.append(*[destination.type.element_type] * 2)
    with ir.InsertionPoint(body):
        create("linalg.yield", [body.arguments[0]])
    return op
