"""SpGEMM and triangular solves on the suite's square matrices in float64, beside cuSPARSE's."""

import time
import warnings
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from sparsewave import sparse
from sparsewave.benchmarks.jobs.job import Contender, Job, Scene
from sparsewave.benchmarks.peers.cusparse_algebra import SPGEMM_ALGORITHMS, CusparseAlgebra
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import DeviceError
from sparsewave.runtime.tuning.samples import WrongResultError
from sparsewave.sparse.linalg import spsolve_triangular

_TOLERANCE = 1e-9


def squares(scene: Scene) -> Iterator[Job]:
    peer = CusparseAlgebra.on(scene.device)
    for name, host in _square_matrices(scene):
        try:
            yield from _square_jobs(name, host, scene, peer)
        except MemoryError:
            warnings.warn(f"a job on {name} is left out: its squares do not fit", stacklevel=1)


def _square_jobs(name: str, host: Any, scene: Scene, peer: CusparseAlgebra | None) -> Iterator[Job]:
    """Each job is tried before it is yielded, so that a lack of memory shows here."""
    A = sparse.upload(host, device=scene.device.name)
    ours = Contender(partial(sparse.spgemm, A, A), partial(_check_square, host))
    ours.check(ours.run())
    if theirs := _fastest_square(peer, name, host) if peer else None:
        yield Job("A @ A", name, ours, "cuSPARSE's best", theirs)
    else:
        yield Job("A @ A, with no peer that succeeds", name, ours)
    with ours.run() as earlier:
        ours.check(ours.run())
        again = ours._replace(run=partial(sparse.spgemm, A, A, like=earlier))
        yield Job("A @ A, with like=", name, again, "From scratch", ours)


def lower_solves(scene: Scene) -> Iterator[Job]:
    """The diagonal is replaced by one that dominates, so that the solution stays finite."""
    peer = CusparseAlgebra.on(scene.device)
    for name, host in _square_matrices(scene):
        below, x = scipy.sparse.tril(host, -1), _probe(host)
        lower = scipy.sparse.csr_array(below + scipy.sparse.diags_array(abs(below).sum(axis=1) + 1))
        L = sparse.upload(lower, device=scene.device.name)
        b, check = DeviceArray.from_numpy(scene.device, lower @ x), partial(_check_solution, x)
        ours = Contender(partial(spsolve_triangular, L, b), check)
        with ExitStack() as kept:
            theirs = Contender(peer.lower_solve(lower, b, kept), check) if peer else None
            yield Job("A triangular solve, once analysed", name, ours, "cuSPARSE", theirs)


def _square_matrices(scene: Scene) -> Iterator[tuple[str, Any]]:
    for matrix in scene.matrices("float64"):
        if len(set(matrix.csr.shape)) == 1:
            yield matrix.name, matrix.csr.to_scipy()


def _fastest_square(peer: CusparseAlgebra, name: str, host: Any) -> Contender | None:
    """Returns cuSPARSE's fastest algorithm among those that succeed, and warns of the others."""

    def check(arrays: Any) -> None:
        offsets, columns, values = arrays
        _check_square(host, sparse.upload_csr(offsets, columns, values, host.shape, plan=False))

    plain, timed = peer.upload(host), []
    for algorithm in SPGEMM_ALGORITHMS:
        run = partial(peer.square, plain, algorithm)
        try:
            run()
            start = time.perf_counter()
            run()
            timed.append((time.perf_counter() - start, Contender(run, check)))
        except DeviceError as error:
            warnings.warn(f"cuSPARSE's {algorithm} fails on {name}: {error}", stacklevel=1)
    return min(timed, key=lambda each: each[0])[1] if timed else None


def _probe(matrix: Any) -> Any:
    return np.random.default_rng(0).uniform(0.5, 1, matrix.shape[1])


def _check_square(host: Any, product: sparse.SparseMatrix) -> None:
    x = _probe(host)
    _compare("the square", product @ x, host @ (host @ x), abs(host) @ (abs(host) @ x))


def _check_solution(expected: NDArray[Any], found: DeviceArray) -> None:
    _compare("the solution", found.to_numpy(), expected, expected)


def _compare(name: str, found: NDArray[Any], expected: NDArray[Any], scale: NDArray[Any]) -> None:
    if wrong := np.count_nonzero(~(abs(found - expected) <= _TOLERANCE * scale)):
        raise WrongResultError(f"{name} is wrong in {wrong:,} of {len(found):,} rows")
