"""A solver's operands: checked, given one type, and brought to the matrix's device."""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.algebra.entrywise import converted
from sparsewave.runtime.algebra.systems import Apply, System, borrowed_stream
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls import complex_products
from sparsewave.runtime.calls.call import run
from sparsewave.runtime.calls.operands import CallArrays, host_array, is_on_device
from sparsewave.runtime.execution import parts
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.matrices.values import holding
from sparsewave.runtime.operations import arithmetic, builtin
from sparsewave.runtime.patterns.matrix import Parts
from sparsewave.sparse.linalg.preconditioner import Preconditioner
from sparsewave.sparse.matrix import SparseMatrix, parts_of
from sparsewave.sparse.operators import common_type, is_sparse, on_device
from sparsewave.sparse.uploads import upload


class SolverProblem:
    """The arguments of one solve. It has the wider of A's and b's types, and at least float32."""

    def __init__(self, A: SparseMatrix, b: Any, x0: Any, M: Any, callback: Any) -> None:
        self._A = parts_of(A)
        matrix = self._matrix = self._A[0]
        self.size, columns = matrix.shape
        if self.size != columns:
            raise InputError(f"A must be square, but has shape {matrix.shape}")
        if callback is not None and not callable(callback):
            raise InputError(f"callback must be callable, not a {type(callback).__name__}")
        if isinstance(x0, str) and x0 != "Mb":
            raise InputError(f'x0 must be a vector or "Mb", not {x0!r}')
        if is_sparse(M) and not isinstance(M, SparseMatrix):
            M = upload(M, device=A.device)
        self._check_preconditioner(M)
        self._M, self._callback, self._stays_on_device = M, callback, is_on_device(b)
        self._arrays = CallArrays(matrix, None, [b, x0])
        given = self._arrays.shared("b", b, None) or host_array("b", b, may_be_complex=True)
        self._dtype = common_type(common_type(A.dtype, np.dtype(np.float32)), given.dtype)
        if isinstance(M, SparseMatrix | Preconditioner):
            self._dtype = holding(self._dtype, M.dtype)
        self._b = self._vector("b", given, self._arrays)
        self._x0 = x0 if x0 is None or isinstance(x0, str) else self._vector("x0", x0, self._arrays)

    def solve(
        self, method: Callable[[System, float], int], tolerance: Callable[[float], float]
    ) -> tuple[Any, int]:
        """Runs `method`, and returns x and `info`. `tolerance` is a function of the norm of b."""
        device, stream = self._matrix.device, self._arrays.stream
        # A graph cannot hold the user's own code, which also expects the user's stream.
        replays = self._callback is None and not self._is_function(self._M)
        with contextlib.ExitStack() as stack:
            if replays:
                device.synchronize(stream)
                stream = stack.enter_context(borrowed_stream(device))
            setup = self._setup = Setup(device, self._matrix.pattern.kernels, stream)
            A, b = converted(self._A, self._dtype), self._in_type(self._b)
            products = _product(setup, A), _product(setup, A, is_precise=True)
            system = self._system = System(setup, *products, b, self._preconditioner(), replays)
            stack.callback(system.close)
            self.norm_of_b, info = system.norm_of_b(), 0
            if self.norm_of_b != 0:
                if isinstance(self._x0, str):
                    system.copy(system.preconditioned(system.b, system.r), system.x)
                elif self._x0 is not None:
                    system.copy(self._in_type(self._x0), system.x)
                info = method(system, tolerance(self.norm_of_b))
        x = self._solution()
        del self._system  # Its operators refer to this problem, and a cycle would hold memory.
        return x, info

    def report(self) -> None:
        if self._callback:
            self._callback(self._solution())

    def _solution(self) -> Any:
        x = self._lent(self._system.x)
        return x if self._stays_on_device else x.to_numpy()

    def _lent(self, vector: DeviceArray) -> DeviceArray:
        """Returns a view, which the user may close, or use on another stream."""
        view = vector.view()
        view.stream = self._arrays.stream
        return view

    def _vector(self, name: str, given: Any, arrays: CallArrays) -> DeviceArray:
        """Returns a contiguous vector on the device. Floats from there keep their type."""
        given = arrays.shared(name, given, None) or host_array(name, given, may_be_complex=True)
        if holding(self._dtype, given.dtype) != self._dtype:
            raise InputError(f"{name} is complex, but A and b are real")
        array = on_device(arrays, self._matrix, name, given, self._dtype)
        if array.shape not in ((self.size,), (self.size, 1)):
            raise InputError(
                f"{name} has shape {array.shape}, but a matrix of shape {self._matrix.shape} "
                f"needs {(self.size,)}"
            )
        return array.reshaped((self.size,))

    def _in_type(self, vector: DeviceArray) -> DeviceArray:
        return parts.converted(self._setup, vector, self._dtype)

    def _is_function(self, M: Any) -> bool:
        return callable(M) and not isinstance(M, LinearOperator)

    def _check_preconditioner(self, M: Any) -> None:
        if M is None or self._is_function(M):
            return
        if not isinstance(M, SparseMatrix | Preconditioner):
            raise InputError(
                "M must be a preconditioner of sparse.linalg, a sparse matrix, or a function of "
                f"a device array, not a {type(M).__name__}; for one that works on the host, pass A "
                "to SciPy's solver"
            )
        if M.shape != self._matrix.shape:
            raise InputError(f"M has shape {M.shape}, but A has {self._matrix.shape}")
        if M.device != self._matrix.device.name:
            raise InputError(f"M is on {M.device}, but A is on {self._matrix.device}")

    def _preconditioner(self) -> Apply | None:
        M = self._M
        if isinstance(M, SparseMatrix):
            return _product(self._setup, converted(parts_of(M), self._dtype))
        if not isinstance(M, Preconditioner):
            return None if M is None else self._call
        return M._for_type(self._setup, self._dtype)

    def _call(self, x: DeviceArray, y: DeviceArray, stream: int) -> None:
        """Sets `y = M(x)` for the user's function, which may work on another stream."""
        returned = self._M(self._lent(x))
        arrays = CallArrays(self._matrix, None, [returned])
        result = self._vector("the result of M", returned, arrays)
        if arrays.stream != stream:
            self._matrix.device.synchronize(arrays.stream)
        self._system.copy(self._in_type(result), y)
        if arrays.stream != stream:  # That stream may reuse the memory.
            self._setup.wait()


def _product(setup: Setup, A: Parts, is_precise: bool = False) -> Apply:
    if len(A) == 2:
        spmm = arithmetic.precise_spmm if is_precise else builtin.spmm
        return lambda x, y, _: complex_products.multiply(setup, A, x, y, spmm=spmm)
    spmv = arithmetic.precise_spmv if is_precise else builtin.spmv
    return lambda x, y, stream: run(A[0], spmv, (y, x, 1.0, 0.0), stream=stream)
