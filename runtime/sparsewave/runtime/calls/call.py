"""Runs an operation on a matrix: checks its operands, traces it, plans, and launches."""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.calls import launch_cache
from sparsewave.runtime.calls.operands import CallArrays, real_number
from sparsewave.runtime.execution.arguments import Operands
from sparsewave.runtime.execution.loaded_plan import LoadedPlan
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.execution.queues import queue_of
from sparsewave.runtime.formats import planner
from sparsewave.runtime.formats.structure import Outline
from sparsewave.runtime.formats.workload import Workload
from sparsewave.runtime.operations import strides
from sparsewave.runtime.operations.operation import SparseOperation
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.runtime.tracing import Trace
from sparsewave.runtime.tuning.tuner import Tuner

Planner = Callable[[Workload, Outline], Plan]


class Choice(NamedTuple):
    """The options that choose a call's schedule. Callers may pass a plain tuple, for speed."""

    mapping: str | Planner = "auto"
    block_size: int | None = None
    tune: bool | str = False


DEFAULT = Choice()


def run(
    matrix: Matrix,
    operation: SparseOperation,
    arguments: tuple[Any, ...],
    choice: tuple[Any, ...] = DEFAULT,
    stream: Any = None,
    views: Callable[[], tuple[Any, ...]] | None = None,
) -> Any:
    """Enqueues `out = alpha * operation(*operands) + beta * out`, and returns the first output.

    `arguments` are the outputs, the operands, alpha and beta, as the caller gave them. An output of
    None is allocated, and then comes back on the host unless an operand was on the device. A map's
    stays on the device in any case.

    `views`, if given, returns the arguments reshaped for the operation. The views must depend only
    on the arguments' metadata, since a cached launch uses the addresses and never calls `views`.
    """
    history = matrix.history
    if history.launches:
        out = launch_cache.launch(matrix, operation, arguments, choice, stream)
        if out is not None:
            return out

    given = operation, arguments, choice, stream
    arguments = views() if views else arguments
    alpha, beta = real_number("alpha", arguments[-2]), real_number("beta", arguments[-1])
    arrays = CallArrays(matrix, stream, arguments, operation.follows_strides)
    inputs = arrays.operands(operation, arguments[operation.outputs : -2])
    trace = operation.trace(matrix.types, matrix.sizes, inputs, arrays.array)
    operands = arrays.for_kernels(trace, inputs, arguments, alpha, beta)
    workload = trace.workload_for(operands)
    if operation.follows_strides:
        workload = strides.workload_for(workload, operands)
    if choice != DEFAULT:
        _check_choice(*choice)
    known = history.plans.get((workload, choice))
    loaded = known or load(matrix, operation, trace, workload, operands, choice)
    if arrays.has_work:
        queue = queue_of(matrix.device, arrays.stream)
        loaded.run(operands, queue)
        if known and arrays.are_in_place:  # Only a repeated call is worth caching.
            launch_cache.remember(matrix, given, trace, operands, loaded, queue)
    return arrays.finish(operation.is_map)


def load(
    matrix: Matrix,
    operation: SparseOperation,
    trace: Trace,
    workload: Workload,
    operands: Operands,
    choice: tuple[Any, ...],
) -> LoadedPlan:
    """Gives the matrix its plan for a workload. Only the tuner looks at `operands`."""
    mapping, block_size, tune = choice

    def make() -> Plan:
        if tune:
            return Tuner.on(matrix.device, tune).plan(operation.name, matrix, workload, operands)
        if callable(mapping):
            return cast(Planner, mapping)(workload, matrix.pattern.outline)
        return planner.plan(workload, matrix.pattern.outline, mapping, block_size)

    matrix.history.descriptions[workload, choice] = trace.lines
    return matrix.loaded((workload, choice), make)


def _check_choice(mapping: object, block_size: object, tune: object) -> None:
    for name, option in (("mapping", mapping), ("block_size", block_size), ("tune", tune)):
        if option.__hash__ is None:
            raise InputError(f"{name} cannot be a {type(option).__name__}")
    if tune and (mapping != "auto" or block_size is not None):
        raise InputError("tune chooses the schedule, so it takes no mapping or block_size")
