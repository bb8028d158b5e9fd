"""Set-up for tensors: on PyTorch's current stream, and with memory from its allocator."""

import math

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray, Layout
from sparsewave.runtime.arrays.interop import torch_stream_reader
from sparsewave.runtime.arrays.torch_formats import gpu_name
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution.setup import Setup
from sparsewave.sparse.compilation import default_source


def setup_on(place: torch.device) -> Setup:
    if place.type == "cpu":
        return Setup(open_device("emulator"), default_source)
    if place.type != "cuda":
        raise InputError(f"tensors must be on a ROCm or CUDA device, or the CPU, not on {place}")
    return _TorchSetup(place)


class _TorchSetup(Setup):
    def __init__(self, place: torch.device) -> None:
        super().__init__(open_device(gpu_name(place)), default_source)
        self._place, self._current_stream = place, torch_stream_reader(torch)
        self._number = torch.cuda.current_device() if place.index is None else place.index

    @property
    def stream(self) -> int:
        return self._current_stream(self._number)

    def allocate(self, layout: Layout) -> DeviceArray:
        nbytes = math.prod(layout.shape) * layout.dtype.itemsize
        if not nbytes:
            return DeviceArray(layout, 0, None)
        # A bare storage is seen by no dispatch mode, and carries no inference mode.
        storage = torch.UntypedStorage(nbytes, device=self._place)
        return DeviceArray(layout, storage.data_ptr(), storage)
