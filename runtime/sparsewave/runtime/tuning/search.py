"""The search for the fastest candidate whose result is right."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from sparsewave.bundle.errors import SparseWaveError
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.formats.schedule import Settings
from sparsewave.runtime.kernels.source import MissingKernelError
from sparsewave.runtime.tuning import pruning
from sparsewave.runtime.tuning.candidates import Candidate
from sparsewave.runtime.tuning.harness import Harness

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
    """False if schedules were dropped for want of a kernel or of memory, which may not last."""


def search(
    candidates: Sequence[Candidate], harness: Harness, exhaustive: bool, title: str
) -> Outcome:
    """The first candidate is the default. It is never pruned, and the others must agree with it."""
    from tqdm import tqdm  # Only tuning pays for the import.

    default, *others = candidates
    with tqdm(total=len(candidates), desc=title, unit="schedule", leave=False, disable=None) as bar:
        outcome = _baseline(default, harness)
        fitting = []
        for candidate in others:
            if not exhaustive and (why := pruning.will_not_fit(candidate, harness.device.target)):
                outcome.dropped.append((candidate.settings, why))
            else:
                fitting.append(candidate)
        bar.update(len(candidates) - len(fitting))
        for candidate, planning in _planned(fitting):
            if why := _contend(candidate, planning, harness, exhaustive, outcome):
                outcome.dropped.append((candidate.settings, why))
            bar.update()
    return outcome


def _baseline(default: Candidate, harness: Harness) -> Outcome:
    plan = default.plan()
    seconds = harness.time(harness.load(plan, is_default=True))
    return Outcome(default, plan, seconds, seconds, [(default.settings, seconds)])


def _planned(candidates: Sequence[Candidate]) -> Iterator[tuple[Candidate, Future[Plan]]]:
    """Plans are made side by side, but never during a timing, which busy threads would disturb."""
    for first in range(0, len(candidates), _PLANS_AT_ONCE):
        batch = candidates[first : first + _PLANS_AT_ONCE]
        with ThreadPoolExecutor(len(batch)) as threads:
            plans = [threads.submit(candidate.plan) for candidate in batch]
        yield from zip(batch, plans, strict=True)


def _contend(
    candidate: Candidate,
    planning: Future[Plan],
    harness: Harness,
    exhaustive: bool,
    outcome: Outcome,
) -> str | None:
    """Enters the candidate in `outcome`, or says why not. Only one that would lead is checked."""
    try:
        plan = planning.result()
        if not exhaustive and (why := pruning.spills(plan, harness.device, harness.kernels())):
            return why
        enqueue = harness.load(plan)
        seconds = harness.time(enqueue)
        if seconds < min(outcome.seconds, outcome.default_seconds / _NOISE):
            harness.check(enqueue)
            outcome.winner, outcome.plan, outcome.seconds = candidate, plan, seconds
    except MissingKernelError:
        # An upgraded pack has every schedule but no flipped option, and must not search for ever.
        outcome.is_complete &= bool(candidate.options)
        return "its kernel is in no pack; sparsewave-pack --candidates adds it"
    except SparseWaveError as error:
        harness.device.synchronize()  # This raises again if a fault has ruined the device.
        outcome.is_complete &= not isinstance(error, MemoryError)
        return str(error)
    outcome.timed.append((candidate.settings, seconds))
    return None
