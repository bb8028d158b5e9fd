"""Dense tensors as a kernel's memrefs, such that bufferization sees every read and write.

Bufferization knows nothing of our operations. So a product stands in this frame:

    %claimed = linalg.fill ins(%zero) outs(%destination)    the write, which is not also a read
    %y = to_buffer %claimed
    %x = to_buffer %input read_only                         after the write, so never that buffer
    sparsewave.spmv ..., %x, %y
    %result = linalg.copy ins(to_tensor %y) outs(%claimed)  the result lives in that buffer

The copy ends up from a buffer to itself, and the fill is overwritten: neither is left to run.
A kernel that reads its output claims it with a `linalg.generic` that yields each element as it is.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from sparsewave.compiler.dialect.deallocation import SCRATCH
from sparsewave.compiler.frontends.linalg.expressions import BodyValue, Element, nodes
from sparsewave.compiler.ir.bindings import TOOLCHAIN, ir
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.values import Value, constant
from sparsewave.compiler.ir.operations import create, find, producer

_CLAIM = "sparsewave.claim"


class OutputBuffer:
    """A buffer of type `type`, in the place of `destination` if nobody needs that any more."""

    def __init__(self, destination: ir.Value, type: ir.Type, *, is_read: bool = False) -> None:
        if destination.type != type:
            destination = create("tensor.cast", [destination], [type]).result
        if is_read:
            claim = elementwise([], destination, lambda element: element)
        else:
            claim = filled(destination, constant(0, type.element_type))
        claim.attributes[_CLAIM] = ir.UnitAttr.get()
        self._claimed = claim.result
        self.array = _to_buffer(self._claimed)

    def result(self) -> ir.Value:
        """Returns the tensor of what has been written to `array` so far."""
        written = create(
            "bufferization.to_tensor",
            [self.array.handle],
            [self._claimed.type],
            restrict=ir.UnitAttr.get(),
        )
        return copied(written.result, self._claimed).result


def input_array(tensor: ir.Value) -> Array:
    op = producer(tensor)
    if op is not None and op.name.startswith(("bufferization.to_tensor", "tensor.")):
        # Otherwise this read folds into the memref behind the tensor before the analysis sees it.
        barrier = create("scf.execute_region", results=[tensor.type], regions=1)
        with ir.InsertionPoint(barrier.regions[0].blocks.append()):
            create("scf.yield", [tensor])
        tensor = barrier.result
    return _to_buffer(tensor, read_only=ir.UnitAttr.get())


def input_arrays(roots: Iterable[BodyValue]) -> dict[ir.Value, Array]:
    """Returns the memref of each tensor that those expressions load from."""
    tensors = dict.fromkeys(node.tensor for node in nodes(roots) if isinstance(node, Element))
    return {tensor: input_array(tensor) for tensor in tensors}


def new_tensor(sizes: Sequence[Value], element: ir.Type) -> ir.Value:
    type = ir.RankedTensorType.get([ir.ShapedType.get_dynamic_size()] * len(sizes), element)
    segments = ir.DenseI32ArrayAttr.get([len(sizes), 0, 0])
    handles = [size.handle for size in sizes]
    return create(
        "bufferization.alloc_tensor", handles, [type], operandSegmentSizes=segments
    ).result


@contextmanager
def scratch(sizes: Sequence[Value], element: ir.Type) -> Iterator[Array]:
    """Yields a buffer that kernels can use until the block ends."""
    array = _to_buffer(new_tensor(sizes, element))
    yield array
    create("memref.dealloc", [array.handle]).attributes[SCRATCH] = ir.UnitAttr.get()


def filled(tensor: ir.Value, element: Value) -> ir.Operation:
    return _passing_on("linalg.fill", element.handle, tensor)


def copied(source: ir.Value, destination: ir.Value) -> ir.Operation:
    return _passing_on("linalg.copy", source, destination)


def elementwise(
    inputs: Sequence[ir.Value], output: ir.Value, body: Callable[..., Value]
) -> ir.Operation:
    """Builds a `linalg.generic` over tensors of one shape. `body` takes an element of each."""
    operands, type = [*inputs, output], output.type
    identity = ir.AffineMapAttr.get(ir.AffineMap.get_identity(type.rank))
    parallel = ir.Attribute.parse("#linalg.iterator_type<parallel>")
    op = create(
        "linalg.generic",
        operands,
        [type],
        regions=1,
        indexing_maps=ir.ArrayAttr.get([identity] * len(operands)),
        iterator_types=ir.ArrayAttr.get([parallel] * type.rank),
        operandSegmentSizes=ir.DenseI32ArrayAttr.get([len(inputs), 1]),
    )
    block = op.regions[0].blocks.append(*(operand.type.element_type for operand in operands))
    with ir.InsertionPoint(block):
        create("linalg.yield", [body(*map(Value, block.arguments)).handle])
    return op


def erase_claims(module: ir.Operation) -> None:
    """Erases the operations that stood for a kernel's writes, once the module is bufferized."""
    for op in find(module, "linalg.fill", "linalg.generic"):
        if _CLAIM in op.attributes:
            op.erase()


def _to_buffer(tensor: ir.Value, **attributes: ir.Attribute) -> Array:
    type = ir.MemRefType.get(tensor.type.shape, tensor.type.element_type)
    return Array(create(TOOLCHAIN.to_buffer, [tensor], [type], **attributes).result)


def _passing_on(name: str, source: ir.Value, destination: ir.Value) -> ir.Operation:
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
