"""A schedule is a format and a traversal, with settings for both. A family chooses one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any, Protocol

from sparsewave.bundle.chips import Target
from sparsewave.bundle.request import Request, Setting
from sparsewave.runtime.execution.plan import Plan
from sparsewave.runtime.formats.structure import Structure
from sparsewave.runtime.formats.workload import Workload

Settings = Mapping[str, Setting]

REGISTER_BYTES = 4


class Schedule(ABC):
    """A format and a traversal with their settings. Nothing is packed until `plan` is called."""

    @property
    @abstractmethod
    def block_size(self) -> int: ...

    @abstractmethod
    def settings(self) -> Settings:
        """Returns the settings that identify this schedule in reports and in tuning records.

        A record picks the first schedule that agrees with it on every setting that both have. So a
        schedule may gain a setting, but must not give an old name a new meaning.
        """

    @abstractmethod
    def registers(self, workload: Workload) -> int:
        """Returns the fewest registers that a lane needs for its totals and its loads in flight."""

    @abstractmethod
    def plan(self, workload: Workload, structure: Structure) -> Plan:
        """Packs the structure, and returns the plan for the workload's first pass."""

    @abstractmethod
    def requests(self, workload: Workload, target: Target) -> Iterator[Request]:
        """Yields every request that `plan` can make, whatever the structure."""


class Family(Protocol):
    """The schedules for one kind of workload. A module is a family if it has these functions."""

    def supports(self, workload: Workload) -> bool: ...

    def choose(self, workload: Workload, structure: Structure) -> tuple[Schedule, list[str]]:
        """Returns the default schedule, and the reasons for it."""

    def alternatives(self, workload: Workload, structure: Structure) -> Iterator[Schedule]:
        """Yields the other schedules that the tuner should measure."""

    def catalog(self, workload: Workload, target: Target, for_tuner: bool) -> Iterator[Schedule]:
        """Yields schedules with every kernel that `choose` can lead to, at any dense widths.

        With `for_tuner`, it also yields those of `alternatives`.
        """


def settings_of(*parts: Any, **others: Setting) -> Settings:
    """Returns the fields of some flat dataclasses, side by side."""
    return others | {name: value for part in parts for name, value in asdict(part).items()}
