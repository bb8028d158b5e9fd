"""Chooses short windows where neighbouring rows share enough dense rows, and else segments.

The numbers are from SpMM, SDDMM and attention in f32 on an H200. For other computations, and in
f64, only the tuner tries them.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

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


class _Panel(NamedTuple):
    """The settings of the kernel for one width of panel."""

    lanes: int
    chunk: int
    least_sharing: float
    """The rows that a load must serve, on average. Segments lose more on longer dense rows."""


_PANELS = {
    128: _Panel(16, 4, 2.0),
    64: _Panel(8, 4, 2.5),
    32: _Panel(4, 2, 2.5),
    16: _Panel(4, 4, 2.8),
    8: _Panel(2, 2, 2.8),
}
_NARROWEST = {Kind.REDUCE: 8, Kind.SOFTMAX: 16, Kind.MAP: 32}
"""The narrowest panel of each kind of computation. At 16, SDDMM is often faster on segments."""
_NARROWEST_REPEATED = 32
"""A dense row is cut into several panels only of this width or more, since each takes a walk."""
_TUNED_PANELS = (64, 128)
"""The panels for which the tuner also has kernels that take dense rows of any length."""
_HEIGHT, _TUNED_HEIGHT, _WAVES = 4, 8, 4
_LEAST_SHARING_TO_TUNE = 1.5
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
        panel = self.tiling.panel
        return {"height": self.height, "panel": panel, "chunk": TILE, "capacity": self.capacity}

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
    panel = _filled_panel(workload) if structure.nnz >= _REPAYS_A_SAMPLE else None
    if panel and _allows_windows(workload, structure):
        sharing = _sharing(structure, _HEIGHT)
        if sharing >= _PANELS[panel].least_sharing:
            schedule = _for_whole_panels(panel, workload, structure.target)
            reason = f"in a sample, {sharing:.1f} of {_HEIGHT} rows share each dense row"
            return _with_capacity(schedule, workload, structure), [reason]
    return segment_schedules.choose(workload, structure)


def alternatives(workload: Workload, structure: Structure) -> Iterator[Schedule]:
    yield segment_schedules.choose(workload, structure)[0]
    yield from segment_schedules.alternatives(workload, structure)
    if _allows_windows(workload, structure):
        for schedule in _offered(workload, structure.target):
            if _sharing(structure, schedule.height) >= _LEAST_SHARING_TO_TUNE:
                yield _with_capacity(schedule, workload, structure)


def catalog(workload: Workload, target: Target, for_tuner: bool) -> Iterator[Schedule]:
    yield from segment_schedules.catalog(workload, target, for_tuner)
    for panel in _default_panels(workload):
        yield _for_whole_panels(panel, workload, target)
    for panel, height in itertools.product(_TUNED_PANELS * for_tuner, _heights(workload)):
        yield _for_any_length(panel, height, workload, target)


def _allows_windows(workload: Workload, structure: Structure) -> bool:
    return workload.vector > 1 and not windows.obstacle(structure)


def _offered(workload: Workload, target: Target) -> Iterator[ShortWindowSchedule]:
    """Yields the short windows that the tuner may try on the workload, without their capacities.

    The default comes last, so that a tuning record which names no panel picks one of the others.
    """
    filled, length = _filled_panel(workload), max(workload.width, workload.depth)
    narrow, wide = _TUNED_PANELS
    panel = wide if length > narrow else narrow
    for height in _heights(workload) if length > narrow // 2 else ():
        if (panel, height) != (filled, _HEIGHT):
            yield _for_any_length(panel, height, workload, target)
    if filled:
        yield _for_whole_panels(filled, workload, target)


def _default_panels(workload: Workload) -> list[int]:
    """Returns the panels that a default plan may have, with the widest first."""
    if workload.itemsize == 4 and (_is_plain_sum(workload) or _has_one_dot_product(workload)):
        return [panel for panel in _PANELS if panel >= _NARROWEST[workload.computation.kind]]
    return []


def _filled_panel(workload: Workload) -> int | None:
    """Returns the widest default panel that covers the dense rows with nothing left over.

    The rows of a dot product must be exactly one panel long.
    """
    length, *others = {workload.extents[name][-1] for name in workload.wide_arrays}
    for panel in [] if others else _default_panels(workload):
        may_repeat = panel >= _NARROWEST_REPEATED and not workload.computation.uses("contract")
        if length == panel or (may_repeat and length > panel and length % panel == 0):
            return panel
    return None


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


def _with_capacity(
    schedule: ShortWindowSchedule, workload: Workload, structure: Structure
) -> ShortWindowSchedule:
    waves = workload.panels(schedule.tiling.panel)
    return replace(schedule, capacity=windows.capacity_for(structure, schedule.height, waves))


def _for_whole_panels(panel: int, workload: Workload, target: Target) -> ShortWindowSchedule:
    return ShortWindowSchedule(_tiling(panel, workload, target), _HEIGHT, 1, whole_panels=True)


def _for_any_length(
    panel: int, height: int, workload: Workload, target: Target
) -> ShortWindowSchedule:
    is_deep = panel == max(_PANELS) and workload.computation.uses("contract")
    return ShortWindowSchedule(replace(_tiling(panel, workload, target), deep=is_deep), height, 1)


def _tiling(panel: int, workload: Workload, target: Target) -> Tiling:
    (lanes, chunk, _), vector = _PANELS[panel], workload.full_vector
    chunk = min(chunk, TILE * lanes // target.wave_size)  # A wave's step stays within a tile.
    return Tiling(lanes, vector, panel // lanes // vector, chunk, _WAVES * target.wave_size)
