"""A plan under every traversal that supports a workload, each cut so finely that rows are split."""

from dataclasses import replace
from unittest.mock import patch

from sparsewave.bundle.computation import Kind
from sparsewave.bundle.formats import csr
from sparsewave.bundle.formats.sell import SellKernel
from sparsewave.bundle.formats.tiles import TileKernel
from sparsewave.bundle.request import Request
from sparsewave.runtime.calls.call import Choice, run
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution.plan import Plan, Step
from sparsewave.runtime.formats import (
    csr_schedules,
    mappings,
    planner,
    scalar_schedules,
    segment_plans,
    segment_schedules,
)
from sparsewave.runtime.formats.scalar_plans import ScalarSchedule, sortable_arrays
from sparsewave.runtime.formats.segments import Cut
from sparsewave.runtime.formats.sell import SellFormat
from sparsewave.runtime.formats.short_window_schedules import ShortWindowSchedule
from sparsewave.runtime.formats.tiles import TileFormat
from sparsewave.runtime.operations import user
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.sparse.compilation import default_source


def plans(workload, structure):
    """Yields the plans, with the default first."""
    yield planner.plan(workload, structure)
    for first in _first_passes(workload, structure):
        yield planner.completed(first, workload, structure)
    computation = workload.computation
    is_sum = computation.monoid and computation.monoid.name == "sum"
    if is_sum and computation.terms[0].type in ("f32", "f64"):
        for mapping in ("thread-per-position", "wave-per-position"):
            unfused = mappings.fitted(workload, mapping)
            yield planner.completed(
                mappings.plan(unfused, structure, mapping, 64), unfused, structure
            )


def check_every_traversal(case, device):
    """Returns the names of the traversals under which a `RandomFunction` equals its plain loop."""
    (function, epilogue), count = case.functions, len(case.operands)
    if case.reduce is None:
        operation = user.entry_map(function, count)
    else:
        operation = user.aggregation(function, count, case.reduce, case.source[2], epilogue)
    matrix, found = Matrix.upload(case.matrix, open_device(device), default_source), []

    def survey(workload, structure):
        found.extend(plans(workload, structure))
        return found[0]

    run(matrix, operation, arguments := (None, *case.operands, 1.0, 0.0), Choice(survey))
    for plan in found:
        result = run(matrix, operation, arguments, Choice(lambda *_, plan=plan: plan))
        try:
            case.check(result.to_numpy() if case.reduce is None else result)
        except AssertionError as error:
            error.add_note(f"under {plan.steps[0].request.attributes}")
            raise
    return {step.request.name for plan in found for step in plan.steps}


def _first_passes(workload, structure):
    computation, target = workload.computation, structure.target
    for mapping in ("thread-per-row", "wave-per-row-tile", "block-per-row"):
        yield mappings.plan(workload, structure, mapping, 128)
    storage = csr.operands(computation, workload.types)
    request = Request.to_compute(
        computation, "wave-per-row-panel", {"block_size": 64}, storage, target
    )
    yield Plan("wave-per-row-panel", (), (Step(request),))

    for rows_per_block in (0, 5):  # Blocks of one wave split the longest row, if it has features.
        settings = {"block_size": 64, "chunk": 2, "rows_per_block": rows_per_block}
        settings |= {} if workload.is_scalar else {"lanes": 16, "vectors": 2}
        request = Request.to_compute(computation, "adaptive", settings, storage, target)
        yield Plan("adaptive", (), (Step(request),))
    request = Request.to_compute(computation, "auto", {}, storage, target)
    yield Plan("auto", (), (Step(request),))

    default, _ = segment_schedules.choose(workload, structure)
    tiling = replace(default.tiling, block_size=target.wave_size)
    yield _split(
        replace(default, tiling=tiling, cut=Cut(1, 1, 4)).plan(workload, structure), computation
    )
    if computation.kind is not Kind.MAP:
        with patch.object(segment_plans, "_skips_empty_rows", lambda _: True):
            without_empty_rows = replace(default, cut=Cut(2, 2, 5)).plan(workload, structure)
        yield without_empty_rows
    windowed = replace(tiling, lanes=max(tiling.lanes, 4), chunk=2)
    yield _split(
        ShortWindowSchedule(windowed, 2, capacity=1).plan(workload, structure), computation
    )
    if scalar_schedules.supports(workload):
        for layout in (TileFormat(TileKernel(64, 2)), SellFormat(SellKernel(128, 4), 2, 32)):
            schedule = ScalarSchedule(layout, sorts_x=bool(sortable_arrays(computation)))
            yield _split(schedule.plan(workload, structure), computation)

    kernels = csr_schedules.kernels_for(workload, target)
    if computation.kind is Kind.MAP:
        yield kernels.plan(structure)
        return
    yield from _reading_csr(kernels, structure)
    if workload.heads == 2:
        pair = tiling.for_heads(2)
        yield _split(
            replace(default, tiling=pair, cut=Cut(1, 1, 4)).plan(workload, structure), computation
        )
        pair = replace(pair, block_size=256)
        yield from _reading_csr(csr_schedules.CsrKernels(workload, pair, target), structure)


def _reading_csr(kernels, structure):
    yield kernels.rowwise(structure.shape[0], log_span=2)
    roomy = kernels.merge_path(64 * 1024)  # Its workspace serves many more tiles.
    yield roomy._replace(steps=(roomy.steps[0]._replace(scalars={"tile_steps": 96}),))


def _split(plan, computation):
    assert computation.kind is Kind.MAP or plan.steps[-1].packing.parts > 1
    return plan
