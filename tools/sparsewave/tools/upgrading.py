"""Translates the kernel requests of earlier releases into those that now serve the same calls."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sparsewave.bundle.computation import Kind
from sparsewave.bundle.elements import FLOATS
from sparsewave.bundle.formats import segments
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.bundle.formats.sell import SellKernel
from sparsewave.bundle.formats.tiles import TileKernel
from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.bundle.request import Request
from sparsewave.runtime.execution import dense, routines, validation
from sparsewave.runtime.formats import planner
from sparsewave.runtime.formats.csr_schedules import CsrKernels
from sparsewave.runtime.formats.scalar_plans import scalar_requests
from sparsewave.runtime.formats.segment_plans import empty_rows_request
from sparsewave.runtime.formats.workload import Workload
from sparsewave.runtime.operations import autograd, builtin, catalog

_SEGMENTED = {
    "segmented_spmm": (builtin.spmm, autograd.neighbour_sum, autograd.weighted_sum),
    "segmented_sddmm": (builtin.sddmm, autograd.dot_products),
    "segmented_attention": (builtin.attention, autograd.attention),
    "segmented_query_gradient": (autograd.query_gradient,),
    "segmented_key_value_gradient": (autograd.key_value_gradient,),
}
"""The operations that one old kernel served, each of which now has a kernel of the same tiling."""

_RESCHEDULED = {
    "segmented_softmax": (builtin.softmax, autograd.softmax),
    "segmented_softmax_gradient": (autograd.softmax_gradient,),
    "segmented_maximum": (autograd.maximum,),
    "maximum_gradient": (autograd.maximum_x_gradient, autograd.maximum_values_gradient),
}
"""Those whose schedules are now others, so that they get all of their default kernels."""

_PLANNED = ("pieces", "slice_starts", "split_rows", "entry_columns")
"""Operands that only a planned matrix has, and that hold its type of index."""


def upgraded_pack(old: Sequence[Request]) -> list[Request]:
    """Returns the requests for a new pack that serves every call that the `old` ones served."""
    calls = [request for request in old if request.operation != "routine"]
    successors = [new for request in calls for new in upgraded(request)]
    successors += for_batches(calls)
    return [*successors, *for_small_graphs(successors), *set_up_for(calls), *_still_used(old)]


def _still_used(old: Sequence[Request]) -> Iterator[Request]:
    """Yields the old routines that still exist. `set_up_for` gives those that replace the rest."""
    for target in dict.fromkeys(request.target for request in old):
        declared = set(routines.catalog(target, FLOATS, ["i32", "i64"]))
        yield from (request for request in old if request in declared)


def set_up_for(old: Sequence[Request]) -> Iterator[Request]:
    """Yields the kernels that plan, for a pack's chips and types. The first release had none."""
    for target in dict.fromkeys(request.target for request in old):
        own = [request for request in old if request.target == target]
        elements = {operand.element for request in own for operand in request.operands}
        is_wide = any(o.element == "i64" and o.name in _PLANNED for r in own for o in r.operands)
        values = [element for element in FLOATS if element in elements]
        yield from routines.catalog(target, values, ["i32", *["i64"] * is_wide])
        yield from (each for each in dense.catalog(target) if each.operation == "gather")


def for_batches(old: Iterable[Request]) -> Iterator[Request]:
    """Yields the kernels that take a whole batch, for those of training that took each item."""
    served = {(request.computation, request.target) for request in old}
    for operation, value in itertools.product(autograd.OPERATIONS, FLOATS):
        *batched, single = catalog.workloads(operation, value, "i32")
        targets = [target for computation, target in served if computation == single.computation]
        for workload, target in itertools.product(batched, targets):
            yield from planner.catalog(workload, target)


