"""What real GPUs share: copies that wait, graphs, events, and the way their drivers are called."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property
from typing import Any

from numpy.typing import NDArray

from sparsewave.runtime.devices.device import DEFAULT_STREAM, Device, DeviceError, Enqueue
from sparsewave.runtime.devices.pool import Pool

# Both drivers number these alike.
SUCCESS = 0
OUT_OF_MEMORY = 2
NON_BLOCKING_STREAM = 1
MAPPED_TO_DEVICE = 2


class DriverError(DeviceError):
    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


def checked(function: Callable[..., Any], outcome: tuple[Any, ...], where: object) -> Any:
    """The single status check. Both bindings return a status, and then any results."""
    status = outcome[0]
    if status != SUCCESS:
        raise DriverError(f"{where}: {function.__name__} failed with {status.name}", int(status))
    return outcome[1] if len(outcome) > 1 else None


class Gpu(Device):
    index: int
    is_integrated = False
    """Whether it is a part of the processor, and shares its memory."""

    @abstractmethod
    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls the driver for this GPU, leaving the thread's choice of GPU as it was."""

    @abstractmethod
    def capture(self, stream: int, enqueue: Enqueue) -> AbstractContextManager[Enqueue]:
        """Records what `enqueue` puts on the stream as a graph, and gives the graph's replay."""

    @abstractmethod
    def time(self, stream: int, enqueue: Enqueue) -> float:
        """The seconds between two events on the stream, around what `enqueue` puts there."""

    @cached_property
    def pool(self) -> Pool:
        return Pool(self)

    @cached_property
    def timing_stream(self) -> int:
        return self.create_stream()

    def write(self, address: int, host: NDArray[Any], stream: int = DEFAULT_STREAM) -> None:
        self.copy(address, host.ctypes.data, host.nbytes, stream)
        self.synchronize(stream)

    def read(self, host: NDArray[Any], address: int, stream: int = DEFAULT_STREAM) -> None:
        self.copy(host.ctypes.data, address, host.nbytes, stream)
        self.synchronize(stream)

    def _try_allocation(self, allocator: Callable[..., Any], nbytes: int) -> int | None:
        try:
            return int(self.call(allocator, nbytes))
        except DriverError as error:
            if error.status != OUT_OF_MEMORY:
                raise
        if not self.pool.idle_bytes:
            return None
        self.pool.release()
        return self._try_allocation(allocator, nbytes)
