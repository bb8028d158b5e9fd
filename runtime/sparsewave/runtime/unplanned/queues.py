"""What outlives the matrices, so that a new one seldom allocates or loads anything."""

import threading
from collections.abc import Hashable
from functools import partial

from sparsewave.runtime.devices import Device
from sparsewave.runtime.loaded_plan import queue_key
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.unplanned.checker import Checker
from sparsewave.runtime.unplanned.products import Kernels, Workspace


class Queue:
    """One stream's. The lock keeps two threads' calls apart."""

    def __init__(self, device: Device, stream: int) -> None:
        self.lock = threading.Lock()
        self.key = queue_key(stream)
        self.checker, self.workspace = Checker(device, stream), Workspace(device, stream)
        self.kernels: dict[Hashable, Kernels] = {}


_queues: Memo[Hashable, Queue] = Memo()


def queue_of(device: Device, stream: int) -> Queue:
    key = device, queue_key(stream)
    return _queues.get(key) or _queues.once(key, partial(Queue, device, stream))
