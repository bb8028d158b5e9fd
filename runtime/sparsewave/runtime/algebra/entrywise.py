"""Arithmetic on the entries of canonical matrices. Two operands have one shape and one type."""

from typing import Any

import numpy as np

from sparsewave.bundle.elements import element_of
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls.call import run
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.operations import arithmetic
from sparsewave.runtime.operations.operation import SparseOperation
from sparsewave.runtime.patterns.matrix import Matrix

_BOTH: dict[str, Any] = {
    "left_offsets": "I[:]",
    "left_columns": "I[:]",
    "right_offsets": "J[:]",
    "right_columns": "J[:]",
    "extras": "i64[:]",
}
_COUNT_EXTRAS = Routine("count_extras", **_BOTH)
_UNITE = Routine(
    "unite", **_BOTH, offsets="K[:]", columns="K[:]", from_left="K[:]", from_right="K[:]"
)
_COUNT_NONZEROS = Routine("count_nonzeros", values="V[:]", counts="i64[:]")
_KEEP = Routine("keep_counted", offsets="I[:]", starts="i64[:]", kept_offsets="I[:]", kept="I[:]")


def structure(matrix: Matrix, prefix: str = "") -> dict[str, DeviceArray]:
    """Returns the offsets and the columns, as a routine's operands."""
    return {prefix + name: matrix.pattern.array(name) for name in ("offsets", "columns")}


def mapped(matrix: Matrix, operation: SparseOperation, *operands: DeviceArray) -> Matrix:
    return matrix.adopting(run(matrix, operation, (None, *operands, 1.0, 0.0)))


def converted(matrix: Matrix, dtype: np.dtype[Any]) -> Matrix:
    return matrix if dtype == matrix.dtype else mapped(matrix, arithmetic.CASTS[element_of(dtype)])


def scaled(matrix: Matrix, factor: float) -> Matrix:
    unchanged = arithmetic.CASTS[element_of(matrix.dtype)]
    return matrix.adopting(run(matrix, unchanged, (None, factor, 0.0)))


def combined(left: Matrix, right: Matrix, operation: SparseOperation) -> Matrix:
    """Applies the operation wherever either has an entry and, as SciPy does, drops the zeros."""
    left, other = _aligned(left, right)
    return without_zeros(mapped(left, operation, other))


def without_zeros(matrix: Matrix) -> Matrix:
    """Returns the matrix itself if it stores no zero, so that it keeps its plans."""
    setup, (offsets, columns) = matrix.pattern.setup, structure(matrix).values()
    values, starts = matrix.values.on_device, setup.counts(matrix.nnz)
    setup.run(_COUNT_NONZEROS, values=values, counts=starts)
    if (count := setup.total(starts)) == matrix.nnz:
        return matrix
    kept_offsets, kept = (setup.empty(n, matrix.pattern.index) for n in (*offsets.shape, count))
    setup.run(_KEEP, offsets=offsets, starts=starts, kept_offsets=kept_offsets, kept=kept)
    columns, values = setup.gather(columns, kept), setup.gather(values, kept)
    return Matrix.of_csr(setup, kept_offsets, columns, values, matrix.shape)


def _aligned(left: Matrix, right: Matrix) -> tuple[Matrix, DeviceArray]:
    """Returns the left matrix on the union of the patterns, and the right one's values there."""
    if left.pattern is right.pattern:
        return left, right.values.on_device
    setup = left.pattern.setup
    extras = setup.counts(right.nnz)
    both = {**structure(left, "left_"), **structure(right, "right_"), "extras": extras}
    setup.run(_COUNT_EXTRAS, **both)
    count = left.nnz + setup.total(extras)
    index = "i32" if max(count, *left.shape) <= np.iinfo(np.int32).max else "i64"
    offsets = setup.empty(left.shape[0] + 1, index)
    columns, from_left, from_right = (setup.empty(count, index) for _ in range(3))
    setup.run(
        _UNITE, **both, offsets=offsets, columns=columns, from_left=from_left, from_right=from_right
    )
    if count > left.nnz:
        values = setup.gather(left.values.on_device, from_left)
        left = Matrix.of_csr(setup, offsets, columns, values, left.shape)
    return left, setup.gather(right.values.on_device, from_right)
