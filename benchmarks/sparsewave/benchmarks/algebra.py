"""Times SpGEMM and triangular solves beside cuSPARSE's.

python -m sparsewave.benchmarks.algebra --matrix 'stencil*'
"""

import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from sparsewave import sparse
from sparsewave.benchmarks import suite
from sparsewave.benchmarks.peers import cusparse, cusparse_algebra
from sparsewave.benchmarks.peers.generic_api import Descriptors
from sparsewave.benchmarks.peers.vendor import PlainCsr
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import DEFAULT_STREAM, Device, DeviceError, open_device
from sparsewave.runtime.devices.gpu import Gpu
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.tuning.samples import WrongResultError
from sparsewave.sparse.linalg import spsolve_triangular
from sparsewave.tools import cli

_RUNS = 7

_Comparison = tuple[str, float | None, float | None]
"""A job, our seconds, and the peer's. None stands for a side that did not run."""


def main(argv: Sequence[str]) -> int:
    parser = cli.Parser(
        "python -m sparsewave.benchmarks.algebra",
        "Checks and times A @ A and a solve with A's lower triangle, and prints a Markdown table. "
        "The peer needs an NVIDIA GPU. The emulator only checks, and needs small matrices.",
    )
    parser.add_device_flags()
    add = parser.add_argument
    add("--matrix", action="append", help="as for sparsewave-bench (default: all that are square)")
    add("--matrices", metavar="FOLDER", help=f"real matrices (default: ${suite.FOLDER_VARIABLE})")
    add("--dtype", choices=("float32", "float64"), default="float64", help="default: float64")
    add("--shrink", type=cli.positive_integer, default=1, help="as for sparsewave-bench")
    return parser.execute(_run, argv)


def _run(flags: cli.Flags) -> None:
    contest, ratios = _Contest(open_device(flags.device, flags.chip)), defaultdict(list)
    print(f"{flags.dtype} on {contest.device.product}\n")
    print("| Job | Matrix | ms | The peer's ms | Speed-up |\n| --- | --- | ---: | ---: | ---: |")
    for source in suite.select(flags.matrix or (), flags.matrices):
        [matrix] = suite.load([source], flags.dtype, flags.shrink)
        if matrix.csr.shape[0] != matrix.csr.shape[1]:
            continue
        host = matrix.csr.to_scipy()
        for job, ours, theirs in (*contest.square(host), contest.solve(host)):
            cells = [f"{seconds * 1e3:.3f}" if seconds else "-" for seconds in (ours, theirs)]
            if ours and theirs:
                ratios[job].append(theirs / ours)
            cells.append(f"{theirs / ours:.2f}" if ours and theirs else "-")
            print(f"| {job} | {matrix.name} | {' | '.join(cells)} |", flush=True)
    for job, each in ratios.items():
        print(
            f"| {job} | Geometric mean of {len(each)} | | | {statistics.geometric_mean(each):.2f} |"
        )


class _Contest:
    """Both sides take memory from one allocator, and are timed by the host's clock."""

    def __init__(self, device: Device) -> None:
        self.device, self._peer = device, None
        if isinstance(device, Gpu) and device.kind == "cuda":
            self._peer = device, cusparse.Cusparse(device, cusparse.load_library())

    def square(self, host: Any) -> Iterator[_Comparison]:
        A, x = sparse.upload(host, device=self.device.name), _probe(host)
        expected, scale = host @ (host @ x), abs(host) @ (abs(host) @ x)
        try:
            ours = self._seconds(lambda: A @ A)
            product = A @ A
            again = self._seconds(partial(sparse.spgemm, A, A, like=product))
            _check("A @ A", product @ x, expected, scale)
            product.close()
        except MemoryError:
            ours = again = None

        def check_theirs(name: str, offsets: Any, columns: Any, values: Any) -> None:
            theirs = sparse.upload_csr(offsets, columns, values, host.shape, plan=False)
            _check(f"cuSPARSE's {name}", theirs @ x, expected, scale)

        def their_seconds(algorithm: str) -> float | None:
            if self._peer is None:
                return None
            gpu, api = self._peer
            plain = PlainCsr.upload(Csr.from_scipy(host), gpu)
            run = partial(cusparse_algebra.square, api, plain, algorithm)
            try:
                check_theirs(algorithm, *run())
                return self._seconds(run)
            except (DeviceError, MemoryError):
                return None

        times = filter(None, map(their_seconds, cusparse_algebra.SPGEMM_ALGORITHMS))
        yield "A @ A", ours, min(times, default=None)
        yield "like=, against ours from scratch", again, ours

    def solve(self, host: Any) -> _Comparison:
        """The diagonal is replaced by one that dominates, so that the solution stays finite."""
        below = scipy.sparse.tril(host, -1)
        lower = scipy.sparse.csr_array(below + scipy.sparse.diags_array(abs(below).sum(axis=1) + 1))
        expected, ones = _probe(lower), np.ones(1)
        b = DeviceArray.from_numpy(self.device, lower @ expected)
        L = sparse.upload(lower, device=self.device.name)
        _check("the solve", spsolve_triangular(L, b).to_numpy(), expected, ones)
        ours, theirs = self._seconds(partial(spsolve_triangular, L, b)), None
        if self._peer:
            (gpu, api), x = self._peer, DeviceArray.empty(self.device, b.shape, b.dtype)
            plain = PlainCsr.upload(Csr.from_scipy(lower), gpu)
            with Descriptors(api, gpu) as made:
                enqueue = cusparse_algebra.lower_solve(api, made, plain, b, x)
                theirs = self._seconds(partial(enqueue, DEFAULT_STREAM))
                _check("cuSPARSE's solve", x.to_numpy(), expected, ones)
        return "Triangular solve", ours, theirs

    def _seconds(self, run: Callable[[], object]) -> float | None:
        def once() -> float:
            self.device.synchronize()
            start, _result = time.perf_counter(), run()
            self.device.synchronize()
            return time.perf_counter() - start

        once()
        return (
            statistics.median(once() for _ in range(_RUNS))
            if isinstance(self.device, Gpu)
            else None
        )


def _probe(matrix: Any) -> Any:
    return np.random.default_rng(0).uniform(0.5, 1, matrix.shape[1]).astype(matrix.dtype)


def _check(name: str, found: NDArray[Any], expected: NDArray[Any], scale: NDArray[Any]) -> None:
    """Half of the digits are enough to tell a wrong result from another rounding."""
    if wrong := np.count_nonzero(
        ~(abs(found - expected) <= np.finfo(found.dtype).eps ** 0.5 * scale)
    ):
        raise WrongResultError(f"{name} is wrong in {wrong:,} of {len(found):,} rows")


if __name__ == "__main__":
    cli.exit_with(main)
