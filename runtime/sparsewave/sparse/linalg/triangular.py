"""Triangular solves, and the preconditioner that is two of them."""

from typing import Any

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.algebra.entrywise import type_of
from sparsewave.runtime.algebra.triangular import (
    LevelSchedule,
    checked_square,
    checked_triangle,
    joined_values,
)
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls.operands import CallArrays, host_array, is_on_device
from sparsewave.runtime.execution import parts
from sparsewave.runtime.execution.plan import Scratch
from sparsewave.runtime.execution.queues import queue_of
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.execution.workspaces import OwnWorkspaces
from sparsewave.runtime.matrices.values import holding, part_type
from sparsewave.runtime.patterns.matrix import Parts
from sparsewave.sparse.linalg.preconditioner import Preconditioner
from sparsewave.sparse.matrix import SparseMatrix, parts_of
from sparsewave.sparse.operators import common_type, on_device


def spsolve_triangular(
    A: SparseMatrix,
    b: Any,
    lower: bool = True,
    overwrite_A: bool = False,
    overwrite_b: bool = False,
    unit_diagonal: bool = False,
) -> Any:
    """Solves `A x = b` for a triangular A, and returns x on the host or the device, as `b` is.

    A is lower triangular, or upper with `lower=False`, and b is a vector or has one in each column.
    With `unit_diagonal`, A's diagonal counts as ones. Nothing is ever overwritten. The first call
    analyses A's pattern, and later ones reuse that.

        x = linalg.spsolve_triangular(L, b)
    """
    square = checked_square(parts_of(A), "spsolve_triangular")
    matrix = square[0]
    arrays = CallArrays(matrix, None, [b])
    given = arrays.shared("b", b, None) or host_array("b", b, may_be_complex=True)
    if len(given.shape) not in (1, 2) or given.shape[0] != matrix.shape[0]:
        raise InputError(
            f"b has shape {given.shape}, but needs {matrix.shape[0]} rows and one or two dimensions"
        )
    schedule, values = checked_triangle(square, not lower, bool(unit_diagonal))
    setup = Setup(matrix.device, matrix.pattern.kernels, arrays.stream)
    dtype = common_type(A.dtype, given.dtype)
    values = parts.converted(setup, values, holding(part_type(dtype), A.dtype))
    source = parts.converted(setup, on_device(arrays, matrix, "b", given, dtype), dtype)
    x = parts.allocated(setup, source.shape, dtype)
    schedule.solve(values, bool(unit_diagonal), source, x, arrays.stream)
    return x if is_on_device(b) else x.to_numpy()


def ilu0(A: SparseMatrix) -> Preconditioner:
    """Returns the incomplete LU factorization of A with no fill, as a preconditioner.

    L and U have A's pattern, and rows are not exchanged, so a zero pivot is an error.

        x, info = linalg.bicgstab(A, b, M=linalg.ilu0(A))
    """
    return _IncompleteLU(checked_square(parts_of(A), "ilu0"))


class _IncompleteLU(Preconditioner):
    def __init__(self, A: Parts) -> None:
        super().__init__(matrix := A[0], type_of(A))
        self._lower = LevelSchedule.of(matrix.pattern, is_upper=False)
        self._factors = self._lower.factor(joined_values(A))
        self._upper = LevelSchedule.of(matrix.pattern, is_upper=True)
        halfway = Scratch(element_of(matrix.dtype), (matrix.shape[0], len(A)))
        self._workspaces = OwnWorkspaces(matrix.pattern.setup, {"halfway": halfway})

    def _enqueue(self, source: DeviceArray, destination: DeviceArray, stream: int) -> None:
        queue = queue_of(self._matrix.device, stream)
        memory = self._workspaces(queue)["halfway"]
        halfway = DeviceArray(source.layout, memory.address, memory)
        with queue.lock:
            self._lower.solve(self._factors, True, source, halfway, stream)
            self._upper.solve(self._factors, False, halfway, destination, stream)
