"""A problem on a GPU. Its operands are uploaded once, for any number of contenders.

bench = Bench(open_device("auto"))
case = bench.load(Problem.of(matrix, SPMV))
peer = case.time_peer()
speedups = [peer.timing.median / case.time_plan(plan).timing.median for plan in plans]
"""

import math
import time
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property, partial

from sparsewave.benchmarks import bandwidth, once
from sparsewave.benchmarks.checking import HUGE_BYTE, Checker
from sparsewave.benchmarks.peers import vendor
from sparsewave.benchmarks.peers.generic_api import Descriptors, GenericApi
from sparsewave.benchmarks.problem import Problem
from sparsewave.bundle.errors import InputError, SparseWaveError
from sparsewave.bundle.kernel import Resources
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import DEFAULT_STREAM, Device
from sparsewave.runtime.devices.device import Enqueue
from sparsewave.runtime.devices.gpu import Gpu
from sparsewave.runtime.devices.timing import Timing, measure
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.execution.queues import queue_of
from sparsewave.runtime.formats.schedule import Settings
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.runtime.tuning.samples import NAN_BYTE, WrongResultError, poison
from sparsewave.runtime.tuning.tuner import Tuner
from sparsewave.sparse.compilation import default_source
from sparsewave.tools.running.reference import Comparison

_CONTENDING = 1.1
"""The two runners-up of a brief timing are timed in full too, if within this factor."""
_REPLAYS, _REPLAYS_OF_LONG_CALL, _LONG_SECONDS = 15, 5, 1e-3
_BRIEF_SECONDS = 5e-4
"""A call this long can be timed alone: launching it adds next to nothing."""


class PeerError(SparseWaveError):
    """No algorithm of a peer gives the right result."""


@dataclass(frozen=True)
class PlanResult:
    timing: Timing
    comparison: Comparison
    upload_seconds: float
    """To rearrange the values and put the matrix on the device; compiling is left out."""
    device_bytes: int
    kernels: tuple[tuple[str, Resources], ...]


@dataclass(frozen=True)
class PeerResult:
    timing: Timing
    algorithm: str
    setup_seconds: float
    """To put the matrix on the device, and preprocess it for that algorithm."""
    tried: dict[str, float]
    """Each algorithm's seconds a call, timed briefly."""
    refusals: dict[str, str]
    """Why each of the others is out."""


@dataclass(frozen=True)
class _Entrant:
    name: str
    enqueue: Enqueue
    setup_seconds: float
    brief_seconds: float


class Bench:
    """What the cases on one GPU share."""

    def __init__(self, device: Device) -> None:
        if not isinstance(device, Gpu):
            raise InputError(
                f"the benchmark needs a GPU, and {device} says nothing about speed; "
                "sparsewave-run checks results there"
            )
        self.device = device
        self.checker = Checker(device)

    @cached_property
    def library(self) -> GenericApi:
        return vendor.open_library(self.device)

    @cached_property
    def bandwidth(self) -> float:
        return bandwidth.read_bandwidth(self.device)

    def limit_seconds(self, problem: Problem) -> float:
        return problem.traffic_bytes / self.bandwidth

    def load(self, problem: Problem) -> "Case":
        return Case(self, problem)


