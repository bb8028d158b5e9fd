"""What the solvers ask of a preconditioner that is not a matrix."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.algebra.systems import Apply
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls.complex_products import complex_operand
from sparsewave.runtime.calls.conversions import narrowed
from sparsewave.runtime.calls.operands import CallArrays, host_array, is_complex, is_on_device
from sparsewave.runtime.execution import parts
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.matrices.values import count_parts
from sparsewave.runtime.patterns.matrix import Matrix


class Preconditioner(LinearOperator, ABC):  # type: ignore[misc]
    """An approximate inverse of a square matrix, for our solvers' `M` and for SciPy's.

    `M @ x` takes a vector on the host or on the device, real or complex, and gives one there.
    """

    def __init__(self, matrix: Matrix, dtype: np.dtype[Any] | None = None) -> None:
        """Keeps `matrix`, which gives the shape and the device, and by default the type."""
        super().__init__(matrix.dtype if dtype is None else dtype, matrix.shape)
        self._matrix, self.device = matrix, matrix.device.name

    @abstractmethod
    def _enqueue(self, source: DeviceArray, destination: DeviceArray, stream: int) -> None:
        """Enqueues `destination = M @ source`, for separate, contiguous vectors of `dtype`.

        After its first call on a stream it neither allocates nor waits, so a graph can hold it.
        """

    def _for_type(self, setup: Setup, dtype: np.dtype[Any]) -> Apply:
        """Returns `_enqueue` for vectors of `dtype`. A real M takes their parts in turn."""
        if dtype == self.dtype:
            return self._enqueue
        before, after = (parts.allocated(setup, self.shape[1:], self.dtype) for _ in range(2))
        own = range(count_parts(self.dtype))

        def enqueue(source: DeviceArray, destination: DeviceArray, stream: int) -> None:
            for first in range(0, count_parts(dtype), len(own)):
                for at in own:
                    parts.copy(setup, source, first + at, before, at)
                self._enqueue(before, after, stream)
                for at in own:
                    parts.copy(setup, after, at, destination, first + at)

        return enqueue

    def dot(self, x: Any) -> Any:
        return self._applied(x) if is_on_device(x) else super().dot(x)

    def matvec(self, x: Any) -> Any:
        return self._applied(x) if is_on_device(x) else super().matvec(x)

    def _matvec(self, x: NDArray[Any]) -> NDArray[Any]:
        x = host_array("x", x, may_be_complex=True).ravel()
        return self._applied(narrowed("x", x, self._matrix)).to_numpy()

    def _rmatvec(self, x: NDArray[Any]) -> NoReturn:
        raise InputError("this preconditioner has no transpose, which bicg and qmr need")

    def _applied(self, x: Any) -> DeviceArray:
        arrays = CallArrays(matrix := self._matrix, None, [x])
        if self.dtype.kind == "c" or is_complex("x", x):
            source = complex_operand(arrays, matrix, "x", x)
        else:
            source = arrays.array("x", x, self.dtype)
        if source.shape != self.shape[1:]:
            raise InputError(f"x has shape {source.shape}, but M needs {self.shape[1:]}")
        setup = Setup(matrix.device, matrix.pattern.kernels, arrays.stream)
        destination = parts.allocated(setup, source.shape, source.dtype)
        self._for_type(setup, source.dtype)(source, destination, arrays.stream)
        return destination
