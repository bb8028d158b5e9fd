"""Conjugate gradients on Poisson's equation, from CSR on the device to the solution."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import cupy
import numpy as np
import scipy.sparse
from cupyx.scipy.sparse import csr_matrix
from cupyx.scipy.sparse.linalg import cg as cupys_cg

from sparsewave import sparse
from sparsewave.benchmarks.jobs.job import Contender, Job, Scene
from sparsewave.runtime.tuning.samples import WrongResultError
from sparsewave.sparse.linalg import cg

_TOLERANCE = 1e-8


def in_cupys_cg(scene: Scene) -> Iterator[Job]:
    yield _job("CuPy's cg with our matrix", cupys_cg, 160, scene)


def our_cg(scene: Scene) -> Iterator[Job]:
    yield from (_job(f"cg on {side}³ points", cg, side, scene) for side in (160, 48))


def _job(name: str, solve: Callable[..., Any], side: int, scene: Scene) -> Job:
    side = max(round(side / scene.shrink ** (1 / 3)), 3)
    line = scipy.sparse.diags_array([-1.0, 2.0, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    host = scipy.sparse.kronsum(scipy.sparse.kronsum(line, line), line, format="csr")
    A, b = csr_matrix(host), cupy.ones(side**3)

    def check(result: tuple[Any, int]) -> None:
        x = result[0].to_numpy() if hasattr(result[0], "to_numpy") else cupy.asnumpy(result[0])
        residual = np.linalg.norm(host @ x - 1) / np.sqrt(len(x))
        if result[1] or not residual <= 2 * _TOLERANCE:
            raise WrongResultError(f"{name} stops at a relative residual of {residual:.2g}")

    def ours() -> Any:
        return solve(sparse.upload(A), b, rtol=_TOLERANCE)

    peer = Contender(partial(cupys_cg, A, b, rtol=_TOLERANCE), check)
    return Job(name, f"Poisson, {side}³, float64", Contender(ours, check), "CuPy's cg", peer)
