"""What a job is, and how its two sides are checked and timed."""

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from numpy.typing import DTypeLike

from sparsewave.benchmarks import suite
from sparsewave.runtime.devices import Device
from sparsewave.runtime.devices.gpu import Gpu

_TURNS = 7


@dataclass(frozen=True)
class Scene:
    """Where jobs run, and on what."""

    device: Device
    sources: Sequence[suite.MatrixSource]
    shrink: int = 1
    patterns: str | Path | None = None

    @property
    def torch_device(self) -> str:
        return f"cuda:{self.device.index}" if isinstance(self.device, Gpu) else "cpu"

    def matrices(self, dtype: DTypeLike = "float32") -> Iterator[suite.SuiteMatrix]:
        """Yields the chosen matrices one at a time, since all of them take much memory."""
        for source in self.sources:
            yield from suite.load([source], dtype, self.shrink, self.patterns)


class Contender(NamedTuple):
    run: Callable[[], Any]
    check: Callable[[Any], object]
    """Takes what `run` returns, and raises `WrongResultError` if that is wrong."""


class Job(NamedTuple):
    name: str
    """Jobs of one name share a geometric mean."""
    subject: str
    ours: Contender
    peer_name: str = ""
    peer: Contender | None = None

    def seconds(self, device: Device) -> list[float]:
        """Returns our time and then the peer's, or none on a device that has no clock."""
        sides = [side for side in (self.ours, self.peer) if side]
        for side in sides:  # This run also compiles the kernels.
            side.check(side.run())
        if not isinstance(device, Gpu):
            return []
        # The sides take turns, so that both meet the same host.
        turns = [[seconds_of(side, device) for side in sides] for _ in range(_TURNS)]
        return [statistics.median(times) for times in zip(*turns, strict=True)]


def seconds_of(side: Contender, device: Device) -> float:
    device.synchronize()
    start, _result = time.perf_counter(), side.run()  # Freeing the result is not timed.
    device.synchronize()
    return time.perf_counter() - start
