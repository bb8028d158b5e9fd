"""What the solvers ask of a preconditioner that is not a matrix."""

from abc import ABC, abstractmethod
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import LinearOperator

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls.conversions import narrowed
from sparsewave.runtime.calls.operands import CallArrays, host_array, is_on_device
from sparsewave.runtime.patterns.matrix import Matrix


class Preconditioner(LinearOperator, ABC):  # type: ignore[misc]
    """An approximate inverse of a square matrix, for our solvers' `M` and for SciPy's.

    `M @ x` takes a vector on the host or on the device, and gives one in the same place.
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

    def dot(self, x: Any) -> Any:
        return self._applied(x) if is_on_device(x) else super().dot(x)

    def matvec(self, x: Any) -> Any:
        return self._applied(x) if is_on_device(x) else super().matvec(x)

    def _matvec(self, x: NDArray[Any]) -> NDArray[Any]:
        x = host_array("x", x, may_be_complex=self.dtype.kind == "c").ravel()
        return self._applied(narrowed("x", x, self._matrix)).to_numpy()

    def _rmatvec(self, x: NDArray[Any]) -> NoReturn:
        raise InputError("this preconditioner has no transpose, which bicg and qmr need")

    def _applied(self, x: Any) -> DeviceArray:
        arrays = CallArrays(self._matrix, None, [x])
        source = arrays.array("x", x, self.dtype)
        if source.shape != self.shape[1:]:
            raise InputError(f"x has shape {source.shape}, but M needs {self.shape[1:]}")
        destination = DeviceArray.empty(self._matrix.device, source.shape, self.dtype)
        destination.stream = arrays.stream
        self._enqueue(source, destination, arrays.stream)
        return destination
