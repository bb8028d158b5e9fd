"""The tuned SpMV schedules, and the plan that each makes of a matrix."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from sparsewave.bundle.chips import Target
from sparsewave.bundle.elements import accumulator_of
from sparsewave.bundle.layouts.slices import SliceKernel
from sparsewave.bundle.layouts.tiles import TileKernel
from sparsewave.bundle.request import Operand, Request
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning.candidates import Settings, settings_of
from sparsewave.runtime.planning.packing import Integers, Packing
from sparsewave.runtime.planning.plan import Plan, Scratch, Types
from sparsewave.runtime.planning.slices import Slicing, pack_slices
from sparsewave.runtime.planning.tiles import Tiling, pack_tiles

_X, _SORTED_X = "x", "sorted_x"
_MOST_SLOTS = 4096
"""In a tile. Each may end a row, whose sum takes up to 8 bytes of LDS."""


@dataclass(frozen=True)
class Slices:
    kernel: SliceKernel
    depth: int
    """The most entries that a lane takes."""
    window: int
    """Rows are sorted by length among this many, or a wave's if those are more."""

    name: ClassVar[str] = "slices"

    @property
    def in_flight(self) -> int:
        return self.kernel.batch

    def settings(self) -> Settings:
        return settings_of(self.kernel, depth=self.depth, window=self.window)

    def cut(self, offsets: Integers, target: Target) -> Slicing:
        window = max(self.window, target.wave_size)  # No slice spans two windows.
        return Slicing.of(offsets, target.wave_size, self.depth, window)

    def pack(self, offsets: Integers, columns: Integers, target: Target) -> Packing:
        return pack_slices(self.cut(offsets, target), columns)

    def in_blocks_of(self, threads: int) -> "Slices":
        return replace(self, kernel=replace(self.kernel, block_size=threads))


@dataclass(frozen=True)
class Tiles:
    kernel: TileKernel

    name: ClassVar[str] = "tiles"

    @property
    def in_flight(self) -> int:
        return self.kernel.depth

    def settings(self) -> Settings:
        return settings_of(self.kernel)

    def slot_count(self, offsets: Integers) -> int:
        return len(Tiling.of(offsets, self.kernel.slots).rows) * self.kernel.slots

    def pack(self, offsets: Integers, columns: Integers, target: Target) -> Packing:
        return pack_tiles(offsets, columns, self.kernel)

    def in_blocks_of(self, threads: int) -> "Tiles":
        depth = self.kernel.depth
        while threads * depth > _MOST_SLOTS:
            depth //= 2
        return Tiles(TileKernel(threads, depth))


@dataclass(frozen=True)
class Schedule:
    layout: Slices | Tiles
    sorts_x: bool = False
    """A first step gathers x with its most used elements in front, where they share cache lines."""

    def settings(self) -> Settings:
        return {"layout": self.layout.name, "sorts_x": self.sorts_x, **self.layout.settings()}

    def steps(self, types: Types, target: Target, is_compact: bool) -> Iterator[Request]:
        if self.sorts_x:
            yield _sorting_request(types, target)
        x = _SORTED_X if self.sorts_x else _X
        yield self.layout.kernel.request(types.value, types.index, target, x, is_compact)

    def plan(self, csr: Csr, target: Target, reasons: Sequence[str] = ()) -> Plan:
        types, columns = Types.of(csr), csr.columns
        arrays: dict[str, Integers] = {}
        workspace: dict[str, Scratch] = {}
        if self.sorts_x:
            arrays["x_order"], columns = _by_falling_use(columns, csr.shape[1])
            workspace[_SORTED_X] = Scratch(types.value, arrays["x_order"].shape)
        packing = self.layout.pack(csr.offsets, columns, target)
        arrays.update(packing.arrays)
        workspace["partials"] = Scratch(accumulator_of(types.value), (packing.pieces,))
        workspace["tickets"] = Scratch("i32", (packing.pieces,))
        return Plan(
            schedule=self.layout.name,
            reasons=(*reasons, *_describe(packing, csr)),
            steps=tuple(self.steps(types, target, packing.is_compact)),
            arrays=arrays,
            value_orders={"slot_values": packing.value_order},
            workspace=workspace,
        )


def _sorting_request(types: Types, target: Target) -> Request:
    x, sorted_x = Operand(_X, types.value), Operand(_SORTED_X, types.value)
    return Request("gather", (x, Operand("x_order", types.index), sorted_x), target)


def _by_falling_use(columns: Integers, count: int) -> tuple[Integers, Integers]:
    """The columns that are used, the most used first; and each entry's place among them."""
    uses = np.bincount(columns, minlength=count)
    order = np.argsort(-uses, kind="stable").astype(columns.dtype)
    places = np.empty_like(order)
    places[order] = np.arange(count, dtype=order.dtype)
    return order[: np.count_nonzero(uses)], places[columns]


def _describe(packing: Packing, csr: Csr) -> Iterator[str]:
    if csr.nnz:
        slots, index_bytes = (
            len(packing.value_order),
            sum(a.nbytes for a in packing.arrays.values()),
        )
        yield (
            f"{1 - csr.nnz / slots:.0%} of the slots are empty, "
            f"and indices take {index_bytes / csr.nnz:.1f} bytes an entry"
        )
    if packing.pieces:
        yield f"the longest rows are cut into {packing.pieces:,} pieces, which are added in order"
