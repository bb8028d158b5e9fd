"""What a planner offers the tuner: the schedules worth measuring, with its own choice first."""

from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from typing import Any

from sparsewave.bundle.request import Setting
from sparsewave.runtime.planning.plan import Plan

Settings = Mapping[str, Setting]


@dataclass(frozen=True)
class Candidate:
    """A schedule for one matrix. It costs nothing until it is asked for its plan."""

    settings: Settings
    """They tell it from the others, in reports and in tuning records.

    A record picks the first candidate that agrees with it on every setting that both have. So a
    schedule may gain a setting, but must not give an old name a new meaning.
    """
    registers: int
    """The fewest 32-bit registers that a lane needs: its accumulators and its loads in flight."""
    block_size: int
    plan: Callable[[], Plan]


def settings_of(*parts: Any, **others: Setting) -> Settings:
    """The fields of some flat dataclasses, side by side."""
    return others | {name: value for part in parts for name, value in asdict(part).items()}
