"""The plan that segments make of a structure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Kind
from sparsewave.bundle.computation.expression import COLUMN
from sparsewave.bundle.elements import element_of
from sparsewave.bundle.formats import segments
from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.bundle.request import Request
from sparsewave.runtime.execution.plan import Packing, Plan, Scratch, Step
from sparsewave.runtime.formats.schedule import REGISTER_BYTES, Schedule, Settings, settings_of
from sparsewave.runtime.formats.segments import Cut, pack_for_map, pack_for_reduction
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.workload import Workload


@dataclass(frozen=True)
class SegmentSchedule(Schedule):
    tiling: Tiling
    cut: Cut

    @property
    def block_size(self) -> int:
        return self.tiling.block_size

    def settings(self) -> Settings:
        return settings_of(self.tiling, self.cut)

    def registers(self, workload: Workload) -> int:
        """A lane holds a chunk of rows of each array that it gathers, and one row of its own."""
        loads = (node for node in workload.computation.entry_nodes if node.operator == "load")
        gathered = {n.detail for n in loads if n.operands[0] == COLUMN} & {*workload.wide_arrays}
        row = self.tiling.vectors * -(-self.tiling.vector * workload.itemsize // REGISTER_BYTES)
        return len(gathered) * (self.tiling.chunk + 1) * row

    def plan(self, workload: Workload, structure: Structure) -> Plan:
        computation, tiling = workload.computation, self.tiling
        is_map = computation.kind is Kind.MAP
        has_entries = computation.uses("entry") and not is_map
        key = is_map, has_entries, tiling.lanes, tiling.chunk, tiling.block_size, self.cut
        packing = structure.packed(key, lambda: self._pack(structure, is_map, has_entries))
        index = element_of(packing.arrays["slice_starts"].dtype)
        request = segments.request(computation, workload.types, tiling, structure.target, index)
        lanes = workload.panels(tiling.panel) * packing.parts * tiling.lanes
        workspace = {
            "partials": Scratch(computation.word, (lanes * computation.words(tiling.features),)),
            "counters": Scratch("i32", (lanes,)),
        }
        return Plan(
            "segments", packing.reasons, (Step(request, packing),), {} if is_map else workspace
        )

    def requests(self, workload: Workload, target: Target) -> Iterator[Request]:
        types = workload.types
        yield segments.request(workload.computation, types, self.tiling, target, types.index)

    def _pack(self, structure: Structure, is_map: bool, has_entries: bool) -> Packing:
        pack = pack_for_map if is_map else pack_for_reduction
        packing = pack(structure.csr, self.tiling, self.cut, structure.target.wave_size)
        if not has_entries or (order := packing.value_order) is None:
            return packing
        entries = np.append(structure.entries, 0).astype(order.dtype)[order]
        return replace(packing, arrays={**packing.arrays, "slot_entries": entries})
