"""The search for the fastest candidate whose result is right."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from sparsewave.bundle.errors import SparseWaveError
from sparsewave.runtime.kernels.source import MissingKernelError
from sparsewave.runtime.planning.candidates import Candidate, Settings
from sparsewave.runtime.planning.plan import Plan
from sparsewave.runtime.tuning import pruning
from sparsewave.runtime.tuning.rig import Rig

_NOISE = 1.02
"""The default is given up only for a candidate that is this much faster."""
_PLANS_AT_ONCE = min(os.cpu_count() or 1, 8)


@dataclass
class Outcome:
    winner: Candidate
    plan: Plan
    seconds: float
    default_seconds: float
    timed: list[tuple[Settings, float]] = field(default_factory=list)
    dropped: list[tuple[Settings, str]] = field(default_factory=list)
    is_complete: bool = True
    """False if some were dropped for want of a kernel or of memory, which may not last."""


def search(candidates: Sequence[Candidate], rig: Rig, exhaustive: bool, title: str) -> Outcome:
    """The first candidate is the default. It is never pruned, and its failure is an error."""
    from tqdm import tqdm  # Only tuning pays for the import.

    default, *others = candidates
    with tqdm(total=len(candidates), desc=title, unit="schedule", leave=False, disable=None) as bar:
        outcome = _baseline(default, rig)
        fitting = []
        for candidate in others:
            if not exhaustive and (why := pruning.will_not_fit(candidate, rig.device.target)):
                outcome.dropped.append((candidate.settings, why))
            else:
                fitting.append(candidate)
        bar.update(len(candidates) - len(fitting))
        for candidate, planning in _planned(fitting):
            if why := _contend(candidate, planning, rig, exhaustive, outcome):
                outcome.dropped.append((candidate.settings, why))
            bar.update()
    return outcome


def _baseline(default: Candidate, rig: Rig) -> Outcome:
    plan = default.plan()
    enqueue = rig.load(plan)
    seconds = rig.time(enqueue)
    rig.check(enqueue)
    return Outcome(default, plan, seconds, seconds, [(default.settings, seconds)])


def _planned(candidates: Sequence[Candidate]) -> Iterator[tuple[Candidate, Future[Plan]]]:
    """Plans are made side by side, but never during a timing, which busy threads would disturb."""
    for first in range(0, len(candidates), _PLANS_AT_ONCE):
        batch = candidates[first : first + _PLANS_AT_ONCE]
        with ThreadPoolExecutor(len(batch)) as threads:
            plans = [threads.submit(candidate.plan) for candidate in batch]
        yield from zip(batch, plans, strict=True)


def _contend(
    candidate: Candidate, planning: Future[Plan], rig: Rig, exhaustive: bool, outcome: Outcome
) -> str | None:
    """Enters the candidate in `outcome`, or says why not. Only one that would lead is checked."""
    try:
        plan = planning.result()
        if not exhaustive and (why := pruning.spills(plan, rig.device, rig.kernels)):
            return why
        enqueue = rig.load(plan)
        seconds = rig.time(enqueue)
        if seconds < min(outcome.seconds, outcome.default_seconds / _NOISE):
            rig.check(enqueue)
            outcome.winner, outcome.plan, outcome.seconds = candidate, plan, seconds
    except MissingKernelError:
        outcome.is_complete = False
        return "its kernel is in no pack; sparsewave-pack --candidates adds it"
    except SparseWaveError as error:
        rig.device.synchronize()  # Raises again if a fault has ruined the device for the others.
        outcome.is_complete &= not isinstance(error, MemoryError)
        return str(error)
    outcome.timed.append((candidate.settings, seconds))
    return None
