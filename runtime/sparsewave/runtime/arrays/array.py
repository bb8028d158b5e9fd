"""Arrays in a device's memory."""

import functools
import math
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import as_strided
from numpy.typing import ArrayLike, DTypeLike, NDArray

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import dlpack
from sparsewave.runtime.devices import DEFAULT_STREAM, Device, DeviceError
from sparsewave.runtime.devices.device import Allocator


@functools.lru_cache
def row_major_strides(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@functools.lru_cache
def _is_row_major(shape: tuple[int, ...], strides: tuple[int, ...]) -> bool:
    return 0 in shape or all(
        extent == 1 or stride == dense
        for extent, stride, dense in zip(shape, strides, row_major_strides(shape), strict=True)
    )


class Layout(NamedTuple):
    """All that a kernel's fitness for an array depends on, so one comparison settles it."""

    device: Device
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]


@functools.lru_cache
def _transposed(layout: Layout) -> tuple[Layout, bool]:
    """Returns the layout with its axes reversed, and whether that is contiguous."""
    shape, strides = layout.shape[::-1], layout.strides[::-1]
    return layout._replace(shape=shape, strides=strides), _is_row_major(shape, strides)


class _Allocation:
    """Device memory, which is freed when the last array or export lets go of it."""

    is_lent, address = False, 0

    def __init__(self, allocator: Allocator, nbytes: int) -> None:
        self._allocator, self.address = allocator, allocator.allocate(nbytes)

    def __del__(self, is_exiting: Callable[[], bool] = sys.is_finalizing) -> None:
        if self.address and not is_exiting():
            try:  # noqa: SIM105 (`suppress` would add a fifth to the time of a small allocation.)
                self._allocator.free(self.address)
            except DeviceError:
                pass  # After a kernel's fault every call fails, and the fault is what to report.


