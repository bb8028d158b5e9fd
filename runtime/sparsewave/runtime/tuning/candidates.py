"""What the tuner measures: a family's schedules, and the default under other compiler options."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from sparsewave.bundle.chips import Target, tunable_options
from sparsewave.bundle.request import Request
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.formats import planner
from sparsewave.runtime.formats.schedule import Schedule, Settings
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.workload import Workload


@dataclass(frozen=True)
class Candidate:
    """A schedule for one workload and structure."""

    workload: Workload
    structure: Structure
    schedule: Schedule
    reasons: tuple[str, ...] = ()
    options: Settings = field(default_factory=dict)
    """The one pipeline option that differs from the chip's default, if any does."""

    @property
    def settings(self) -> Settings:
        return {**self.schedule.settings(), "flipped": next(iter(self.options), "nothing")}

    @property
    def registers(self) -> int:
        return self.schedule.registers(self.workload)

    def plan(self) -> Plan:
        plan = planner.scheduled(self.workload, self.structure, self.schedule).because(
            *self.reasons
        )
        steps = (step._replace(request=_with(self.options, step.request)) for step in plan.steps)
        return plan._replace(steps=tuple(steps))


def candidates_for(workload: Workload, structure: Structure) -> list[Candidate]:
    """Returns the default first, and none twice."""
    family = planner.family_of(workload)
    schedule, reasons = family.choose(workload, structure)
    default = Candidate(workload, structure, schedule, tuple(reasons))
    alternatives = dict.fromkeys(
        other for other in family.alternatives(workload, structure) if other != schedule
    )
    return [
        default,
        *(Candidate(workload, structure, other) for other in alternatives),
        *(replace(default, options=each) for each in tunable_options(structure.target)[1:]),
    ]


def catalog(workload: Workload, target: Target) -> Iterator[Request]:
    """Yields every request that a candidate can make, at any dense widths."""
    yield from planner.catalog(workload, target, for_tuner=True)
    for options in tunable_options(target)[1:]:
        yield from (_with(options, request) for request in planner.catalog(workload, target))


def _with(options: Settings, request: Request) -> Request:
    return replace(request, options=options) if options and request.computation else request
