"""The generic API of cuSPARSE and rocSPARSE, under cuSPARSE's names without their prefix."""

import ctypes
import enum
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np

from sparsewave.bundle.elements import accumulator_of, dtype_of, element_of
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices.device import Device, Enqueue
from sparsewave.runtime.devices.gpu import Gpu

_DATA_TYPES = {"f16": "R_16F", "bf16": "R_16BF", "f32": "R_32F", "f64": "R_64F"}


class Stopwatch:
    """Adds up the time spent inside its `with` blocks."""

    seconds = 0.0

    def __enter__(self) -> None:
        self._start = time.perf_counter()

    def __exit__(self, *_: object) -> None:
        self.seconds += time.perf_counter() - self._start


class GenericApi(ABC):
    """Arguments are integers for sizes, `c_void_p` for addresses, and what these methods give."""

    name: str
    version: str
    statuses: type[enum.IntEnum]

    def __init__(self, device: Gpu, library: ctypes.CDLL, constants: Mapping[str, int]) -> None:
        self._device = device
        self._library = library
        self.constants = {name: ctypes.c_int(value) for name, value in constants.items()}
        """The members of its enumerations."""
        self.stopwatch = Stopwatch()
        """It runs while the library does."""
        self.handle = self.create("")

    def algorithms(self, routine: str) -> list[str]:
        """All that take CSR."""
        parts = (name.partition("_") for name in self.constants)
        return [
            algorithm
            for prefix, _, algorithm in parts
            if prefix == routine.upper() and algorithm.startswith(("CSR_", "ALG_DEFAULT"))
        ]

    def needs_preprocessing(self, algorithm: str) -> bool:
        return False

    @abstractmethod
    def translate(self, function: str, arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
        """Returns the library's own name for a function, and the arguments as that takes them."""

    def call(self, function: str, *arguments: Any) -> None:
        """Raises `DriverError` unless it succeeds."""
        symbol, arguments = self.translate(function, arguments)
        typed = [ctypes.c_int64(each) if isinstance(each, int) else each for each in arguments]

        def with_status() -> tuple[enum.IntEnum]:
            entry = self._library[symbol]
            with self.stopwatch:
                status = entry(*typed)
            return (self.statuses(status),)

        with_status.__name__ = symbol
        self._device.call(with_status)

    def create(self, kind: str, *arguments: Any) -> ctypes.c_void_p:
        """Returns what `Create<kind>` makes."""
        made = ctypes.c_void_p()
        self.call(f"Create{kind}", ctypes.byref(made), *arguments)
        return made

    def buffer_size(self, routine: str, *arguments: Any) -> int:
        size = ctypes.c_size_t()
        self.call(f"{routine}_bufferSize", *arguments, ctypes.byref(size))
        return size.value


class Descriptors(ExitStack):
    """The descriptors and buffers of one algorithm, which live until it is closed.

    Preprocessing ties a buffer to the matrix's descriptor, so algorithms share none.
    """

    def __init__(self, api: GenericApi, device: Device) -> None:
        super().__init__()
        self._api = api
        self._device = device

    def csr(
        self,
        shape: tuple[int, int],
        offsets: DeviceArray,
        columns: DeviceArray,
        values: DeviceArray,
    ) -> Any:
        arrays, types = map(address_of, (offsets, columns, values)), self._types(columns, values)
        return self._create("Csr", "SpMat", *shape, *values.shape, *arrays, *types)

    def sliced_ell(
        self, shape: tuple[int, int], nnz: int, slice_size: int, arrays: Sequence[DeviceArray]
    ) -> Any:
        """`arrays` are the slices' offsets, the columns and the values."""
        _, columns, values = arrays
        sizes, addresses = (*shape, nnz, *values.shape, slice_size), map(address_of, arrays)
        return self._create("SlicedEll", "SpMat", *sizes, *addresses, *self._types(columns, values))

    def vector(self, array: DeviceArray) -> Any:
        return self._create("DnVec", "DnVec", *array.shape, address_of(array), self._type(array))

    def matrix(self, array: DeviceArray, transposed: bool = False) -> Any:
        """Row-major; or the same memory as its transpose, column-major."""
        rows, width = array.shape[0], array.shape[-1]
        shape, order = ((width, rows), "ORDER_COL") if transposed else ((rows, width), "ORDER_ROW")
        layout = width, address_of(array), self._type(array), self._api.constants[order]
        return self._create("DnMat", "DnMat", *shape, *layout)

    def prepare(
        self,
        routine: str,
        algorithm: str,
        operations: tuple[str, ...],
        operands: tuple[Any, Any, Any],
        dtype: np.dtype[Any],
        alpha: float = 1.0,
    ) -> Enqueue:
        """Allocates and preprocesses for `third = alpha * first * second`, and gives the call."""
        api, (first, second, third) = self._api, operands
        compute = accumulator_of(element_of(dtype))
        scalars = np.array([alpha, 0], dtype_of(compute))
        self.callback(lambda: scalars)  # The library reads them at each call.
        arguments = (
            api.handle,
            *(api.constants[f"OPERATION_{operation}"] for operation in operations),
            ctypes.c_void_p(scalars.ctypes.data),
            first,
            second,
            ctypes.c_void_p(scalars[1:].ctypes.data),
            third,
            api.constants[_DATA_TYPES[compute]],
            api.constants[f"{routine.upper()}_{algorithm}"],
        )
        buffer = self._buffer(api.buffer_size(routine, *arguments))
        if not algorithm.startswith("SELL"):  # That format is its own preprocessing.
            self._preprocess(routine, *arguments, buffer)

        def enqueue(stream: int) -> None:
            api.call("SetStream", api.handle, ctypes.c_void_p(stream))
            api.call(routine, *arguments, buffer)

        return enqueue

    def _buffer(self, size: int) -> ctypes.c_void_p:
        array = DeviceArray.empty(self._device, [max(size, 1)], np.uint8)
        return address_of(self.enter_context(array))

    def _preprocess(self, routine: str, *arguments: Any) -> None:
        self._device.synchronize()
        self._api.call(f"{routine}_preprocess", *arguments)
        self._device.synchronize()

    def _create(self, kind: str, destroyed_as: str, *arguments: Any) -> Any:
        descriptor = self._api.create(kind, *arguments)
        self.callback(self._api.call, f"Destroy{destroyed_as}", descriptor)
        return descriptor

    def _types(self, columns: DeviceArray, values: DeviceArray) -> tuple[Any, ...]:
        index = self._api.constants[f"INDEX_{8 * columns.dtype.itemsize}I"]
        return index, index, self._api.constants["INDEX_BASE_ZERO"], self._type(values)

    def _type(self, array: DeviceArray) -> Any:
        return self._api.constants[_DATA_TYPES[element_of(array.dtype)]]


def address_of(array: DeviceArray) -> ctypes.c_void_p:
    return ctypes.c_void_p(array.address)
