"""Triangular solves, and the preconditioner that is two of them."""

from typing import Any

import numpy as np

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.algebra.entrywise import converted
from sparsewave.runtime.algebra.triangular import LevelSchedule, checked_square, checked_triangle
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls.operands import CallArrays, host_array, is_on_device
from sparsewave.runtime.execution.plan import Scratch
from sparsewave.runtime.execution.queues import queue_of
from sparsewave.runtime.execution.workspaces import OwnWorkspaces
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.sparse.linalg.preconditioner import Preconditioner
from sparsewave.sparse.matrix import SparseMatrix, opened


def spsolve_triangular(
    A: SparseMatrix,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Any:
    """Returns the x for which `A @ x` is b, where b is: on the host or on the device.

    A is lower triangular, or upper with `lower=False`, and b is a vector or has one in each column.
    With `unit_diagonal`, A's diagonal counts as ones. Nothing is ever overwritten. The first call
    analyses A's pattern, and later ones reuse that.

        x = linalg.spsolve_triangular(L, b)
    """
    matrix = checked_square(opened(A), "spsolve_triangular")
    arrays = CallArrays(matrix, None, [b])
    source = _right_hand_side(arrays, b, matrix)
    schedule = checked_triangle(matrix, not lower, bool(unit_diagonal))
    values = converted((matrix,), source.dtype)[0].values.on_device
    x = matrix.pattern.setup.allocate(source.layout)
    x.stream = arrays.stream
    schedule.solve(values, bool(unit_diagonal), source, x, arrays.stream)
    return x if is_on_device(b) else x.to_numpy()


def ilu0(A: SparseMatrix) -> Preconditioner:
    """Returns the incomplete LU factorization of A with no fill, as a preconditioner.

    L and U have A's pattern, and rows are not exchanged, so a zero pivot is an error.

        x, info = linalg.bicgstab(A, b, M=linalg.ilu0(A))
    """
    return _IncompleteLU(checked_square(opened(A), "ilu0"))


class _IncompleteLU(Preconditioner):
    def __init__(self, matrix: Matrix) -> None:
        super().__init__(matrix)
        self._lower = LevelSchedule.of(matrix.pattern, is_upper=False)
        self._factors = self._lower.factor(matrix.values.on_device)
        self._upper = LevelSchedule.of(matrix.pattern, is_upper=True)
        halfway = Scratch(element_of(matrix.dtype), matrix.shape[:1])
        self._workspaces = OwnWorkspaces(matrix.pattern.setup, {"halfway": halfway})

    def apply(self, source: DeviceArray, destination: DeviceArray, stream: int) -> None:
        queue = queue_of(self._matrix.device, stream)
        halfway = self._workspaces(queue)["halfway"]
        with queue.lock:
            self._lower.solve(self._factors, True, source, halfway, stream)
            self._upper.solve(self._factors, False, halfway, destination, stream)


def _right_hand_side(arrays: CallArrays, b: Any, matrix: Matrix) -> DeviceArray:
    """Returns b on the device, in the type of the solution, which is as in SciPy."""
    given = arrays.shared("b", b, None) or host_array("b", b)
    dtype = np.promote_types(matrix.dtype, given.dtype)
    if len(given.shape) not in (1, 2) or given.shape[0] != matrix.shape[0]:
        raise InputError(
            f"b has shape {given.shape}, but needs {matrix.shape[0]} rows and one or two dimensions"
        )
    if isinstance(given, DeviceArray):
        return arrays.array("b", given, matrix.dtype if given.dtype.kind in "biu" else dtype)
    return arrays.array("b", given.astype(dtype, copy=False))
