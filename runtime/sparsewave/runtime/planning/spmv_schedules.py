"""The tuned SpMV schedules, and the plan that each makes of a matrix."""

from dataclasses import dataclass

import numpy as np

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import accumulator_of, element_of
from sparsewave.bundle.layouts.slices import SliceKernel
from sparsewave.bundle.layouts.tiles import TileKernel
from sparsewave.bundle.request import Operand, Request
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning.packing import Integers, Packing
from sparsewave.runtime.planning.plan import Plan, Scratch, Types
from sparsewave.runtime.planning.slices import Slicing, pack_slices
from sparsewave.runtime.planning.tiles import pack_tiles


@dataclass(frozen=True)
class Slices:
    kernel: SliceKernel
    depth: int
    window: int

    name = "slices"

    def pack(self, offsets: Integers, columns: Integers, target: Target) -> Packing:
        return pack_slices(Slicing.of(offsets, target.wave_size, self.depth, self.window), columns)

    def request(self, packing: Packing, types: Types, target: Target, x: str) -> Request:
        return self.kernel.request(types.value, types.index, target, x)


@dataclass(frozen=True)
class Tiles:
    kernel: TileKernel

    name = "tiles"

    def pack(self, offsets: Integers, columns: Integers, target: Target) -> Packing:
        return pack_tiles(offsets, columns, self.kernel)

    def request(self, packing: Packing, types: Types, target: Target, x: str) -> Request:
        column = element_of(packing.arrays["slot_columns"].dtype)
        return self.kernel.request(types.value, types.index, column, target, x)


def plan_of(csr: Csr, target: Target, layout: Slices | Tiles, renumber: bool = False) -> Plan:
    types, columns, x = Types.of(csr), csr.columns, "x"
    steps, arrays, workspace = [], {}, {}
    if renumber:
        degrees = np.bincount(columns, minlength=csr.shape[1])
        order = np.argsort(-degrees, kind="stable").astype(columns.dtype)
        ranks = np.empty_like(order)
        ranks[order] = np.arange(len(order), dtype=order.dtype)
        columns, x = ranks[columns], "sorted_x"
        if renumber == 2:
            from sparsewave.runtime.matrices.structure import expand_offsets

            perm = np.argsort(expand_offsets(csr.offsets) << 32 | columns)
            columns = columns[perm]
        arrays["x_order"] = order[: np.count_nonzero(degrees)]
        workspace[x] = Scratch(types.value, arrays["x_order"].shape)
        operands = (
            Operand("x", types.value),
            Operand("x_order", types.index),
            Operand(x, types.value),
        )
        steps.append(Request("gather", operands, target))
    packing = layout.pack(csr.offsets, columns, target)
    workspace["partials"] = Scratch(accumulator_of(types.value), (packing.pieces,))
    workspace["tickets"] = Scratch("i32", (packing.pieces,))
    value_order = packing.value_order
    if renumber == 2:
        value_order = np.append(perm, -1).astype(value_order.dtype)[value_order]
    return Plan(
        schedule=layout.name,
        reasons=(),
        steps=(*steps, layout.request(packing, types, target, x)),
        arrays={**arrays, **packing.arrays},
        value_orders={"slot_values": value_order},
        workspace=workspace,
    )
