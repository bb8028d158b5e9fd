"""Setting a matrix up and multiplying it once, by the host's clock, with all arrays on the GPU.

SparseWave is charged for all of its Python. The peer is charged only for the time inside its own
calls, the allocation of its buffer and the last wait, as if it were called from C. Neither is
charged for cleaning up.
"""

import ctypes
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from sparsewave import sparse
from sparsewave.benchmarks.peers import vendor
from sparsewave.benchmarks.peers.generic_api import Descriptors, GenericApi
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices.device import Enqueue
from sparsewave.runtime.devices.gpu import Gpu
from sparsewave.runtime.devices.timing import Timing

OPERATIONS = {"spmv": sparse.spmv, "spmm": sparse.spmm}
_TURNS, _RUNS_A_TURN, _LONG_SECONDS = 15, 20, 1e-3
_BRIEF_RUNS, _HOPELESS = 15, 3


@dataclass(frozen=True)
class Run:
    seconds: float
    allocation_seconds: float = 0.0
    """The part that a memory pool would save."""


@dataclass
class Side:
    run: Callable[[], Run]
    runs: list[Run] = field(default_factory=list)

    @property
    def timing(self) -> Timing:
        return Timing.of([each.seconds for each in self.runs])

    @property
    def allocation_seconds(self) -> float:
        return float(np.median([each.allocation_seconds for each in self.runs]))


def ours(name: str, matrix: vendor.PlainCsr, dense: DeviceArray, out: DeviceArray) -> Run:
    arrays, device = (matrix.offsets, matrix.columns, matrix.values), matrix.device
    stream, start = device.timing_stream, time.perf_counter()
    A = sparse.upload_csr(*arrays, matrix.host.shape, plan=False, stream=stream)
    OPERATIONS[name](A, dense, out=out, stream=stream)
    device.synchronize(stream)
    return Run(time.perf_counter() - start)


def theirs(
    api: GenericApi, name: str, matrix: vendor.PlainCsr, dense: DeviceArray, out: DeviceArray
) -> Iterator[tuple[str, Callable[[], Run]]]:
    """Each algorithm, with preprocessing, and without if it can do so."""
    algorithms = vendor.algorithms(api, name, matrix, (dense, out), scale=1.0)
    for (algorithm, set_up), preprocess in itertools.product(algorithms, (False, True)):
        label = f"{algorithm}, preprocessed" if preprocess else algorithm
        if preprocess or not api.needs_preprocessing(algorithm):
            yield label, partial(_run_peer, api, matrix.device, set_up, preprocess)


def briefly(run: Callable[[], Run], to_beat: float) -> float:
    """Seconds, well enough to rank by. The first run may have to load kernels."""
    run()
    if (seconds := run().seconds) > _HOPELESS * to_beat or seconds > _LONG_SECONDS:
        return min(seconds, run().seconds)
    return float(np.median([run().seconds for _ in range(_BRIEF_RUNS)]))


def take_turns(*sides: Side) -> None:
    """So that all meet the same host, whose speed drifts."""
    is_long = max(side.run().seconds for side in sides) > _LONG_SECONDS
    for _, side in itertools.product(range(_TURNS), sides):
        side.run()  # Another has had the caches.
        side.runs += [side.run() for _ in range(1 if is_long else _RUNS_A_TURN)]


def _run_peer(
    api: GenericApi, device: Gpu, set_up: Callable[[Descriptors], Enqueue], preprocess: bool
) -> Run:
    stream = device.timing_stream
    api.call("SetStream", api.handle, ctypes.c_void_p(stream))
    with _ForOneCall(api, device, preprocess) as made:
        start = api.stopwatch.seconds
        set_up(made)(stream)
        with api.stopwatch:
            device.synchronize(stream)
        return Run(api.stopwatch.seconds - start, made.allocation_seconds)


class _ForOneCall(Descriptors):
    def __init__(self, api: GenericApi, device: Gpu, preprocess: bool) -> None:
        super().__init__(api, device)
        self._preprocesses = preprocess
        self.allocation_seconds = 0.0

    def _buffer(self, size: int) -> ctypes.c_void_p:
        if size == 0:
            return ctypes.c_void_p(None)
        stopwatch, start = self._api.stopwatch, self._api.stopwatch.seconds
        with stopwatch:
            address = self._device.allocate(size)
        self.allocation_seconds = stopwatch.seconds - start
        self.callback(self._device.free, address)
        return ctypes.c_void_p(address)

    def _preprocess(self, routine: str, *arguments: Any) -> None:
        if self._preprocesses:
            self._api.call(f"{routine}_preprocess", *arguments)
