"""The schedule that packs a pattern as SELL or tiles, and plans a scalar reduction over it."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Computation, Expression
from sparsewave.bundle.computation.expression import COLUMN
from sparsewave.bundle.elements import FLOATS
from sparsewave.bundle.formats.sell import SellKernel
from sparsewave.bundle.formats.tiles import TileKernel
from sparsewave.bundle.request import Operand, Request
from sparsewave.runtime.execution.plan import Packing, Plan, Scratch, Step
from sparsewave.runtime.formats.column_uses import ColumnUses
from sparsewave.runtime.formats.schedule import REGISTER_BYTES, Schedule, Settings
from sparsewave.runtime.formats.sell import SellFormat
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.tiles import TileFormat
from sparsewave.runtime.formats.workload import Workload


@dataclass(frozen=True)
class ScalarSchedule(Schedule):
    layout: SellFormat | TileFormat
    sorts_x: bool = False
    """First steps gather each vector with its most used elements in front, where they share cache
    lines. The columns are renumbered to match."""

    @property
    def block_size(self) -> int:
        return self.layout.kernel.block_size

    def in_blocks_of(self, threads: int) -> "ScalarSchedule":
        return replace(self, layout=self.layout.in_blocks_of(threads))

    def settings(self) -> Settings:
        return {"layout": self.layout.name, "sorts_x": self.sorts_x, **self.layout.settings()}

    def registers(self, workload: Workload) -> int:
        return 2 * max(workload.itemsize // REGISTER_BYTES, 1) * self.layout.in_flight

    def plan(self, workload: Workload, structure: Structure) -> Plan:
        packing = structure.packed(self, lambda: self._pack(structure))
        workspace = {
            "partials": Scratch(workload.computation.word, (packing.parts,)),
            "counters": Scratch("i32", (packing.parts,)),
        }
        for name, element in sortable_arrays(workload.computation).items() if self.sorts_x else ():
            workspace[f"sorted_{name}"] = Scratch(element, packing.arrays["x_order"].shape)
        requests = scalar_requests(
            workload, self.layout.kernel, structure.target, packing.is_compact, self.sorts_x
        )
        steps = tuple(Step(request, packing) for request in requests)
        return Plan(self.layout.name, packing.reasons, steps, workspace)

    def requests(self, workload: Workload, target: Target) -> Iterator[Request]:
        for is_compact in (False, True):
            yield from scalar_requests(
                workload, self.layout.kernel, target, is_compact, self.sorts_x
            )

    def _pack(self, structure: Structure) -> Packing:
        columns, arrays = structure.columns, {}
        if self.sorts_x:
            arrays["x_order"], columns = ColumnUses.of(structure).renumbered(structure)
        packing = self.layout.pack(structure, columns)
        reasons = tuple(_describe(packing, structure.nnz))
        return replace(packing, arrays={**packing.arrays, **arrays}, reasons=reasons)


@functools.lru_cache(1024)
def scalar_requests(
    workload: Workload,
    kernel: SellKernel | TileKernel,
    target: Target,
    is_compact: bool,
    sorts_x: bool,
) -> tuple[Request, ...]:
    """Returns the request of each step. Matrices share these, whose keys are slow to work out."""

    def from_sorted(node: Expression) -> Expression:
        is_sorted = sorts_x and node.operands == (COLUMN,)
        return replace(node, detail=f"sorted_{node.detail}") if is_sorted else node

    order = Operand("x_order", workload.types.index)
    vectors = sortable_arrays(workload.computation) if sorts_x else {}
    gathers = (
        Request(
            "gather", (Operand(name, element), order, Operand(f"sorted_{name}", element)), target
        )
        for name, element in vectors.items()
    )
    computation = workload.computation.rewritten(from_sorted)
    return *gathers, kernel.request(computation, workload.types, target, is_compact)


def sortable_arrays(computation: Computation) -> dict[str, str]:
    """Returns the float vectors that are read by column, if that is the column's only use."""
    users = [node for node in computation.entry_nodes if COLUMN in node.operands]
    if all(n.operator == "load" and n.operands == (COLUMN,) and n.type in FLOATS for n in users):
        return {str(node.detail): node.type for node in users}
    return {}


def _describe(packing: Packing, nnz: int) -> Iterator[str]:
    if nnz and packing.value_order is not None:
        index_bytes = sum(array.nbytes for array in packing.arrays.values())
        yield (
            f"{1 - nnz / packing.value_order.shape[0]:.0%} of the slots are empty, "
            f"and indices take {index_bytes / nnz:.1f} bytes an entry"
        )
    if packing.parts:
        yield f"the longest rows are cut into {packing.parts:,} parts, which are combined in order"
