"""Set-up for tensors: on PyTorch's current stream, and with memory from its allocator."""

import contextlib
import functools
import math
import weakref

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray, Layout
from sparsewave.runtime.arrays.interop import torch_stream_reader
from sparsewave.runtime.arrays.torch_formats import gpu_name
from sparsewave.runtime.devices import Device, DeviceError, open_device
from sparsewave.runtime.execution.queues import queue_of
from sparsewave.runtime.execution.setup import Setup
from sparsewave.sparse.compilation import default_source


def setup_on(place: torch.device) -> Setup:
    if place.type == "cpu":
        return Setup(open_device("emulator"), default_source)
    if place.type != "cuda":
        raise InputError(f"tensors must be on a ROCm or CUDA device, or the CPU, not on {place}")
    return TorchSetup(place)


class TorchSetup(Setup):
    """One graph's set-up on a GPU.

    It does not wait as long as the graph has been used on only one stream, because that stream
    orders the kernels, and PyTorch's allocator orders the reuse of their memory.
    """

    def __init__(self, place: torch.device) -> None:
        super().__init__(_device_at(place), default_source)
        self._place, self._current_stream = place, torch_stream_reader(torch)
        self._number = torch.cuda.current_device() if place.index is None else place.index
        self._ready_queues = {queue_of(self.device, self.stream)}
        self._is_shared = False

    @property
    def stream(self) -> int:
        return self._current_stream(self._number)

    def allocate(self, layout: Layout) -> DeviceArray:
        nbytes = math.prod(layout.shape) * layout.dtype.itemsize
        if not nbytes:
            return DeviceArray(layout, 0, None)
        # A bare storage is seen by no dispatch mode, and carries no inference mode.
        storage = torch.UntypedStorage(nbytes, device=self._place)
        return DeviceArray.contiguous(layout, storage.data_ptr(), nbytes, storage)

    def wait(self) -> None:
        # A capture only records the kernels. The wait fails there, so that nothing unbuilt is kept.
        if self._is_shared or torch.cuda.is_current_stream_capturing():
            super().wait()

    def admit_current_stream(self, owner: object) -> None:
        """Makes the arrays safe to use on the current stream, for as long as `owner` lives."""
        if (queue := queue_of(self.device, self.stream)) in self._ready_queues:
            return
        if not self._is_shared:
            self._is_shared = True
            weakref.finalize(owner, _wait_for_all, self.device).atexit = False
        # A capture cannot wait, but PyTorch has waited for the device before it began.
        if not self.device.is_capturing(queue.stream):
            self.device.synchronize()
            self._ready_queues.add(queue)


@functools.cache
def _device_at(place: torch.device) -> Device:
    return open_device(gpu_name(place))


def _wait_for_all(device: Device) -> None:
    """Waits for the kernels, on any stream, that may read what PyTorch is about to reuse."""
    with contextlib.suppress(DeviceError):  # After a kernel's fault, that is what to report.
        device.synchronize()
