"""Chooses row windows for 16-bit matrix products whose tiles are full enough, and else segments.

The numbers come from timings on an H100 and an H200. The tuner can overrule them.
"""

from collections.abc import Iterator
from dataclasses import replace

from sparsewave.bundle.chips import Target
from sparsewave.bundle.computation import Kind
from sparsewave.bundle.formats.windows import VECTOR, WIDTHS, WindowKernel
from sparsewave.bundle.matrix_units import ELEMENTS, SIDE
from sparsewave.runtime.formats import pruned_window_schedules, segment_schedules, windows
from sparsewave.runtime.formats.products import products_of
from sparsewave.runtime.formats.schedule import Schedule
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.window_plans import WindowSchedule
from sparsewave.runtime.formats.workload import Workload

_HEIGHTS, _TUNED_HEIGHTS = (16, 32, 64), (128,)
_LEAST_FILL, _LEAST_FILL_OF_A_MAP, _LEAST_FILL_TO_TUNE = 0.15, 0.25, 0.03
"""A map needs more, since each lane stores its entries one by one."""
_LEAST_FILL_IF_COLUMN_MAJOR = 0.03
"""Without tiles, a column-major operand's columns would be fetched again for each row."""
_LEAST_FILL_WITH_DOTS = 0.08
"""Segments take longer over an entry with a dot product, and the matrix units hardly do."""
_COPY_IN_ROWS = 32
"""Copying a tile's dense rows takes about as long as multiplying them for so many rows."""


def supports(workload: Workload) -> bool:
    elements = set(workload.wide_arrays.values())
    is_narrow = len(elements) == 1 and elements <= {*ELEMENTS}
    return is_narrow and products_of(workload.computation) is not None


def choose(workload: Workload, structure: Structure) -> tuple[Schedule, list[str]]:
    schedule, reasons = _by_fill(workload, structure)
    is_tallest = isinstance(schedule, WindowSchedule) and schedule.kernel.height == _HEIGHTS[-1]
    if is_tallest and (pruned := pruned_window_schedules.choose(workload, structure, _HEIGHTS[-1])):
        return pruned, [*reasons, "windows list most columns, so a wave takes two strips of rows"]
    return schedule, reasons


def alternatives(workload: Workload, structure: Structure) -> Iterator[Schedule]:
    """Yields segments, windows of each height, and the best of those with one thing changed."""
    yield segment_schedules.choose(workload, structure)[0]
    if not _obstacle(workload, structure):
        for schedule in _schedules(workload, structure, _HEIGHTS + _TUNED_HEIGHTS):
            if windows.estimated_fill(structure, schedule.kernel.height) >= _LEAST_FILL_TO_TUNE:
                yield schedule
    default, _ = _by_fill(workload, structure)
    if isinstance(default, WindowSchedule):
        yield from _other_kernels(default, workload)
        for capacity in (default.capacity // 4 or 1, default.capacity * 4):
            yield replace(default, capacity=capacity)
    yield from segment_schedules.alternatives(workload, structure)


def catalog(workload: Workload, target: Target, for_tuner: bool) -> Iterator[Schedule]:
    yield from segment_schedules.catalog(workload, target, for_tuner)
    yield from windows_catalog(workload, target, for_tuner)


def windows_catalog(workload: Workload, target: Target, for_tuner: bool) -> Iterator[Schedule]:
    if workload.types.index != "i32":
        return
    yield from pruned_window_schedules.catalog(workload, target)
    for height in _HEIGHTS + _TUNED_HEIGHTS * for_tuner:
        for schedule in filter(None, (fitted(workload, target, height, w) for w in WIDTHS)):
            yield schedule
            if for_tuner and height in _HEIGHTS:
                yield from _other_kernels(schedule, workload)


def fitted(workload: Workload, target: Target, height: int, width: int) -> WindowSchedule | None:
    """Returns the schedule with the widest panel that fits the chip, for one of `WIDTHS`."""
    if (unit := target.matrix_unit) is None:
        return None
    dots, rows = products_of(workload.computation) or (0, 0)
    # With few features, most of the bytes are the matrix's own.
    packed = windows.has_slot_values(workload) and width == WIDTHS[0]
    for panel in (each for each in reversed(WIDTHS) if each <= (width if rows else WIDTHS[0])):
        kernel = WindowKernel(height, panel, width if dots else WIDTHS[0], packed)
        if (schedule := WindowSchedule(unit, kernel, capacity=1)).fits(workload, target.chip):
            return schedule
    return None


def _by_fill(workload: Workload, structure: Structure) -> tuple[Schedule, list[str]]:
    segments, reasons = segment_schedules.choose(workload, structure)
    if obstacle := _obstacle(workload, structure):
        return segments, [*reasons, f"the matrix units stay idle, since {obstacle}"]
    least = _least_fill(workload)
    schedules = list(_schedules(workload, structure, _HEIGHTS))
    fills = {each: windows.estimated_fill(structure, each.kernel.height) for each in schedules}
    if max(fills.values()) < least:
        shortfall = f"tiles would have a fill of {max(fills.values()):.0%}, and need {least:.0%}"
        return segments, [*reasons, f"the matrix units stay idle, since their {shortfall}"]
    best = min(
        (each for each, fill in fills.items() if fill >= least),
        key=lambda each: (1 + _COPY_IN_ROWS / each.kernel.height) / fills[each],
    )
    return best, [
        f"in a sample, windows of {best.kernel.height} rows fill {fills[best]:.0%} of their tiles, "
        f"and from {least:.0%} on the matrix units ({best.unit.name}) take the products"
    ]


def _least_fill(workload: Workload) -> float:
    if workload.is_column_major:
        return _LEAST_FILL_IF_COLUMN_MAJOR
    if workload.computation.kind is Kind.MAP:
        return _LEAST_FILL_OF_A_MAP
    return _LEAST_FILL_WITH_DOTS if workload.depth else _LEAST_FILL


def _obstacle(workload: Workload, structure: Structure) -> str | None:
    target = structure.target
    if target.matrix_unit is None:
        return f"kernels for {target} have none"
    if obstacle := windows.obstacle(structure):
        return obstacle
    if workload.vector != VECTOR or not all(workload.extents[n][-1] for n in workload.wide_arrays):
        return f"the dense rows are not aligned multiples of {VECTOR} elements"
    is_too_long = workload.depth and max(workload.depth, workload.width) > WIDTHS[-1]
    if is_too_long or not any(_schedules(workload, structure, _HEIGHTS)):
        return "the dense rows are too long for a lane's registers"
    return None


def _schedules(
    workload: Workload, structure: Structure, heights: tuple[int, ...]
) -> Iterator[WindowSchedule]:
    target, needed = structure.target, max(workload.depth, workload.width)
    width = next((each for each in WIDTHS if each >= needed), WIDTHS[-1])
    for schedule in filter(None, (fitted(workload, target, height, width) for height in heights)):
        kernel = schedule.kernel
        waves = workload.panels(kernel.panel) * kernel.height // SIDE
        is_light = kernel.panel == WIDTHS[0] and not workload.depth
        yield replace(
            schedule, capacity=windows.capacity_for(structure, kernel.height, waves, is_light)
        )


def _other_kernels(schedule: WindowSchedule, workload: Workload) -> Iterator[WindowSchedule]:
    kernel = schedule.kernel
    if kernel.panel > WIDTHS[0]:
        yield replace(schedule, kernel=replace(kernel, panel=kernel.panel // 2))
    if windows.has_slot_values(workload):
        yield replace(schedule, kernel=replace(kernel, packed=not kernel.packed))
