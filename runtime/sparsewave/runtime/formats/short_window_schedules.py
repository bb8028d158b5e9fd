"""Chooses short windows where neighbouring rows share enough dense rows, and else segments.

The numbers are from SpMM in f32 on an H100. With dot products or in f64, only the tuner tries them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from sparsewave.bundle.chips import Target
from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.bundle.formats.windows import TILE, short_request
from sparsewave.bundle.request import Request
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.formats import segment_schedules, windows
from sparsewave.runtime.formats.schedule import REGISTER_BYTES, Schedule, Settings
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.workload import Workload

_HEIGHT, _TUNED_HEIGHT = 4, 8
_LANES, _FEATURES, _CHUNK, _WAVES = (8, 16), 8, 4, 4
_LEAST_SHARING, _LEAST_SHARING_TO_TUNE = 2.8, 1.5
"""The rows that a load must serve, on average."""
_REPAYS_A_SAMPLE = 2**20
"""Entries. With fewer, measuring the sharing would slow the first product more than it can gain."""


@dataclass(frozen=True)
class ShortWindowSchedule(Schedule):
    tiling: Tiling
    height: int
    capacity: int
    """The most tiles that one wave takes."""

    @property
    def block_size(self) -> int:
        return self.tiling.block_size

    def settings(self) -> Settings:
        """No segments have a `chunk` of `TILE`, so no tuning record takes one for the other."""
        return {"height": self.height, "chunk": TILE, "capacity": self.capacity}

    def registers(self, workload: Workload) -> int:
        """A lane holds a chunk of dense rows, and each of the window's rows or totals."""
        rows = self.height + self.tiling.chunk
        return rows * self.tiling.features * workload.itemsize // REGISTER_BYTES

    def plan(self, workload: Workload, structure: Structure) -> Plan:
        [request], tiling = self.requests(workload, structure.target), self.tiling
        lanes = workload.panels(tiling.panel) * tiling.lanes
        words = self.height * workload.computation.words(tiling.features)
        layout = windows.WindowLayout(self.height, self.capacity, windows.has_slot_values(workload))
        return windows.plan("short windows", request, layout, structure, lanes, words)

    def requests(self, workload: Workload, target: Target) -> Iterator[Request]:
        yield short_request(workload.computation, workload.types, self.tiling, self.height, target)


def supports(workload: Workload) -> bool:
    is_wide = workload.itemsize >= REGISTER_BYTES and bool(workload.gathered_arrays)
    return is_wide and workload.types.index == "i32" and segment_schedules.supports(workload)


def choose(workload: Workload, structure: Structure) -> tuple[Schedule, list[str]]:
    if _is_plain_sum(workload) and structure.nnz >= _REPAYS_A_SAMPLE:
        schedule = _schedule(workload, structure, _HEIGHT)
        is_filled = schedule is not None and workload.width % schedule.tiling.panel == 0
        if schedule and is_filled and (sharing := _sharing(structure, _HEIGHT)) >= _LEAST_SHARING:
            return schedule, [f"in a sample, {sharing:.1f} of {_HEIGHT} rows share each dense row"]
    return segment_schedules.choose(workload, structure)


def alternatives(workload: Workload, structure: Structure) -> Iterator[Schedule]:
    yield segment_schedules.choose(workload, structure)[0]
    yield from segment_schedules.alternatives(workload, structure)
    for height in _heights(workload):
        schedule = _schedule(workload, structure, height)
        if schedule and _sharing(structure, height) >= _LEAST_SHARING_TO_TUNE:
            yield schedule


def catalog(workload: Workload, target: Target, for_tuner: bool) -> Iterator[Schedule]:
    yield from segment_schedules.catalog(workload, target, for_tuner)
    for height in _heights(workload) if for_tuner else [_HEIGHT] * _is_plain_sum(workload):
        for is_wide in (False, True):
            yield ShortWindowSchedule(_tiling(workload, target, is_wide), height, capacity=1)


def _is_plain_sum(workload: Workload) -> bool:
    computation = workload.computation
    is_sum = computation.monoid is not None and computation.monoid.name == "sum"
    is_one = len(computation.terms) == len(workload.gathered_arrays) == 1 and not workload.depth
    return is_sum and is_one and workload.itemsize == 4 and not computation.uses("entry")


def _heights(workload: Workload) -> tuple[int, ...]:
    """A dot product is taken for padding too, of which taller windows have more."""
    return (_HEIGHT,) if workload.computation.uses("contract") else (_HEIGHT, _TUNED_HEIGHT)


def _sharing(structure: Structure, height: int) -> float:
    return windows.estimated_fill(structure, height) * height


def _schedule(workload: Workload, structure: Structure, height: int) -> ShortWindowSchedule | None:
    width, narrow = max(workload.width, workload.depth), _LANES[0] * _FEATURES
    if workload.vector == 1 or width <= narrow // 2 or windows.obstacle(structure):
        return None
    tiling = _tiling(workload, structure.target, is_wide=width > narrow)
    capacity = windows.capacity_for(structure, height, workload.panels(tiling.panel))
    return ShortWindowSchedule(tiling, height, capacity)


def _tiling(workload: Workload, target: Target, is_wide: bool) -> Tiling:
    vector, deep = workload.full_vector, is_wide and workload.computation.uses("contract")
    block_size = _WAVES * target.wave_size
    return Tiling(_LANES[is_wide], vector, _FEATURES // vector, _CHUNK, block_size, deep)
