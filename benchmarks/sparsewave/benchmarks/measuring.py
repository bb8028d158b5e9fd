"""One problem's measurements. A contender that fails is recorded, and the others still run."""

import importlib.util
import platform
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, replace
from functools import partial

import numpy as np

from sparsewave.benchmarks import once, ways_in
from sparsewave.benchmarks.case import Bench, Case, PeerResult
from sparsewave.benchmarks.problem import Problem
from sparsewave.benchmarks.results import NO_PLAN, Measurement, Results
from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import SparseWaveError
from sparsewave.bundle.version import VERSION
from sparsewave.runtime.execution.plan import Plan
from sparsewave.tools.running.operations import RunOptions

FORMATS = ("csr",)
"""Those in which a matrix can be handed to both sides."""


def torch_is_usable() -> bool:
    if importlib.util.find_spec("torch") is None:
        return False
    try:
        from sparsewave.benchmarks.peers import pytorch
    except (ImportError, OSError) as error:
        warnings.warn(f"no torch.sparse column: PyTorch does not load ({error})", stacklevel=1)
        return False
    return pytorch.sees_gpu()


def begin(bench: Bench, command: str, planned: int, with_torch: bool) -> Results:
    """Describes the machine."""
    library, device = bench.library, bench.device
    versions = {"SparseWave": VERSION, library.name: library.version}
    versions |= {"driver": _driver_version(bench), "Python": platform.python_version()}
    versions["NumPy"] = np.__version__
    if with_torch:
        from sparsewave.benchmarks.peers import pytorch

        versions["PyTorch"] = pytorch.VERSION
    chip = device.target.chip.name
    return Results(device.product, chip, library.name, versions, bench.bandwidth, command, planned)


def measure(
    bench: Bench,
    problem: Problem,
    mappings: Sequence[str],
    with_torch: bool,
    tune: bool | str = False,
) -> Iterator[Measurement]:
    """One for each mapping."""
    csr, operation = problem.matrix.csr, problem.operation
    row = Measurement(
        operation=operation.name,
        width=problem.width if operation.widths else None,
        dtype=csr.values.dtype.name,
        format=FORMATS[0],
        mapping="auto",
        matrix=problem.matrix.name,
        group=problem.matrix.group,
        rows=csr.shape[0],
        columns=csr.shape[1],
        nnz=csr.nnz,
        csr_bytes=problem.csr_bytes,
        limit_seconds=bench.limit_seconds(problem),
        checked_share=len(problem.checked) / problem.output_shape[0],
    )
    try:
        case = bench.load(problem)
    except SparseWaveError as error:
        yield from (replace(row, mapping=mapping, failure=str(error)) for mapping in mappings)
        return
    if planned := [mapping for mapping in mappings if mapping != NO_PLAN]:
        shared = _with_peer(row, case.time_peer)
        if with_torch:
            shared = _with_torch(shared, case)
        for mapping in planned:
            ours = _with_ours(replace(shared, mapping=mapping), case, bench.device.target)
            yield _with_tuned(ours, case, tune) if tune and mapping == "auto" else ours
    if NO_PLAN in mappings:
        yield _with_both_once(replace(row, mapping=NO_PLAN), case)


def _with_peer(row: Measurement, time_peer: Callable[[], PeerResult]) -> Measurement:
    try:
        peer = time_peer()
    except SparseWaveError as error:
        return replace(row, notes=[str(error)])
    return replace(
        row,
        peer_algorithm=peer.algorithm,
        peer_seconds=peer.timing.median,
        peer_p95_seconds=peer.timing.p95,
        peer_setup_seconds=peer.setup_seconds,
        peer_algorithms=peer.tried,
        notes=[f"the peer's {name} is out: {why}" for name, why in peer.refusals.items()],
    )


def _with_torch(row: Measurement, case: Case) -> Measurement:
    try:
        timing = case.time_torch()
    except SparseWaveError as error:
        return replace(row, notes=[*row.notes, f"torch.sparse is out: {error}"])
    return replace(row, torch_seconds=timing.median if timing else None)


def _with_ours(row: Measurement, case: Case, target: Target) -> Measurement:
    def make() -> Plan:
        if row.mapping in ways_in.MAPPINGS:
            return ways_in.plan(problem, target, row.mapping)
        options = RunOptions(problem.width, row.mapping)
        return problem.operation.plan(problem.matrix.csr, case.matrix.pattern, options)

    problem = case.problem
    try:
        make()  # So that the planner's kernels are loaded.
        start, plan = time.perf_counter(), make()
        row = replace(row, schedule=plan.schedule, planning_seconds=time.perf_counter() - start)
        ours = case.time_plan(plan)
    except SparseWaveError as error:
        return replace(row, failure=str(error))
    return replace(
        row,
        seconds=ours.timing.median,
        p95_seconds=ours.timing.p95,
        upload_seconds=ours.upload_seconds,
        device_bytes=ours.device_bytes,
        max_scaled_error=ours.comparison.max_scaled_error,
        kernels=[{"name": name, **asdict(used)} for name, used in ours.kernels],
    )


def _with_tuned(row: Measurement, case: Case, level: bool | str) -> Measurement:
    """The winner is timed anew, since the least of many timings flatters it."""
    try:
        plan, settings = case.tuned_plan(level)
        seconds = case.time_plan(plan).timing.median
    except SparseWaveError as error:
        return replace(row, failure=row.failure or f"tuning failed: {error}")
    return replace(row, tuned_seconds=seconds, tuned_settings=dict(settings))


def _with_both_once(row: Measurement, case: Case) -> Measurement:
    try:
        ours, comparison = case.ours_once()
        row = _with_peer(row, partial(case.time_peer_once, ours))
        if not ours.runs:
            once.take_turns(ours)
    except SparseWaveError as error:
        return replace(_with_peer(row, case.time_peer_once), failure=str(error))
    return replace(
        row,
        schedule="no plan",
        seconds=ours.timing.median,
        p95_seconds=ours.timing.p95,
        max_scaled_error=comparison.max_scaled_error,
    )


def _driver_version(bench: Bench) -> str:
    device = bench.device
    if device.kind == "hip":
        from hip import hip

        return f"HIP {device.call(hip.hipDriverGetVersion)}"
    from cuda.bindings import driver

    number = device.call(driver.cuDriverGetVersion)
    return f"CUDA {number // 1000}.{number % 1000 // 10}"