class DeviceArray:
    """A strided array on a device. `close()`, a `with` block or collection lets go of its memory.

    Strides count elements. Other libraries take the array without a copy, through DLPack.
    """

    __slots__ = ("address", "bounds", "is_contiguous", "layout", "owner", "stream")
    __array_ufunc__ = None  # NumPy must not copy it to the host unasked.

    def __init__(self, layout: Layout, address: int, owner: object) -> None:
        """`owner` keeps the memory at `address` alive."""
        _, dtype, shape, strides = layout
        if address % dtype.itemsize:
            raise InputError(f"address {address:#x} is not aligned for elements of {dtype}")
        self.layout = layout
        self.address = address
        self.owner = owner
        self.stream = DEFAULT_STREAM
        """The one on which it was last used."""
        self.is_contiguous = _is_row_major(shape, strides)
        self.bounds: tuple[int, int] | None
        """The first byte that it reaches, and the one after the last. None once closed."""
        if self.is_contiguous:
            self.bounds = address, address + math.prod(shape) * dtype.itemsize
        else:
            reaches = [
                (n - 1) * step * dtype.itemsize for n, step in zip(shape, strides, strict=True)
            ]
            self.bounds = (
                address + sum(reach for reach in reaches if reach < 0),
                address + sum(reach for reach in reaches if reach > 0) + dtype.itemsize,
            )

    @staticmethod
    def empty(device: Device, shape: Sequence[int], dtype: DTypeLike) -> "DeviceArray":
        shape = tuple(shape)
        return DeviceArray.allocate(
            Layout(device, np.dtype(dtype), shape, row_major_strides(shape))
        )

    @staticmethod
    def allocate(layout: Layout, allocator: Allocator | None = None) -> "DeviceArray":
        """Returns uninitialised memory in a contiguous layout."""
        nbytes = math.prod(layout.shape) * layout.dtype.itemsize
        owner = _Allocation(allocator or layout.device, nbytes) if nbytes else None
        return DeviceArray.contiguous(layout, owner.address if owner else 0, nbytes, owner)

    @staticmethod
    def contiguous(layout: Layout, address: int, nbytes: int, owner: object) -> "DeviceArray":
        """Returns a row-major array over aligned memory, which `owner` keeps alive.

        It skips the constructor's checks, since set-up makes dozens of arrays in a millisecond.
        """
        array = object.__new__(DeviceArray)
        array.layout, array.address, array.bounds = layout, address, (address, address + nbytes)
        array.owner, array.stream, array.is_contiguous = owner, DEFAULT_STREAM, True
        return array

    @staticmethod
    def zeros(device: Device, shape: Sequence[int], dtype: DTypeLike) -> "DeviceArray":
        """Ready for any stream on return."""
        array = DeviceArray.empty(device, shape, dtype)
        if array.nbytes:
            device.fill(array.address, 0, array.nbytes, DEFAULT_STREAM)
            device.synchronize(DEFAULT_STREAM)
        return array

    @staticmethod
    def from_numpy(device: Device, host: ArrayLike) -> "DeviceArray":
        """A row-major copy, ready for any stream on return."""
        host = np.asarray(host, order="C")
        array = DeviceArray.empty(device, host.shape, host.dtype)
        if array.nbytes:
            device.write(array.address, host)
        return array

    @staticmethod
    def mirroring(device: Device, host: NDArray[Any]) -> "DeviceArray":
        """A copy that keeps the host array's strides, unless one is negative."""
        if host.flags.c_contiguous or min(host.strides) < 0:
            return DeviceArray.from_numpy(device, host)
        strides = tuple(stride // host.itemsize for stride in host.strides)
        count = 1 + sum((n - 1) * step for n, step in zip(host.shape, strides, strict=True))
        elements = as_strided(host.view(f"u{host.itemsize}"), (count,), (host.itemsize,))
        span = DeviceArray.from_numpy(device, elements)
        layout = Layout(device, host.dtype, host.shape, strides)
        return DeviceArray(layout, span.address, span.owner)

    @staticmethod
    def from_dlpack(foreign: Any, device: Device, stream: int) -> "DeviceArray":
        """Shares the memory of an array on `device`, which its library readies for `stream`."""
        tensor = dlpack.borrow(foreign, device, stream)
        strides = row_major_strides(tensor.shape) if tensor.strides is None else tensor.strides
        layout = Layout(device, tensor.dtype, tensor.shape, strides)
        array = DeviceArray(layout, tensor.address, tensor.owner)
        array.stream = stream
        return array

    @property
    def device(self) -> str:
        return self.layout.device.name

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.layout.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self.layout.shape

    @property
    def strides(self) -> tuple[int, ...]:
        return self.layout.strides

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def view(self) -> "DeviceArray":
        """Returns another array over this memory. Calls make these, so it skips the constructor."""
        view = object.__new__(DeviceArray)
        view.layout, view.address, view.bounds = self.layout, self.address, self.bounds
        view.owner, view.stream, view.is_contiguous = self.owner, self.stream, self.is_contiguous
        return view

    def moved(self, address: int, owner: object, stream: int) -> "DeviceArray | None":
        """An array of this layout in other memory, if that is aligned for its elements."""
        (low, high), distance = self.open_bounds(), address - self.address
        view = self.view()
        view.address, view.bounds = address, (low + distance, high + distance)
        view.owner, view.stream = owner, stream
        return None if address % self.layout.dtype.itemsize else view

    def transposed(self) -> "DeviceArray":
        """A view with the axes in reverse order."""
        view = self.view()
        view.layout, view.is_contiguous = _transposed(self.layout)
        return view

    def reshaped(self, shape: tuple[int, ...]) -> "DeviceArray":
        """A view of a contiguous array, with as many elements."""
        view, layout = self.view(), self.layout
        view.layout = Layout(layout.device, layout.dtype, shape, row_major_strides(shape))
        return view

    def as_real(self) -> "DeviceArray":
        """A view in which a complex array has its two parts along a last axis."""
        view, (device, dtype, shape, strides) = self.view(), self.layout
        if dtype.kind == "c":
            part, steps = np.dtype(f"f{dtype.itemsize // 2}"), (2 * step for step in strides)
            view.layout = Layout(device, part, (*shape, 2), (*steps, 1))
        return view

    def head(self, count: int) -> "DeviceArray":
        """A view of a vector's first elements."""
        return DeviceArray(self.layout._replace(shape=(count,)), self.address, self.owner)

    def to_numpy(self) -> NDArray[Any]:
        """A copy on the host, made once the work that writes the array is done."""
        low, high = self.open_bounds()
        if low == high:
            return np.empty(self.shape, self.dtype)
        size = self.dtype.itemsize
        span = np.empty((high - low) // size, self.dtype)
        self._wait_unless_on(DEFAULT_STREAM)
        self.layout.device.read(span, low)
        if self.is_contiguous:
            return span.reshape(self.shape)
        strides = [stride * size for stride in self.strides]
        return np.ndarray(self.shape, self.dtype, span, self.address - low, strides).copy()

    def open_bounds(self) -> tuple[int, int]:
        if self.bounds is None:
            raise InputError(f"{self!r} cannot be used: its memory is gone")
        return self.bounds

    def overlaps(self, other: "DeviceArray") -> bool:
        """Whether the two spans of memory meet. A closed array has none."""
        ours, theirs = self.bounds or (0, 0), other.bounds or (0, 0)
        return ours[0] < theirs[1] and theirs[0] < ours[1]

    def close(self) -> None:
        """Frees the memory now, unless a view or another library still shares it."""
        self.bounds = self.owner = None

    @property
    def is_private(self) -> bool:
        """Whether its memory is ours, and has never been shared with another library."""
        if self.bounds and not self.nbytes:
            return True
        return isinstance(self.owner, _Allocation) and not self.owner.is_lent

    def become(self, other: "DeviceArray") -> None:
        """Takes on the other's type and memory."""
        for name in self.__slots__:
            setattr(self, name, getattr(other, name))

    def _wait_unless_on(self, stream: int) -> None:
        # For the whole device, since the array's stream may have been destroyed.
        if stream != self.stream:
            self.layout.device.synchronize()

    def __dlpack_device__(self) -> tuple[int, int]:
        return dlpack.place_of(self.layout.device)

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        self.open_bounds()
        if copy or dl_device not in (None, self.__dlpack_device__()):
            raise BufferError(f"{self!r} is only shared where it is; to_numpy() makes a copy")
        if stream != dlpack.NO_SYNCHRONIZATION:
            self._wait_unless_on(dlpack.native_stream(stream, self.layout.device))
        if isinstance(self.owner, _Allocation):
            self.owner.is_lent = True
        tensor = dlpack.Tensor(self.address, self.dtype, self.shape, self.strides, self.owner)
        return dlpack.lend(tensor, self.layout.device, max_version)

    def __array__(self, *_: object, **__: object) -> NDArray[Any]:
        raise TypeError(f"{self!r} is not on the host; to_numpy() makes a copy")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "closed " if self.bounds is None else ""
        return f"<{state}{self.dtype} array of shape {self.shape} on {self.device}>"
