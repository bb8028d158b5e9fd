"""The tuning harness: random operands on a GPU, on which plans are timed and checked."""

import math
from collections.abc import Iterator
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray

from sparsewave.bundle.elements import dtype_of
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices.device import Enqueue
from sparsewave.runtime.devices.gpu import Gpu
from sparsewave.runtime.devices.timing import measure
from sparsewave.runtime.execution.arguments import Operands
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.execution.queues import queue_of
from sparsewave.runtime.formats.workload import Workload
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.runtime.tuning.samples import NAN_BYTE, RandomArray, WrongResultError, poison

_REPLAYS = 5
_WINDOW = 2**22
"""Outputs run to gigabytes, so they are compared this many elements at a time."""


class Harness:
    """All floats are random: a user's may be zeros or NaN, which would hide a wrong result."""

    def __init__(self, matrix: Matrix, workload: Workload, operands: Operands, device: Gpu) -> None:
        """`operands` are those of a call, for their shapes, their scalars and their integers."""
        self.device, self.kernels = device, matrix.pattern.kernels
        values = RandomArray.random("values", (matrix.nnz,), matrix.dtype).period
        self._matrix = matrix.with_host_values(np.resize(values, matrix.nnz), in_csr_order=True)
        outputs = {o.name: o.value.type for o in (workload.finish or workload.computation).outputs}
        self._operands = {**operands, "alpha": 1.0, "beta": 0.0}
        for name, array in operands.items():
            if (
                name not in outputs
                and isinstance(array, DeviceArray)
                and array.dtype.kind not in "bi"
            ):
                self._operands[name] = RandomArray.random(name, array.shape, array.dtype).upload(
                    device
                )
        self._expected, self._outputs = (
            {
                n: DeviceArray.empty(device, operands[n].shape, dtype_of(e))
                for n, e in outputs.items()
            }
            for _ in range(2)
        )

    def load(self, plan: Plan, is_default: bool = False) -> Enqueue:
        """The default plan's results are what the others must give."""
        loaded = self._matrix.try_out(plan)
        operands = self._operands | (self._expected if is_default else self._outputs)
        return lambda stream: loaded.run(operands, queue_of(self.device, stream))

    def time(self, enqueue: Enqueue) -> float:
        return measure(self.device, enqueue, _REPLAYS).median

    def check(self, enqueue: Enqueue) -> None:
        """Raises `WrongResultError`. After `time`, it also shows what calls leave behind."""
        for output in self._outputs.values():
            poison(output, NAN_BYTE)
        enqueue(self.device.timing_stream)
        self.device.synchronize()
        for name, output in self._outputs.items():
            pairs = zip(self._windows(output), self._windows(self._expected[name]), strict=True)
            if wrong := sum(_differences(*pair) for pair in pairs):
                raise WrongResultError(
                    f"wrong result: {wrong:,} elements differ from the default's"
                )

    def _windows(self, array: DeviceArray) -> Iterator[NDArray[Any]]:
        count = math.prod(array.shape)
        for first in range(0, count, _WINDOW):
            window = np.empty(min(_WINDOW, count - first), array.dtype)
            self.device.read(window, array.address + first * window.itemsize)
            yield window


def _differences(found: NDArray[Any], expected: NDArray[Any]) -> int:
    """Floats are summed in another order, so half of their digits must agree."""
    if found.dtype.kind in "bi":
        return int(np.count_nonzero(found != expected))
    share = math.sqrt(ml_dtypes.finfo(found.dtype).eps)
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    typical = np.abs(expected[np.isfinite(expected)]).sum() / len(expected)
    return int(
        np.count_nonzero(~np.isclose(found, expected, share, share * typical, equal_nan=True))
    )
