"""Device time of a call: replays of a graph of back-to-back calls, so that the host is left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import overload

import numpy as np

from sparsewave.runtime.devices.device import Device, Enqueue
from sparsewave.runtime.devices.gpu import Gpu

_SECONDS_A_REPLAY = 2e-3
_CALLS_A_REPLAY = (3, 200)


@dataclass(frozen=True)
class Timing:
    """Seconds a call."""

    median: float
    p95: float

    @staticmethod
    def of(samples: Sequence[float]) -> "Timing":
        return Timing(float(np.median(samples)), float(np.percentile(samples, 95)))


@overload
def measure(device: Gpu, enqueue: Enqueue, replays: int = ...) -> Timing: ...
@overload
def measure(device: Device, enqueue: Enqueue, replays: int = ...) -> Timing | None: ...
def measure(device: Device, enqueue: Enqueue, replays: int = 15) -> Timing | None:
    """Times what `enqueue(stream)` does. None on the emulator, which says nothing about time."""
    if not isinstance(device, Gpu):
        return None
    stream = device.timing_stream
    device.synchronize()
    enqueue(stream)  # Whatever a first call sets up must not happen during capture.
    estimate = max(device.time(stream, enqueue), 1e-6)
    calls = int(np.clip(_SECONDS_A_REPLAY / estimate, *_CALLS_A_REPLAY))

    def back_to_back(stream: int) -> None:
        for _ in range(calls):
            enqueue(stream)

    def seconds_a_call(replay: Enqueue) -> float:
        replay(stream)  # Keeps the GPU busy while the host enqueues the timed replay.
        return device.time(stream, replay) / calls

    with device.capture(stream, back_to_back) as replay:
        return Timing.of([seconds_a_call(replay) for _ in range(replays)])
