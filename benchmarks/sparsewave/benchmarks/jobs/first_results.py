"""From a matrix that is new to SparseWave to the result of its first product."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from sparsewave import sparse
from sparsewave.benchmarks.checking import Checker
from sparsewave.benchmarks.jobs.job import Contender, Job, Scene
from sparsewave.benchmarks.problem import Problem
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.tuning.samples import NAN_BYTE, WrongResultError, poison
from sparsewave.sparse.compilation import default_source
from sparsewave.tools.running.operations import ATTENTION, SDDMM, SPMM, SPMV

_WIDTHS = (SPMV, 1), (SPMM, 32), (SDDMM, 64), (ATTENTION, 64)


def from_device(scene: Scene) -> Iterator[Job]:
    checker = Checker(scene.device)
    for matrix in scene.matrices():
        offsets, columns, values = _copied(scene, matrix.csr)
        upload = partial(sparse.upload_csr, offsets, columns, values, matrix.csr.shape)
        for operation, width in _WIDTHS:
            ours = _first_product(Problem.of(matrix, operation, width), upload, scene, checker)
            yield Job(f"First {operation.name}, from CSR on the device", matrix.name, ours)


def from_scipy(scene: Scene) -> Iterator[Job]:
    checker = Checker(scene.device)
    for matrix in scene.matrices():
        upload = partial(sparse.upload, matrix.csr.to_scipy(), device=scene.device.name)
        ours = _first_product(Problem.of(matrix, SPMV), upload, scene, checker)
        copy = Contender(partial(_copied, scene, matrix.csr), partial(_check_copy, matrix.csr))
        yield Job("First spmv, from SciPy", matrix.name, ours, "The bare copy", copy)


def _first_product(
    problem: Problem, upload: Callable[[], sparse.SparseMatrix], scene: Scene, checker: Checker
) -> Contender:
    operands = [dense.upload(scene.device) for dense in problem.inputs.values()]
    if problem.operation is SDDMM:
        operands[1] = operands[1].transposed()
    out = DeviceArray.empty(scene.device, problem.output_shape, problem.matrix.csr.values.dtype)
    poison(out, NAN_BYTE)

    def run() -> sparse.SparseMatrix:
        getattr(sparse, problem.operation.name)(A := upload(), *operands, out=out)
        return A

    return Contender(run, lambda _: checker.check(problem, out))


def _copied(scene: Scene, csr: Csr) -> list[DeviceArray]:
    """Allocates from the pool, as an upload does."""
    setup = Setup(scene.device, default_source)
    return [setup.upload(array) for array in (csr.offsets, csr.columns, csr.values)]


def _check_copy(csr: Csr, arrays: Any) -> None:
    if not np.array_equal(arrays[-1].to_numpy(), csr.values):
        raise WrongResultError("the bare copy differs from the values")
