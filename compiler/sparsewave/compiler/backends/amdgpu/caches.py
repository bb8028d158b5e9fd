"""Rewrites that change which cache holds a kernel's data, and never its results."""

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.values import Value, select
from sparsewave.compiler.ir.operations import find

_FOREIGN = "sparsewave.foreign"
_BLOCK_ID, _GRID_SIZE = 0, 6  # Among the arguments of gpu.launch's body.
# Consecutive blocks that share a chiplet: about one for each of its compute units. With one run a
# chiplet, a matrix whose heavy rows lie together would leave the other chiplets idle.
_RUN = 32


def drop_nontemporal_loads(module: ir.Operation) -> None:
    for op in find(module, "llvm.load"):
        if "nontemporal" in op.attributes:
            del op.attributes["nontemporal"]


def mark_foreign_launches(module: ir.Operation) -> None:
    """Marks the launches that the input came with, so that `renumber_blocks` leaves them alone."""
    for launch in find(module, "gpu.launch"):
        launch.attributes[_FOREIGN] = ir.UnitAttr.get()


def renumber_blocks(chiplets: int, module: ir.Operation) -> None:
    """Gives neighbouring block ids, and so neighbouring rows, to blocks that share an L2 cache."""
    for launch in find(module, "gpu.launch"):
        if _FOREIGN in launch.attributes:
            del launch.attributes[_FOREIGN]
            continue
        body = launch.regions[0].blocks[0]
        block, grid = (Value(body.arguments[at]) for at in (_BLOCK_ID, _GRID_SIZE))
        with ir.InsertionPoint.at_block_begin(body), launch.location:
            dealt = block.to(types.integer(32))
            renumbered = _renumbered(dealt, grid.to(dealt.type), chiplets)
            block.handle.replace_all_uses_with(renumbered.to(block.type, signed=False).handle)
        dealt.handle.owner.operands[0] = block.handle


def _renumbered(block: Value, blocks: Value, chiplets: int) -> Value:
    """Transposes each whole tile of _RUN x `chiplets` ids. The ids after the last one stay."""
    tile = _RUN * chiplets
    place = block % tile
    transposed = block - place + place % chiplets * _RUN + place // chiplets
    return select(block < blocks - blocks % tile, transposed, block)
