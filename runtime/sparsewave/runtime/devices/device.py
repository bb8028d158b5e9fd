"""The device interface. Addresses and streams are plain integers, as the drivers know them."""

import ctypes
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NoReturn

from numpy.typing import NDArray

from sparsewave.bundle.chips import MAX_BLOCK_SIZE, Target
from sparsewave.bundle.code_object import read_code_object
from sparsewave.bundle.errors import InputError, SparseWaveError
from sparsewave.bundle.kernel import Kernel, Resources
from sparsewave.runtime.memo import Memo

DEFAULT_STREAM = 0

Extent = tuple[int, int, int]
Enqueue = Callable[[int], object]
"""Puts work on the stream that it is given."""


class DeviceError(SparseWaveError):
    """A device cannot be opened, or its driver reports a failure."""


class OutOfMemoryError(DeviceError, MemoryError):
    """An allocation failed. The device stays usable."""


class ArgumentBuffer:
    """A kernel's packed arguments. Each launch copies them, so they may be patched in between."""

    def __init__(self, size: int, offsets: Sequence[int]) -> None:
        self.data = ctypes.create_string_buffer(size)
        self.offsets = tuple(offsets)
        start = ctypes.addressof(self.data)
        self.pointers = (ctypes.c_void_p * len(offsets))(*(start + offset for offset in offsets))
        """To each argument in `data`."""


@dataclass(frozen=True)
class Function:
    """A loaded kernel."""

    symbol: str
    handle: Any
    resources: Resources


@dataclass(frozen=True)
class Launch:
    function: Function
    grid: Extent
    """In blocks."""
    block: Extent
    arguments: ArgumentBuffer
    dynamic_lds: int = 0


class Allocator(ABC):
    @abstractmethod
    def allocate(self, nbytes: int) -> int:
        """The address of `nbytes` > 0 of uninitialised memory."""

    @abstractmethod
    def free(self, address: int) -> None:
        """Work that still uses the memory ends before anything else can."""


class Device(Allocator):
    """Any thread may use a device. Errors of a kernel may surface at the next wait."""

    def __init__(self, kind: str, place: int | str, target: Target, product: str) -> None:
        self.kind = kind
        self.name = f"{kind}:{place}"
        self.target = target
        self.product = product
        self._functions: Memo[tuple[bytes, str], Function] = Memo()

    def __str__(self) -> str:
        return self.name

    def __reduce__(self) -> NoReturn:
        raise InputError(
            f"what is on {self} cannot be pickled or deep-copied; "
            "to_scipy() and to_numpy() give copies on the host that can"
        )

    @cached_property
    def pool(self) -> Allocator:
        """Where the arrays of set-up come from."""
        return self

    def allocate(self, nbytes: int) -> int:
        address = self._allocate(nbytes) if nbytes < 2**63 else None
        if address is None:
            raise OutOfMemoryError(
                f"{self} is out of memory: {nbytes:,} bytes were asked for, "
                f"and {self.free_memory():,} are free"
            )
        return address

    def load(self, code: bytes, symbol: str) -> Function:
        """The kernel `symbol` of a code object or of PTX. It stays loaded."""
        return self._functions.get_or_create((code, symbol), lambda: self._load(code, symbol))

    def load_kernel(self, kernel: Kernel) -> Function:
        return self.load(kernel.code, kernel.symbol)

    def prepare(self, launch: Launch) -> Enqueue:
        """Checks `launch` against the device's limits once, and keeps it for any number of runs."""
        name, grid, block = launch.function.symbol, launch.grid, launch.block
        if min(block) < 1 or math.prod(block) > MAX_BLOCK_SIZE:
            raise InputError(f"{name}: a block has 1 to {MAX_BLOCK_SIZE} threads, not {block}")
        for axis, blocks, limit in zip("xyz", grid, self._largest_grid(block), strict=True):
            if not 1 <= blocks <= limit:
                raise InputError(
                    f"{name} needs {blocks:,} blocks along {axis}, but {self} takes 1 to {limit:,}"
                )
        lds, lds_limit = launch.function.resources.lds_bytes, self.target.chip.lds_bytes
        if lds + launch.dynamic_lds > lds_limit:
            raise InputError(
                f"{name} needs {lds + launch.dynamic_lds:,} bytes of LDS, "
                f"but {self} has {lds_limit:,}"
            )
        return self._prepare(launch)

    def _largest_grid(self, block: Extent) -> Extent:
        """AMD hardware counts each axis in work-items, in 32 bits."""
        x, y, z = ((2**32 - 1) // threads for threads in block)
        return x, y, z

    def _amd_resources(self, code: bytes, symbol: str) -> Resources:
        """From the metadata of a code object, which must be for this chip."""
        code_object = read_code_object(code)
        if code_object.chip != self.target.chip.name:
            raise InputError(
                f"the code object is for {code_object.chip}, but {self} is a "
                f"{self.target.chip.name}; compile it for that chip"
            )
        return code_object.kernel(symbol).resources

    @abstractmethod
    def _allocate(self, nbytes: int) -> int | None:
        """None when memory has run out."""

    @abstractmethod
    def _load(self, code: bytes, symbol: str) -> Function: ...

    @abstractmethod
    def _prepare(self, launch: Launch) -> Enqueue: ...

    @abstractmethod
    def free_memory(self) -> int: ...

    @abstractmethod
    def write(self, address: int, host: NDArray[Any], stream: int = DEFAULT_STREAM) -> None:
        """Copies a contiguous array to the device, after the stream's work, and waits."""

    @abstractmethod
    def read(self, host: NDArray[Any], address: int, stream: int = DEFAULT_STREAM) -> None:
        """Fills a contiguous array from the device, after the stream's work, and waits."""

    @abstractmethod
    def copy(self, destination: int, source: int, nbytes: int, stream: int) -> None: ...

    @abstractmethod
    def fill(self, address: int, byte: int, nbytes: int, stream: int) -> None: ...

    @abstractmethod
    def register(self, host: NDArray[Any]) -> int:
        """Lets kernels reach a contiguous array, even a read-only one, at the returned address."""

    @abstractmethod
    def unregister(self, host: NDArray[Any]) -> None: ...

    @abstractmethod
    def create_stream(self) -> int:
        """A stream that does not wait for the default one."""

    @abstractmethod
    def destroy_stream(self, stream: int) -> None: ...

    @abstractmethod
    def synchronize(self, stream: int | None = None) -> None:
        """Waits for one stream, or for all."""

    def is_capturing(self, stream: int) -> bool:
        """Whether the stream records into a graph, during which nothing may allocate or wait."""
        return False
