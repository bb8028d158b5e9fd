"""What the calls on one stream share. It outlives matrices, so a new one seldom loads anything."""

import threading
from collections.abc import Hashable
from functools import partial

from sparsewave.bundle.request import Request
from sparsewave.runtime.devices import Device
from sparsewave.runtime.execution.launcher import Launcher
from sparsewave.runtime.kernels.source import LazySource
from sparsewave.runtime.memo import Memo, fork_safe

PER_THREAD_STREAM = 2
"""In CUDA and HIP alike, this handle means another stream in each thread."""


class Queue:
    """Work that a device runs in order. The lock keeps two threads' launches from interleaving."""

    def __init__(self, device: Device, stream: int) -> None:
        self.device, self.stream, self.lock = device, stream, fork_safe(threading.RLock())
        self._launchers: dict[str, Launcher] = {}

    def launcher(self, request: Request, kernels: LazySource) -> Launcher:
        """Returns a launcher to use under the lock. Ask outside of it, since this may compile."""
        return self._launchers.get(request.key) or self._launchers.setdefault(
            request.key, Launcher(self.device, request, kernels().program(request))
        )


_queues: Memo[Hashable, Queue] = Memo()


def queue_of(device: Device, stream: int) -> Queue:
    key = device, (threading.get_ident(),) if stream == PER_THREAD_STREAM else stream
    return _queues.get(key) or _queues.get_or_create(key, partial(Queue, device, stream))