def for_small_graphs(planned: Iterable[Request]) -> Iterator[Request]:
    """Yields the kernels for a small graph's CSR, for those of training that read segments."""
    served = {(each.computation, each.target, each.attributes.get("vector")) for each in planned}
    targets = dict.fromkeys(target for _, target, _ in served)
    for operation, value, target in itertools.product(autograd.OPERATIONS, FLOATS, targets):
        for workload in filter(planner.may_read_csr, catalog.workloads(operation, value, "i32")):
            for new in planner.outline_catalog(workload, target):
                if (workload.computation, target, new.attributes.get("vector")) in served:
                    yield new


def _row_windows_for(old: Request) -> Iterator[Request]:
    """Yields the kernels of row windows, for the calls that they have taken over from segments.

    A pack with the tuner's segments gets its windows too, or no search could be remembered.
    """
    if old.computation is None or old.name != "segments":
        return
    elements = {operand.name: operand.element for operand in old.operands}
    value = elements.get("slot_values") or elements.get("values", "f32")
    is_renumbered = not {"entries", "slot_entries"}.isdisjoint(elements)
    index, target = elements["slice_starts"], old.target
    workloads = [  # Segments number a matrix's entries as a graph's.
        Workload(old.computation, None, MatrixTypes(value, index, has_entries), {}, is_aligned=True)
        for has_entries in {False, is_renumbered}
    ]

    def offered(workload: Workload, for_tuner: bool) -> Iterator[Request]:
        for schedule in planner.family_of(workload).catalog(workload, target, for_tuner):
            yield from schedule.requests(workload, target)

    is_tuned = all(old not in offered(workload, False) for workload in workloads)
    for workload in workloads:
        requests = offered(workload, is_tuned)
        yield from (new for new in requests if new.name in ("row_windows", "short_windows"))


def upgraded(old: Request) -> Iterator[Request]:
    """Yields the requests that take the place of `old`, which is itself unless it is outdated."""
    for new in _translated(old):
        yield new
        yield from _row_windows_for(new)


def _translated(old: Request) -> Iterator[Request]:
    name, target, settings = old.operation, old.target, dict[str, Any](old.attributes)
    elements = {operand.name: operand.element for operand in old.operands}
    value = next((elements[n] for n in ("values", "slot_values", "query") if n in elements), "")
    index = next(
        (
            elements[n]
            for n in ("pieces", "slice_starts", "offsets", "entry_columns")
            if n in elements
        ),
        "",
    )

    if name in _SEGMENTED:
        for operation in _SEGMENTED[name]:
            for workload in catalog.workloads(operation, value, index):
                yield segments.request(
                    workload.computation, workload.types, Tiling(**settings), target, index
                )
                if workload.computation.kind is not Kind.MAP:
                    yield empty_rows_request(workload, target)
    elif name in _RESCHEDULED:
        for operation in _RESCHEDULED[name]:
            yield from catalog.of(operation, value, index, target, planner.catalog)
    elif name in ("sliced_spmv", "tiled_spmv"):
        [workload] = catalog.workloads(builtin.spmv, value, index)
        is_compact = (
            settings.pop("patterns", "") == "shared" or elements.get("slot_columns") == "i16"
        )
        kernel = (SellKernel if name == "sliced_spmv" else TileKernel)(**settings)
        yield from scalar_requests(workload, kernel, target, is_compact, "sorted_x" in elements)
    elif name in ("rowwise_spmm", "merged_spmm"):
        tiling = Tiling(vectors=1, **settings)
        for operation in (builtin.spmm, *[builtin.spmv] * (tiling.panel == 1)):
            [workload] = catalog.workloads(operation, value, index)
            rowwise, merge_path = CsrKernels(workload, tiling, target).requests()
            yield rowwise if name == "rowwise_spmm" else merge_path
    elif name in ("spmv", "spmm") and "product" in elements:
        [workload] = catalog.workloads(getattr(builtin, name), value, index)
        mapping, threads = (old.options[f"{name}-{option}"] for option in ("mapping", "block-size"))
        yield from planner.mapping_catalog(workload, target, str(mapping), int(threads))
    elif name == "check_csr":
        yield from (new for new in validation.catalog(target) if new.operands[0].element == index)
    else:
        yield old
