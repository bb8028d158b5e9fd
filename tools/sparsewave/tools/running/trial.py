"""One run of an operation on a device, checked and timed."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from sparsewave.bundle.kernel import Resources
from sparsewave.runtime.arguments import Value
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.device_matrix import DeviceMatrix
from sparsewave.runtime.devices import Device
from sparsewave.runtime.devices.timing import Timing, measure
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning.plan import Plan
from sparsewave.runtime.reference import Comparison
from sparsewave.sparse.compilation import default_source
from sparsewave.sparse.schedules import tuned
from sparsewave.tools.running.operations import Operation, Options


@dataclass(frozen=True)
class Trial:
    operation: Operation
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
    operation: Operation,
    matrix: Csr,
    inputs: Mapping[str, NDArray[Any]],
    device: Device,
    options: Options,
    tune: bool | str = False,
) -> Trial:
    uploaded = DeviceMatrix.upload(matrix, device, default_source())
    if tune:
        call = tuned(uploaded, tune, operation.task, options.width)
    else:
        call = uploaded.operation(operation.plan, options)
    scalars = operation.scalars(options.width)
    expected = operation.expect(matrix, *inputs.values(), **scalars)
    output = DeviceArray.from_numpy(device, expected.poison())
    operands: dict[str, Value] = {**scalars, operation.output: output}
    operands |= {name: DeviceArray.from_numpy(device, array) for name, array in inputs.items()}

    has_work = expected.exact.size > 0
    if has_work:
        call(operands)
    result = output.to_numpy()
    comparison = expected.compare(result)
    timing = None
    if has_work and comparison.is_right:
        timing = measure(device, lambda stream: call(operands, stream))
    kernels = tuple(call.resources)
    return Trial(
        operation, options.width, matrix, device, call.plan, kernels, result, comparison, timing
    )
