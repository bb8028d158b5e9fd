"""Chooses short windows where neighbouring rows share enough dense rows, and else segments.

The numbers are from SpMM, SDDMM and attention in f32 on an H200. For other computations, and in
f64, only the tuner tries them.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Kind
from sparsewave.bundle.computation.expression import FEATURE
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
_LEAST_SHARING, _LEAST_SHARING_TO_TUNE = dict(zip(_LANES, (2.5, 2.0), strict=True)), 1.5
"""The rows that a load must serve, on average. Segments lose more on longer dense rows."""
_REPAYS_A_SAMPLE = 2**20
"""Entries. With fewer, measuring the sharing would slow the first product more than it can gain."""


@dataclass(frozen=True)
class ShortWindowSchedule(Schedule):
    tiling: Tiling
    height: int
    capacity: int
    """The most tiles that one wave takes."""
    whole_panels: bool = False
    """Whether the kernel takes only dense rows of one length, a multiple of its panel."""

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
        holders = min(structure.target.wave_size // tiling.lanes, self.height)
        lanes = workload.panels(tiling.panel) * holders * tiling.lanes
        words = self.height // holders * workload.computation.words(tiling.features)
        layout = windows.WindowLayout(self.height, self.capacity, windows.has_slot_values(workload))
        return windows.plan("short windows", request, layout, structure, lanes, words)

    def requests(self, workload: Workload, target: Target) -> Iterator[Request]:
        computation, types = workload.computation, workload.types
        yield short_request(computation, types, self.tiling, self.height, target, self.whole_panels)


def supports(workload: Workload) -> bool:
    is_wide = workload.itemsize >= REGISTER_BYTES and bool(workload.gathered_arrays)
    return is_wide and workload.types.index == "i32" and segment_schedules.supports(workload)


def choose(workload: Workload, structure: Structure) -> tuple[Schedule, list[str]]:
    is_candidate = _may_be_default(workload) and structure.nnz >= _REPAYS_A_SAMPLE
    schedule = _schedule(workload, structure, _HEIGHT) if is_candidate else None
    if schedule and schedule.whole_panels:
        sharing = _sharing(structure, _HEIGHT)
        if sharing >= _LEAST_SHARING[schedule.tiling.lanes]:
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
    for tiling in (_tiling(workload, target, is_wide) for is_wide in (False, True)):
        if _may_be_default(workload):
            yield _for_whole_panels(ShortWindowSchedule(tiling, _HEIGHT, capacity=1))
        for height in _heights(workload) * for_tuner:
            yield ShortWindowSchedule(tiling, height, capacity=1)


def _may_be_default(workload: Workload) -> bool:
    return workload.itemsize == 4 and (_is_plain_sum(workload) or _has_one_dot_product(workload))


def _is_plain_sum(workload: Workload) -> bool:
    computation = workload.computation
    is_sum = computation.monoid is not None and computation.monoid.name == "sum"
    is_one = len(computation.terms) == len(workload.gathered_arrays) == 1
    return is_sum and is_one and not (computation.uses("entry") or computation.uses("contract"))


def _has_one_dot_product(workload: Workload) -> bool:
    """Returns whether it is like SDDMM or attention, so that one lane can finish each slot."""
    computation = workload.computation
    bodies = [node.operands[0] for node in computation.entry_nodes if node.operator == "contract"]
    factors = [[each.operator for each in (body, *body.operands)] for body in bodies]
    if factors != [["multiply", "load", "load"]]:
        return False
    if computation.kind is Kind.MAP:
        return not computation.has_features
    score, *messages = computation.terms
    is_attention = computation.kind is Kind.SOFTMAX and FEATURE.detail not in score.free_axes
    return is_attention and [each.operator for each in messages] == ["load"]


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
    schedule = ShortWindowSchedule(tiling, height, capacity)
    is_default = height == _HEIGHT and _may_be_default(workload) and _fills(workload, tiling.panel)
    return _for_whole_panels(schedule) if is_default else schedule


def _fills(workload: Workload, panel: int) -> bool:
    """Returns whether all dense rows have one length, of whole panels. A dot product's has one."""
    length, *others = {workload.extents[name][-1] for name in workload.wide_arrays}
    if workload.computation.uses("contract"):
        return not others and workload.depth == panel
    return not others and length % panel == 0


def _for_whole_panels(schedule: ShortWindowSchedule) -> ShortWindowSchedule:
    return replace(schedule, tiling=replace(schedule.tiling, deep=False), whole_panels=True)


def _tiling(workload: Workload, target: Target, is_wide: bool) -> Tiling:
    vector, deep = workload.full_vector, is_wide and workload.computation.uses("contract")
    block_size = _WAVES * target.wave_size
    return Tiling(_LANES[is_wide], vector, _FEATURES // vector, _CHUNK, block_size, deep)
