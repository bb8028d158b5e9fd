"""Offers the tuner short windows, in which neighbouring rows share each load of a dense row.

They have never been timed, so no default plan has them.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from sparsewave.bundle.chips import Target
from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.bundle.formats.windows import TILE, short_request
from sparsewave.bundle.request import Request
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.formats import windows
from sparsewave.runtime.formats.schedule import REGISTER_BYTES, Schedule, Settings
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.workload import Workload

_HEIGHTS = (4, 8)
_LANES, _FEATURES, _CHUNK, _WAVES = 8, 8, 4, 4
_PANEL = _LANES * _FEATURES
_LEAST_SHARING = 1.5
"""The rows that a load must serve, on average."""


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
        """As for taller windows, `chunk` keeps a record from taking these for segments."""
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


def rivals(workload: Workload, structure: Structure) -> Iterator[Schedule]:
    width = max(workload.width, workload.depth)
    if workload.vector == 1 or width <= _PANEL // 2 or windows.obstacle(structure):
        return
    deep = workload.computation.uses("contract") and width > _PANEL
    for height in _heights(workload):
        if windows.estimated_fill(structure, height) * height >= _LEAST_SHARING:
            capacity = windows.capacity_for(structure, height, workload.panels(_PANEL))
            yield ShortWindowSchedule(_tiling(workload, structure.target, deep), height, capacity)


def catalog(workload: Workload, target: Target) -> Iterator[Schedule]:
    for height in _heights(workload):
        for deep in (False, True)[: 1 + workload.computation.uses("contract")]:
            yield ShortWindowSchedule(_tiling(workload, target, deep), height, capacity=1)


def _heights(workload: Workload) -> tuple[int, ...]:
    """Returns none unless the workload gathers dense rows of f32 or f64.

    A dot product is taken for padding too, so it gets only the lowest.
    """
    is_wide = workload.itemsize >= REGISTER_BYTES and workload.gathered_arrays
    if not is_wide or workload.types.index != "i32":
        return ()
    return _HEIGHTS[:1] if workload.computation.uses("contract") else _HEIGHTS


def _tiling(workload: Workload, target: Target, deep: bool) -> Tiling:
    vector = workload.full_vector
    return Tiling(_LANES, vector, _FEATURES // vector, _CHUNK, _WAVES * target.wave_size, deep)