class Case:
    def __init__(self, bench: Bench, problem: Problem) -> None:
        self.problem = problem
        self._bench = bench
        self._device = device = bench.device
        self._csr = csr = problem.matrix.csr
        self._scalars = problem.operation.scalars(problem.width)
        self._inputs = {name: dense.upload(device) for name, dense in problem.inputs.items()}
        self._output = DeviceArray.empty(device, problem.output_shape, csr.values.dtype)
        self._arrays = {**self._inputs, problem.operation.output: self._output}
        self._operands = problem.operation.operands(
            csr, problem.width, [*self._inputs.values()], self._output
        )

    @cached_property
    def matrix(self) -> Matrix:
        return Matrix.upload(self._csr, self._device, default_source)

    @property
    def limit_seconds(self) -> float:
        return self._bench.limit_seconds(self.problem)

    def time_plan(self, plan: Plan) -> PlanResult:
        """Raises `WrongResultError` rather than time a plan whose result is wrong."""
        for step in plan.steps:
            for kernel in default_source().program(step.request).kernels:
                self._device.load_kernel(kernel)
        start = time.perf_counter()
        loaded = self.matrix.try_out(plan)
        upload_seconds = time.perf_counter() - start

        def enqueue(stream: int) -> None:
            loaded.run(self._operands, queue_of(self._device, stream))

        # The second call is the one judged: it also shows what the first left in the workspace.
        enqueue(self._device.timing_stream)
        self._run_on_poison(enqueue, NAN_BYTE)
        comparison = self._bench.checker.check(self.problem, self._output)
        timing = self._time(enqueue)
        return PlanResult(
            timing, comparison, upload_seconds, loaded.nbytes, tuple(loaded.resources(self._device))
        )

    def time_peer(self) -> PeerResult:
        """The fastest algorithm of the vendor's library that gives the right result."""
        library, start = self._bench.library, time.perf_counter()
        matrix = vendor.PlainCsr.upload(self._csr, self._device)
        upload_seconds = time.perf_counter() - start
        operands = library, self.problem.operation.name, matrix, [*self._arrays.values()]
        algorithms = [
            *vendor.algorithms(*operands, self._scalars.get("scale", 1.0)),
            *vendor.converted_algorithms(*operands),
        ]
        entrants: list[_Entrant] = []
        refusals: dict[str, str] = {}
        with ExitStack() as lifetime:
            for name, set_up in algorithms:
                made, start = Descriptors(library, self._device), time.perf_counter()
                try:
                    enqueue = set_up(lifetime.enter_context(made))
                    seconds = upload_seconds + time.perf_counter() - start
                    entrants.append(_Entrant(name, enqueue, seconds, self._time_briefly(enqueue)))
                except SparseWaveError as error:
                    refusals[name] = str(error)
            while entrants:
                best, timing = self._fastest(entrants)
                try:
                    self._run_on_poison(best.enqueue, HUGE_BYTE)
                    self._bench.checker.check_peer(self.problem, self._output)
                except WrongResultError as error:
                    refusals[best.name] = str(error)
                    entrants.remove(best)
                else:
                    tried = {entrant.name: entrant.brief_seconds for entrant in entrants}
                    return PeerResult(timing, best.name, best.setup_seconds, tried, refusals)
        raise self._no_algorithm(refusals)

    def ours_once(self) -> tuple[once.Side, Comparison]:
        """Setting up and multiplying once, with no plan: checked, and yet to be timed."""
        matrix = vendor.PlainCsr.upload(self._csr, self._device)
        run = partial(once.ours, self.problem.operation.name, matrix, *self._arrays.values())
        poison(self._output, NAN_BYTE)
        run()
        return once.Side(run), self._bench.checker.check(self.problem, self._output)

    def time_peer_once(self, *rivals: once.Side) -> PeerResult:
        """The same by the vendor's library, in turns with `rivals`. Its setup is its allocating."""
        library, matrix = self._bench.library, vendor.PlainCsr.upload(self._csr, self._device)
        runs = dict(
            once.theirs(library, self.problem.operation.name, matrix, *self._arrays.values())
        )
        tried: dict[str, float] = {}
        refusals: dict[str, str] = {}
        for name, run in runs.items():
            try:
                tried[name] = once.briefly(run, to_beat=min(tried.values(), default=math.inf))
            except SparseWaveError as error:
                refusals[name] = str(error)
        for name in sorted(tried, key=tried.__getitem__):
            poison(self._output, HUGE_BYTE)
            runs[name]()
            try:
                self._bench.checker.check_peer(self.problem, self._output)
            except WrongResultError as error:
                refusals[name] = str(error)
            else:  # Timed anew, since the least of several noisy timings is too low.
                once.take_turns(side := once.Side(runs[name]), *rivals)
                return PeerResult(side.timing, name, side.allocation_seconds, tried, refusals)
        raise self._no_algorithm(refusals)

    def tuned_plan(self, level: bool | str) -> tuple[Plan, Settings]:
        """From a search of its own, whatever the records say."""
        operation = self.problem.operation
        workload = operation.workload(self._csr, self.problem.width)
        outcome = Tuner.on(self._device, level).search(
            operation.name, self.matrix, workload, self._operands
        )
        return outcome.plan, outcome.winner.settings

    def time_torch(self) -> Timing | None:
        """None for an operation that torch.sparse lacks."""
        from sparsewave.benchmarks.peers import pytorch

        device, matrix = self._device, vendor.PlainCsr.upload(self._csr, self._device)
        try:
            enqueue = pytorch.prepare(self.problem.operation.name, matrix, [*self._inputs.values()])
            if enqueue is None:
                return None
            result = enqueue(device.timing_stream)
            device.synchronize()
            result = DeviceArray.from_dlpack(result.contiguous(), device, DEFAULT_STREAM)
            self._bench.checker.check_peer(self.problem, result)
            return self._time(enqueue)
        except RuntimeError as error:
            raise PeerError(str(error).partition("\n")[0]) from None
        finally:
            pytorch.release_memory()

    def _no_algorithm(self, refusals: dict[str, str]) -> PeerError:
        reasons = "; ".join(dict.fromkeys(refusals.values()))
        return PeerError(f"no algorithm of {self._bench.library.name} works: {reasons}")

    def _run_on_poison(self, enqueue: Enqueue, byte: int) -> None:
        poison(self._output, byte)
        enqueue(self._device.timing_stream)

    def _fastest(self, entrants: list[_Entrant]) -> tuple[_Entrant, Timing]:
        ranked = sorted(entrants, key=lambda entrant: entrant.brief_seconds)
        bar = _CONTENDING * ranked[0].brief_seconds
        close = (entrant for entrant in ranked[:3] if entrant.brief_seconds <= bar)
        timed = ((entrant, self._time(entrant.enqueue)) for entrant in close)
        return min(timed, key=lambda pair: pair[1].median)

    def _time(self, enqueue: Enqueue) -> Timing:
        is_long = self._device.time(self._device.timing_stream, enqueue) > _LONG_SECONDS
        return measure(self._device, enqueue, _REPLAYS_OF_LONG_CALL if is_long else _REPLAYS)

    def _time_briefly(self, enqueue: Enqueue) -> float:
        stream = self._device.timing_stream
        alone = min(self._device.time(stream, enqueue) for _ in range(2))
        if alone > _BRIEF_SECONDS:
            return alone
        return measure(self._device, enqueue, replays=2).median
