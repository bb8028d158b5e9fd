"""One run of an operation on a device, checked and timed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from sparsewave.bundle.kernel import Resources
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import DEFAULT_STREAM, Device
from sparsewave.runtime.devices.timing import Timing, measure
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.execution.queues import queue_of
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.runtime.tuning.tuner import Tuner
from sparsewave.sparse.compilation import default_source
from sparsewave.tools.running.operations import RunOptions, ToolOperation
from sparsewave.tools.running.reference import Comparison


@dataclass(frozen=True)
class Trial:
    operation: ToolOperation
    width: int
    matrix: Csr
    device: Device
    plan: Plan
    kernels: tuple[tuple[str, Resources], ...]
    result: NDArray[Any]
    comparison: Comparison
    timing: Timing | None
    """Only a right result on a real GPU has one."""


def run_trial(
    operation: ToolOperation,
    matrix: Csr,
    inputs: Mapping[str, NDArray[Any]],
    device: Device,
    options: RunOptions,
    tune: bool | str = False,
) -> Trial:
    uploaded, width = Matrix.upload(matrix, device, default_source), options.width
    expected = operation.expect(matrix, *inputs.values(), **operation.scalars(width))
    output = DeviceArray.from_numpy(device, expected.poison())
    arrays = [DeviceArray.from_numpy(device, array) for array in inputs.values()]
    operands = operation.operands(matrix, width, arrays, output)
    if tune:
        plan = Tuner.on(device, tune).plan(
            operation.name, uploaded, operation.workload(matrix, width), operands
        )
    else:
        plan = operation.plan(matrix, uploaded.pattern, options)
    loaded = uploaded.try_out(plan)

    def enqueue(stream: int) -> None:
        loaded.run(operands, queue_of(device, stream))

    has_work = expected.exact.size > 0
    if has_work:
        enqueue(DEFAULT_STREAM)
    result = output.to_numpy()
    comparison = expected.compare(result)
    timing = None
    if has_work and comparison.is_right:
        timing = measure(device, enqueue)
    kernels = tuple(loaded.resources(device))
    return Trial(operation, width, matrix, device, plan, kernels, result, comparison, timing)
