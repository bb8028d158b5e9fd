"""Makes the plan for a workload: by a family's choice, by a mapping's name, or with no format."""

import functools
from collections.abc import Iterator

from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.request import Request
from sparsewave.runtime.execution.plan import Plan, Scratch
from sparsewave.runtime.formats import (
    column_major_schedules,
    csr_schedules,
    elementwise_schedules,
    mappings,
    scalar_schedules,
    segment_schedules,
    short_window_schedules,
    window_schedules,
)
from sparsewave.runtime.formats.schedule import Family, Schedule
from sparsewave.runtime.formats.structure import Outline, Structure
from sparsewave.runtime.formats.workload import Workload

FAMILIES: tuple[Family, ...] = (
    elementwise_schedules,
    scalar_schedules,
    column_major_schedules,
    window_schedules,
    short_window_schedules,
    segment_schedules,
)
"""The first that supports a workload serves it, so a new format usually joins one of these."""

MAPPINGS = {
    "spmv": ("auto", *scalar_schedules.FORMATS, *mappings.FOR_VECTORS),
    "spmm": ("auto", *mappings.FOR_MATRICES),
}
"""The names by which users can ask for a schedule."""

_BRIEF_STEPS, _BRIEF_TERMS = 2**21, 2**28
"""A small graph's limits: on its rows plus its entries, and on that sum times the features.
Such a graph is often a sample that is used once. A format would take many kernels' time to build,
and save less than PyTorch takes for a call."""
_BRIEF = ("the graph is small, so kernels read its CSR arrays, and no format is built",)


def plan(
    workload: Workload, outline: Outline, mapping: str = "auto", block_size: int | None = None
) -> Plan:
    """Returns the default plan, or the one that a user names."""
    if mapping != "auto" or block_size is not None:
        return _named(workload, outline, mapping, block_size)
    if not isinstance(outline, Structure):
        return completed(csr_schedules.plan(workload, outline), workload, outline)
    if may_read_csr(workload) and _is_brief(workload, outline):
        as_it_is = csr_schedules.plan(workload, outline)._replace(reasons=_BRIEF)
        return completed(as_it_is, workload, outline)
    schedule, reasons = family_of(workload).choose(workload, outline)
    return scheduled(workload, outline, schedule).because(*reasons)


@functools.lru_cache(1024)
def family_of(workload: Workload) -> Family:
    return next(family for family in FAMILIES if family.supports(workload))


def scheduled(workload: Workload, structure: Structure, schedule: Schedule) -> Plan:
    return completed(schedule.plan(workload, structure), workload, structure)


def completed(first: Plan, workload: Workload, outline: Outline) -> Plan:
    """Returns the plan of the first pass, followed by that of the second if there is one."""
    if workload.finish is None:
        return first
    second, rows = plan(workload.second_pass, outline), outline.shape[0]
    totals = {
        output.name: Scratch(output.value.type, (rows, *workload.extents[output.name]))
        for output in workload.computation.outputs
    }
    return first._replace(steps=first.steps + second.steps, workspace={**first.workspace, **totals})


def catalog(workload: Workload, target: Target, for_tuner: bool = False) -> Iterator[Request]:
    """Yields every request that the default plan of a `Structure` can make, at any dense widths."""
    for schedule in family_of(workload).catalog(workload, target, for_tuner):
        yield from schedule.requests(workload, target)
    if may_read_csr(workload):
        yield from csr_schedules.catalog(workload, target)
    if workload.finish is not None:
        yield from catalog(workload.second_pass, target)


def outline_catalog(workload: Workload, target: Target) -> Iterator[Request]:
    """Yields every request that the default plan of a mere `Outline` can make."""
    yield from csr_schedules.catalog(workload, target)
    if workload.finish is not None:
        yield from outline_catalog(workload.second_pass, target)


def mapping_catalog(
    workload: Workload, target: Target, mapping: str, threads: int = mappings.DEFAULT_BLOCK_SIZE
) -> Iterator[Request]:
    """Yields the requests of a CSR mapping that users name, such as `wave-per-row`."""
    workload = mappings.fitted(workload, mapping)
    yield mappings.request(workload, target, mapping, threads)
    if workload.finish is not None:
        yield from catalog(workload.second_pass, target)


def may_read_csr(workload: Workload) -> bool:
    """Returns whether the workload is over a graph, and reads plain CSR if the graph is small."""
    needs_format = family_of(workload) in (column_major_schedules, window_schedules)
    return workload.types.is_renumbered and not needs_format


def _is_brief(workload: Workload, outline: Outline) -> bool:
    steps = outline.shape[0] + outline.nnz
    features = workload.heads * max(workload.width, workload.depth)
    return steps <= _BRIEF_STEPS and steps * features <= _BRIEF_TERMS


def _named(workload: Workload, outline: Outline, mapping: str, block_size: int | None) -> Plan:
    title = "SpMV" if workload.is_scalar else "SpMM"
    if mapping not in (names := MAPPINGS[title.lower()]):
        raise InputError(f"unknown {title} mapping {mapping!r}; choose from {', '.join(names)}")
    threads = mappings.checked_block_size(block_size, outline.target, mapping)
    if mapping in mappings.TRAVERSALS:
        workload = mappings.fitted(workload, mapping)
        return completed(mappings.plan(workload, outline, mapping, threads), workload, outline)
    if not workload.is_scalar:
        raise InputError(f"a block size needs a mapping by name: {', '.join(names[1:])}")
    if not isinstance(outline, Structure):
        raise InputError(
            "a matrix made with plan=False is read as it is, so it takes only the mappings "
            + ", ".join(mappings.FOR_VECTORS)
        )
    schedule, reasons = scalar_schedules.choose(workload, outline, mapping)
    schedule = schedule if block_size is None else schedule.in_blocks_of(threads)
    return scheduled(workload, outline, schedule).because(*reasons)
