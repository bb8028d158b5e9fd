"""The plan that segments make of a structure."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, replace

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Kind
from sparsewave.bundle.elements import element_of
from sparsewave.bundle.formats import csr, segments
from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.bundle.request import Request
from sparsewave.runtime.execution.plan import Packing, Plan, Scratch, Step
from sparsewave.runtime.formats import mappings
from sparsewave.runtime.formats.schedule import REGISTER_BYTES, Schedule, Settings, settings_of
from sparsewave.runtime.formats.segments import Cut, pack_for_map, pack_for_reduction
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.workload import Workload

_REPAY_A_LAUNCH = 2**16
"""Empty rows. Fewer take too little memory to be worth a kernel of their own."""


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
        row = self.tiling.vectors * -(-self.tiling.vector * workload.itemsize // REGISTER_BYTES)
        return len(workload.gathered_arrays) * (self.tiling.chunk + 1) * row

    def plan(self, workload: Workload, structure: Structure) -> Plan:
        computation, tiling = workload.computation, self.tiling
        is_map = computation.kind is Kind.MAP
        has_entries = computation.uses("entry") and not is_map
        key = is_map, has_entries, tiling.lanes, tiling.chunk, tiling.block_size, self.cut
        packing = structure.packed(key, lambda: self._pack(structure, is_map, has_entries))
        index = element_of(packing.arrays["slice_starts"].dtype)
        request = _request(workload, tiling, structure.target, index)
        lanes = workload.repeats(tiling) * packing.parts * tiling.lanes
        workspace = {
            "partials": Scratch(computation.word, (lanes * computation.words(tiling.features),)),
            "counters": Scratch("i32", (lanes,)),
        }
        if is_map:
            return Plan("segments", packing.reasons, (Step(request, packing),))
        steps = [Step(request, packing)]
        if _skips_empty_rows(structure):
            steps.append(Step(empty_rows_request(workload, structure.target)))
        return Plan("segments", packing.reasons, tuple(steps), workspace)

    def requests(self, workload: Workload, target: Target) -> Iterator[Request]:
        yield _request(workload, self.tiling, target, workload.types.index)
        if workload.computation.kind is not Kind.MAP:
            yield empty_rows_request(workload, target)

    def _pack(self, structure: Structure, is_map: bool, has_entries: bool) -> Packing:
        if is_map:
            return pack_for_map(structure, self.tiling, self.cut)
        packing = pack_for_reduction(structure, self.tiling, self.cut, _skips_empty_rows(structure))
        packing = replace(packing, reasons=(*packing.reasons, *_describe(packing, structure)))
        if not has_entries or (order := packing.value_order) is None:
            return packing
        setup = structure.setup
        entries = structure.entries or setup.iota(structure.nnz, structure.index)
        entries = setup.gather(setup.converted(entries, element_of(order.dtype)), order)
        return replace(packing, arrays={**packing.arrays, "slot_entries": entries})


@functools.lru_cache(1024)
def _request(workload: Workload, tiling: Tiling, target: Target, index: str) -> Request:
    """Matrices share their requests, since working out one's key takes as long as ten launches."""
    return segments.request(workload.computation, workload.types, tiling, target, index)


@functools.lru_cache(1024)
def empty_rows_request(workload: Workload, target: Target) -> Request:
    computation, settings = workload.computation, {"block_size": mappings.DEFAULT_BLOCK_SIZE}
    storage = csr.operands(computation, workload.types)
    return Request.to_compute(computation, "empty-rows", settings, storage, target)


def _skips_empty_rows(structure: Structure) -> bool:
    """An empty row's segment takes about the memory of three entries."""
    return structure.survey.empty_rows > max(structure.nnz // 4, _REPAY_A_LAUNCH)


def _describe(packing: Packing, structure: Structure) -> Iterator[str]:
    if packing.parts:
        yield f"the longest rows are cut into {packing.parts:,} parts, which are combined in order"
    if _skips_empty_rows(structure):
        yield f"{structure.survey.empty_rows:,} rows are empty, and have a kernel of their own"
