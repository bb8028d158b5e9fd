"""The traversal that picks another for each computation, from its storage and its shapes."""

import operator
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce

from sparsewave.bundle.formats.tiling import SHUFFLE_REACH, WIDEST_ACCESS
from sparsewave.compiler.codegen.evaluation.computation import spread_axes
from sparsewave.compiler.codegen.evaluation.dataflow import Dataflow, Leaf
from sparsewave.compiler.codegen.primitives.groups import Grid
from sparsewave.compiler.codegen.traversals.adaptive import Adaptive
from sparsewave.compiler.codegen.traversals.per_position import WavePerPosition
from sparsewave.compiler.codegen.traversals.per_row import ThreadPerRow
from sparsewave.compiler.codegen.traversals.scatter import Scatter
from sparsewave.compiler.codegen.traversals.traversal import Storage, Traversal
from sparsewave.compiler.dialect.checks import static_size
from sparsewave.compiler.dialect.compute import Compute
from sparsewave.compiler.ir.builder import types
from sparsewave.compiler.ir.builder.arrays import Array
from sparsewave.compiler.ir.builder.control import when

_PLAIN_CSR = {"offsets", "columns", "values", "entries"}
_BLOCK_SIZE = 128
_USUAL_WIDTH = 32
"""It stands for a width that is known only at launch."""
_ENOUGH_BLOCKS = 1024


@dataclass(frozen=True, kw_only=True)
class Auto(Traversal):
    """It balances the load with no knowledge of the matrix, and chooses its own block size.

    With `single_launch` it makes what a bundle can hold: one kernel whose grid depends on the rows
    alone, with no workspace, for dense arrays that start at multiples of 16 bytes.
    """

    name = "auto"

    single_launch: bool = False

    def storage(self, op: Compute) -> Mapping[str, str]:
        return self.choice(op).storage(op)

    def objections(self, op: Compute, wave_size: int) -> Iterator[str]:
        return self.choice(op).objections(op, wave_size)

    def emit(self, op: Compute, grid: Grid) -> None:
        best, general = self.choice(op), self.choice(op, is_aligned=False)
        grid = replace(grid, block_size=best.block_size)
        if best == general or self.single_launch:
            best.emit(op, grid)
            return
        vector = best.vector if isinstance(best, Adaptive) else 1
        misses = reduce(operator.add, (array.misalignment(vector) for array in _wide_arrays(op)))
        with when(misses == 0):
            best.emit(op, grid)
        with when(misses != 0):
            general.emit(op, grid.helper("unaligned"))

    def choice(self, op: Compute, is_aligned: bool = True) -> Traversal:
        """Returns the traversal. Only dense arrays that are aligned may get wide accesses."""
        storage = op.named_storage.keys()
        if op.kind == "scatter":
            return Scatter(block_size=_BLOCK_SIZE)
        if "offsets" not in storage:
            return WavePerPosition(block_size=_BLOCK_SIZE)
        if op.bsr_size is not None or not op.total_types or not storage <= _PLAIN_CSR:
            return ThreadPerRow(block_size=_BLOCK_SIZE)
        adaptive = Adaptive(block_size=_BLOCK_SIZE, chunk=4)
        if wide := _wide_arrays(op):
            adaptive = self._across(adaptive, wide, is_aligned)
        if not self.single_launch:  # Larger blocks end long rows of scalars sooner.
            return adaptive if wide else replace(adaptive, block_size=2 * _BLOCK_SIZE)
        rows = (static_size(Storage(op)["offsets"]) or 2**31) - 1
        height = min(
            adaptive.tiling.groups_per_block, 1 << (rows // _ENOUGH_BLOCKS).bit_length() >> 1
        )
        return replace(adaptive, rows_per_block=max(height, 1))

    def _across(self, adaptive: Adaptive, wide: list[Array], is_aligned: bool) -> Adaptive:
        """Returns `adaptive` with groups of lanes across those arrays' last axes."""
        widths = [static_size(array, array.handle.type.rank - 1) for array in wide]
        vector = min(WIDEST_ACCESS * 8 // max(types.bits(array.element) for array in wide), 8)
        is_whole = all(not (width or 0) % vector for width in widths) and not (
            self.single_launch and None in widths
        )
        if not (is_aligned and is_whole and all(array.has_identity_layout() for array in wide)):
            vector = 1
        width = _USUAL_WIDTH if None in widths else max(filter(None, [*widths, 1]))
        accesses = 1 << (-(-width // vector) - 1).bit_length()
        lanes = min(accesses, SHUFFLE_REACH if vector > 1 or width > 2 * _USUAL_WIDTH else 8)
        vectors = min(accesses // lanes, 4) if vector == 1 else 1
        if None in widths and vector > 1 and lanes >= 8:
            # A row's address then takes several instructions, which two loads can share.
            lanes, vectors = lanes // 2, 2
        return replace(adaptive, lanes=lanes, vector=vector, vectors=vectors, share=32, most=32)


def _wide_arrays(op: Compute) -> list[Array]:
    """Returns the arrays whose last axis lies across a group's lanes."""
    flow = Dataflow(op)
    outputs = [output.handle for output in op.outputs if op.has_features(output)]
    axes = {*spread_axes(flow, bool(outputs)), *[Leaf.FEATURE] * bool(outputs)}
    loads = filter(flow.is_direct_load, flow.producers.values())
    loaded = (load.operands[0] for load in loads if flow.source(list(load.operands)[-1]) in axes)
    return list(map(Array, dict.fromkeys([*outputs, *loaded])))
