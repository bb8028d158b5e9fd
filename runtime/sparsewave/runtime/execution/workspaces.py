"""The memory in which a plan's kernels pass on partial results. No two queues share any."""

import contextlib
import functools
import math
from collections.abc import Callable, Mapping

from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formats.tiling import WIDEST_ACCESS
from sparsewave.runtime.arrays import DeviceArray, Layout, row_major_strides
from sparsewave.runtime.devices import DeviceError
from sparsewave.runtime.execution.plan import Scratch
from sparsewave.runtime.execution.queues import Queue
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.memo import Memo

Workspace = Mapping[str, DeviceArray]
Workspaces = Callable[[Queue], Workspace]

_LEAST_BYTES = 2**16
_VIEWS_KEPT = 256


class OwnWorkspaces:
    """One plan's. It keeps a spare, since a stream may first appear while it captures a graph."""

    def __init__(self, setup: Setup, needs: Mapping[str, Scratch]) -> None:
        self._setup, self._needs = setup, needs
        self._taken: Memo[Queue, Workspace] = Memo()
        self._spares = self._allocate(2)

    def __call__(self, queue: Queue) -> Workspace:
        if queue in self._taken:
            return self._taken[queue]
        return self._taken.get_or_create(queue, functools.partial(self._take, queue))

    def _take(self, queue: Queue) -> Workspace:
        if not self._spares:
            self._spares = self._allocate(1)
        if len(self._spares) == 1 and not queue.device.is_capturing(queue.stream):
            self._spares += self._allocate(1)
        return self._spares.pop()

    def _allocate(self, count: int) -> list[Workspace]:
        copies = {name: self._zeros(scratch, count) for name, scratch in self._needs.items()}
        if any(math.prod(each.shape) for each in self._needs.values()):
            self._setup.wait()
        return [{name: each[at] for name, each in copies.items()} for at in range(count)]

    def _zeros(self, scratch: Scratch, count: int) -> list[DeviceArray]:
        """Returns `count` arrays in one allocation, each aligned for the widest access."""
        size, dtype = math.prod(scratch.shape), dtype_of(scratch.element)
        starts = [at * (size + -size % WIDEST_ACCESS) for at in range(count)]
        whole = self._setup.zeros(starts[-1] + size, scratch.element)
        layout = Layout(self._setup.device, dtype, scratch.shape, row_major_strides(scratch.shape))
        addresses = (whole.address + start * dtype.itemsize for start in starts)
        return [
            DeviceArray.contiguous(layout, at, size * dtype.itemsize, whole) for at in addresses
        ]


def shared_workspace(needs: Mapping[str, Scratch], queue: Queue) -> Workspace:
    """Returns views of the queue's own buffers, for a plan that is too brief to allocate any."""
    return {name: _view(queue, name, scratch) for name, scratch in needs.items()}


def clear(workspace: Workspace, stream: int) -> None:
    """Zeroes a workspace while an exception is on its way, which this must not replace.

    Ctrl-C can stop the emulator halfway through a kernel, which leaves arrival counters set.
    """
    with contextlib.suppress(DeviceError):
        for array in workspace.values():
            if array.nbytes:
                array.layout.device.fill(array.address, 0, array.nbytes, stream)


_buffers: dict[tuple[Queue, str], list[DeviceArray]] = {}
"""From small to large. Those that are outgrown stay, since graphs may still use them."""


@functools.lru_cache(_VIEWS_KEPT)
def _view(queue: Queue, name: str, scratch: Scratch) -> DeviceArray:
    device, dtype = queue.device, dtype_of(scratch.element)
    buffers = _buffers.setdefault((queue, name), [])
    nbytes = math.prod(scratch.shape) * dtype.itemsize
    if not buffers or buffers[-1].nbytes < nbytes:
        if device.is_capturing(queue.stream):
            raise InputError(
                "with no plan, the stream's workspace must grow, which it cannot while a graph "
                "is captured; make the same call on that stream once before"
            )
        grown = DeviceArray.empty(
            device, (1 << (max(nbytes, _LEAST_BYTES) - 1).bit_length(),), "u1"
        )
        device.fill(grown.address, 0, grown.nbytes, queue.stream)
        buffers.append(grown)
    layout = Layout(device, dtype, scratch.shape, row_major_strides(scratch.shape))
    return DeviceArray(layout, buffers[-1].address, None)
