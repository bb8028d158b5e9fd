"""Random operands on a GPU, on which any plan of one task is timed and checked."""

from dataclasses import replace
from functools import partial

import numpy as np

from sparsewave.runtime.arguments import Value
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.checking import NAN_BYTE, Checker, poison
from sparsewave.runtime.device_matrix import DeviceMatrix
from sparsewave.runtime.devices.device import Enqueue
from sparsewave.runtime.devices.gpu import Gpu
from sparsewave.runtime.devices.timing import measure
from sparsewave.runtime.kernels.source import KernelSource
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning.plan import Plan
from sparsewave.runtime.samples import Dense, Sample
from sparsewave.runtime.tuning.tasks import Task

_REPLAYS = 5


class Rig:
    """The values are random too: a user's may be zeros or NaN, which would hide a wrong result."""

    def __init__(self, task: Task, csr: Csr, device: Gpu, kernels: KernelSource) -> None:
        self.device, self.kernels = device, kernels
        signature, dtype = task.signature, csr.values.dtype
        values = Dense.random("values", (csr.nnz,), dtype).period
        self._csr = replace(csr, values=np.resize(values, csr.nnz))
        inputs = {
            name: Dense.random(name, (axis.extent(csr), *task.row_shapes[name]), dtype)
            for name, axis in signature.inputs.items()
        }
        self._sample = Sample.take(signature, self._csr, inputs, task.scalars)
        shape = signature.output_axis.extent(csr), *task.row_shapes[signature.output]
        self._output = DeviceArray.empty(device, shape, dtype)
        self._operands: dict[str, Value] = {**task.scalars, signature.output: self._output}
        self._operands |= {name: dense.upload(device) for name, dense in inputs.items()}
        self._checker = Checker(device)

    def load(self, plan: Plan) -> Enqueue:
        matrix = DeviceMatrix.upload(self._csr, self.device, self.kernels)
        return partial(matrix.operation(lambda *_: plan), self._operands)

    def time(self, enqueue: Enqueue) -> float:
        return measure(self.device, enqueue, _REPLAYS).median

    def check(self, enqueue: Enqueue) -> None:
        """Raises `WrongResultError`. After `time`, it also shows what calls leave behind."""
        poison(self._output, NAN_BYTE)
        enqueue(self.device.timing_stream)
        self._checker.check(self._sample, self._output)
