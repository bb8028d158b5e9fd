"""One-dimensional kernel launches."""

from collections.abc import Iterator
from contextlib import contextmanager

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.lanes import Wave
from sparsewave.compiler.ir.builder.values import Value, constant, maximum
from sparsewave.compiler.ir.operations import create, integer_attribute

KERNEL_NAME = "sparsewave.kernel_name"
"""The attribute, on an operation and then on its launch, that names the kernel."""

# The body of gpu.launch starts with x, y and z of: block id, thread id, grid size, block size.
_BLOCK_ID, _THREAD_ID, _ID_ARGUMENTS = 0, 3, 12


class Thread:
    """The thread that runs a kernel's body. Ids are of type `index`."""

    def __init__(self, launch: ir.Operation, block_size: int, wave_size: int) -> None:
        self._launch = launch
        self._body = launch.regions[0].blocks[0]
        self.block_size = block_size
        self.wave_size = wave_size
        self.block = Value(self._body.arguments[_BLOCK_ID])
        self.in_block = Value(self._body.arguments[_THREAD_ID])

    @property
    def id(self) -> Value:
        return self.block * self.block_size + self.in_block

    @property
    def wave(self) -> Wave:
        return Wave(self.wave_size, lane=self.in_block % self.wave_size)

    @property
    def waves_per_block(self) -> int:
        return self.block_size // self.wave_size

    @property
    def wave_in_block(self) -> Value:
        return self.in_block // self.wave_size

    @property
    def wave_id(self) -> Value:
        return self.block * self.waves_per_block + self.wave_in_block

    def workgroup_array(self, count: int, element: ir.Type) -> Array:
        """Allocates uninitialised memory that the block's threads share."""
        space = ir.Attribute.parse("#gpu.address_space<workgroup>")
        type = ir.MemRefType.get([count], element, memory_space=space)
        array = Array(self._body.add_argument(type, self._launch.location))
        attributions = len(self._body.arguments) - _ID_ARGUMENTS
        self._launch.attributes["workgroup_attributions"] = integer_attribute(attributions)
        return array

    def barrier(self) -> None:
        """Waits for the whole block, and for its writes. Every thread must reach it."""
        create("gpu.barrier")


@contextmanager
def launch(
    blocks: Value, block_size: int, wave_size: int, name: str | None = None
) -> Iterator[Thread]:
    """`with launch(...) as thread:` builds a kernel, which may use any value from outside.

    No driver takes an empty grid, so one block runs even when `blocks` is 0.
    """
    one = constant(1)
    sizes = [maximum(blocks, one), one, one, constant(block_size), one, one]
    op = create("gpu.launch", [size.handle for size in sizes], regions=1)
    # No dependencies, then the sizes, then as many optional operands as this MLIR has, left out.
    segments = [0] * len(op.attributes["operandSegmentSizes"])
    segments[1 : 1 + len(sizes)] = [1] * len(sizes)
    op.attributes["operandSegmentSizes"] = ir.DenseI32ArrayAttr.get(segments)
    if name is not None:
        op.attributes[KERNEL_NAME] = ir.StringAttr.get(name)
    with ir.InsertionPoint(op.regions[0].blocks.append(*[types.index()] * _ID_ARGUMENTS)):
        yield Thread(op, block_size, wave_size)
        create("gpu.terminator")
