"""A tuned plan: the remembered one, or else the winner of a search. Its reasons are the report."""

import threading
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.devices import Device
from sparsewave.runtime.devices.gpu import Gpu
from sparsewave.runtime.execution.arguments import Operands
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.formats.schedule import Settings
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.workload import Workload
from sparsewave.runtime.kernels.cache import cache_folder
from sparsewave.runtime.kernels.source import KernelSource, MissingKernelError
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.runtime.tuning import records
from sparsewave.runtime.tuning.candidates import Candidate, candidates_for
from sparsewave.runtime.tuning.harness import Harness
from sparsewave.runtime.tuning.search import Outcome, search

EXHAUSTIVE = "exhaustive"
_ONE_SEARCH_AT_A_TIME = threading.RLock()
"""Two would share a device's timing stream, and land in each other's graphs."""


@dataclass(frozen=True)
class Tuner:
    device: Gpu
    exhaustive: bool = False

    @staticmethod
    def on(device: Device, level: object) -> "Tuner":
        """`level` is what a user gave: True, or `EXHAUSTIVE`."""
        if level is not True and not (isinstance(level, str) and level == EXHAUSTIVE):
            raise InputError(f"tune must be False, True or '{EXHAUSTIVE}', not {level!r}")
        if not isinstance(device, Gpu):
            raise InputError(
                f"tuning compares times, and {device} has none: tune on a HIP or CUDA device, "
                "or leave tuning off for the planner's own choice"
            )
        return Tuner(device, level == EXHAUSTIVE)

    def plan(self, name: str, matrix: Matrix, workload: Workload, operands: Operands) -> Plan:
        """Returns the fastest plan for the operation `name`, on operands like these."""
        candidates = _candidates(matrix, workload)
        if not matrix.nnz or any(0 in shape for shape in workload.extents.values()):
            return _explained(candidates[0].plan(), "not tuned: there is nothing to compute")
        folder = cache_folder()
        path = folder and records.path_of(folder, name, workload, matrix.to_csr(), self.device)
        with _ONE_SEARCH_AT_A_TIME:  # From here, so that a thread finds the last one's record.
            if path and (plan := self._recall(path, candidates, matrix.pattern.kernels())):
                return plan
            outcome = self.search(name, matrix, workload, operands)
            kept = self._remember(path, outcome, candidates) if path else []
        return _explained(outcome.plan, *_report(outcome), *kept)

    def search(self, name: str, matrix: Matrix, workload: Workload, operands: Operands) -> Outcome:
        """Measures afresh, and remembers nothing."""
        with _ONE_SEARCH_AT_A_TIME:
            harness = Harness(matrix, workload, operands, self.device)
            return search(_candidates(matrix, workload), harness, self.exhaustive, f"tuning {name}")

    def _recall(
        self, path: Path, candidates: Sequence[Candidate], kernels: KernelSource
    ) -> Plan | None:
        record = records.Record.read(path)
        known = record and record.exhaustive >= self.exhaustive and record.pick(candidates)
        if not record or not known:
            return None
        plan = known.plan()
        try:
            for step in plan.steps:
                kernels.program(step.request)
        except MissingKernelError:
            return None
        times = _times(record.seconds, record.default_seconds)
        return _explained(plan, f"tuned earlier: {times}", f"remembered in {path}")

    def _remember(self, path: Path, outcome: Outcome, candidates: Sequence[Candidate]) -> list[str]:
        """Returns lines for the report."""
        if not outcome.is_complete:
            return ["not remembered, since some candidates lacked a kernel or memory"]
        written = records.Record.read(path)  # Another process may have finished first.
        if written and written.exhaustive > self.exhaustive and written.pick(candidates):
            return ["not remembered, since an exhaustive search's winner is"]
        seconds = outcome.seconds, outcome.default_seconds
        try:
            records.Record(outcome.winner.settings, self.exhaustive, *seconds).write(path)
        except OSError as error:
            warnings.warn(f"the tuned schedule is not remembered: {error}", stacklevel=1)
            return []
        return [f"remembered in {path}"]


def _candidates(matrix: Matrix, workload: Workload) -> list[Candidate]:
    if not isinstance(structure := matrix.pattern.outline, Structure):
        raise InputError("a matrix made with plan=False has no schedules to tune; give it a plan")
    return candidates_for(workload, structure)


def _report(outcome: Outcome) -> Iterator[str]:
    default = outcome.timed[0][0]

    def changes(settings: Settings) -> str:
        changed = (f"{name}={to}" for name, to in settings.items() if default.get(name) != to)
        return " ".join(changed) or "the default"

    counts = f"{len(outcome.timed)} measured and {len(outcome.dropped)} dropped"
    times = _times(outcome.seconds, outcome.default_seconds)
    yield f"tuned, with {counts}: {changes(outcome.winner.settings)} wins, {times}"
    yield from (f"dropped {changes(settings)}: {why}" for settings, why in outcome.dropped)


def _times(seconds: float, default_seconds: float) -> str:
    return f"{seconds * 1e6:.2f} us against the default's {default_seconds * 1e6:.2f} us"


def _explained(plan: Plan, *lines: str) -> Plan:
    return plan._replace(reasons=(*plan.reasons, *lines))
