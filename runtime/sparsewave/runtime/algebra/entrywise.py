"""Arithmetic on the entries of canonical matrices, real or complex. Operands have one precision."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from sparsewave.bundle.elements import element_of
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls.call import run
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.matrices.structure import index_type
from sparsewave.runtime.matrices.values import complex_type, count_parts, part_type
from sparsewave.runtime.operations import arithmetic
from sparsewave.runtime.operations.operation import SparseOperation
from sparsewave.runtime.patterns.matrix import Matrix, Parts

_BOTH = "left_offsets left_columns: I[:]", "right_offsets right_columns: J[:]", "extras: i64[:]"
_COUNT_EXTRAS = Routine("count_extras", *_BOTH)
_UNITE = Routine("unite", *_BOTH, "offsets columns from_left from_right: K[:]")
_COUNT_NONZEROS = Routine("count_nonzeros", values="V[:]", counts="i64[:]")
_KEEP = Routine("keep_counted", "offsets kept_offsets kept: I[:]", starts="i64[:]")

_Factor = TypeVar("_Factor")
Term = tuple[Matrix, SparseOperation, tuple[DeviceArray, ...], float]
"""A map of a matrix with its operands, and a number that multiplies it."""


def type_of(A: Parts) -> np.dtype[Any]:
    return A[0].dtype if len(A) == 1 else complex_type(A[0].dtype)


def values_of(A: Parts) -> list[DeviceArray]:
    return [part.values.on_device for part in A]


def structure(matrix: Matrix, prefix: str = "") -> dict[str, DeviceArray]:
    """Returns the offsets and the columns, as a routine's operands."""
    return {prefix + name: matrix.pattern.arrays[name] for name in ("offsets", "columns")}


def assembled(
    setup: Setup,
    offsets: DeviceArray,
    columns: DeviceArray,
    values: Sequence[DeviceArray],
    shape: tuple[int, int],
) -> Parts:
    real = Matrix.of_csr(setup, offsets, columns, values[0], shape)
    return real, *map(real.adopting, values[1:])


def mapped(A: Parts, operation: SparseOperation, *operands: Sequence[DeviceArray]) -> Parts:
    """Applies a map to each part, with that part of each operand."""
    return tuple(
        part.adopting(run(part, operation, (None, *own, 1.0, 0.0)))
        for part, *own in zip(A, *operands, strict=True)
    )


def converted(A: Parts, dtype: np.dtype[Any]) -> Parts:
    """Returns the matrix in that type, and canonical even if it was not."""
    A, element = tuple(part.canonical() for part in A), element_of(part_type(dtype))
    A = A[: count_parts(dtype)]
    if A[0].dtype != part_type(dtype):
        A = mapped(A, arithmetic.CASTS[element])
    return A if len(A) == count_parts(dtype) else (A[0], zeros_like(A[0]))


def zeros_like(matrix: Matrix) -> Matrix:
    return matrix.adopting(matrix.pattern.setup.zeros(matrix.nnz, element_of(matrix.dtype)))


def bilinear(
    A: Parts, factors: Sequence[_Factor], term: Callable[[Matrix, _Factor], Term]
) -> Parts:
    """Extends a product of real parts to `(a + ib)(c + id) = ac - bd + i (ad + bc)`."""
    sums: dict[int, DeviceArray] = {}
    for i, part in enumerate(A):
        for j, factor in enumerate(factors):
            matrix, operation, operands, alpha = term(part, factor)
            # The term is imaginary if one factor is, and changes its sign if both are.
            so_far, alpha = sums.get(i ^ j), -alpha if i & j else alpha
            sums[i ^ j] = run(matrix, operation, (so_far, *operands, alpha, float(bool(so_far))))
    return tuple(map(matrix.adopting, sums.values()))


def multiple(matrix: Matrix, factor: float = 1.0) -> Term:
    return matrix, arithmetic.CASTS[element_of(matrix.dtype)], (), factor


def scaled(A: Parts, factor: complex) -> Parts:
    factors = [factor.real, factor.imag] if isinstance(factor, complex) else [factor]
    return bilinear(A, factors, multiple)


def multiplied(A: Parts, other: Sequence[DeviceArray]) -> Parts:
    return bilinear(A, other, lambda part, factor: (part, arithmetic.multiply, (factor,), 1.0))


def divided(A: Parts, other: Sequence[DeviceArray]) -> Parts:
    if len(other) == 1:
        return mapped(A, arithmetic.divide, [*other] * len(A))
    return multiplied(A, values_of(reciprocal(tuple(map(A[0].adopting, other)))))


def conjugate(A: Parts) -> Parts:
    return A if len(A) == 1 else (A[0], *scaled(A[1:], -1.0))


def absolute(A: Parts) -> Parts:
    if len(A) == 1:
        return mapped(A, arithmetic.absolute)
    return mapped(A[:1], arithmetic.hypotenuse, values_of(A[1:]))


def reciprocal(A: Parts) -> Parts:
    if len(A) == 1:
        return mapped(A, arithmetic.reciprocal)
    lengths = values_of(absolute(A))  # Their squares could overflow.
    return divided(divided(conjugate(A), lengths), lengths)


def combined(A: Parts, B: Parts, operation: SparseOperation) -> Parts:
    """Applies the operation wherever either has an entry and, as SciPy does, drops the zeros."""
    A, other = _aligned(A, B)
    is_product = operation is arithmetic.multiply
    return without_zeros(multiplied(A, other) if is_product else mapped(A, operation, other))


def without_zeros(A: Parts) -> Parts:
    """Drops the stored zeros. A matrix with none is returned as it is, and so keeps its plans."""
    [matrix] = A if len(A) == 1 else absolute(A)
    setup, (offsets, columns) = matrix.pattern.setup, structure(matrix).values()
    starts = setup.counts(matrix.nnz)
    setup.run(_COUNT_NONZEROS, values=matrix.values.on_device, counts=starts)
    if (count := setup.total(starts)) == matrix.nnz:
        return A
    kept_offsets, kept = (setup.empty(n, matrix.pattern.index) for n in (*offsets.shape, count))
    setup.run(_KEEP, offsets=offsets, starts=starts, kept_offsets=kept_offsets, kept=kept)
    columns, *values = (setup.gather(each, kept) for each in (columns, *values_of(A)))
    return assembled(setup, kept_offsets, columns, values, matrix.shape)


def _aligned(A: Parts, B: Parts) -> tuple[Parts, list[DeviceArray]]:
    """Returns A on the union of the patterns, and B's values there."""
    left, right = A[0], B[0]
    if left.pattern is right.pattern:
        return A, values_of(B)
    setup = left.pattern.setup
    extras = setup.counts(right.nnz)
    both = {**structure(left, "left_"), **structure(right, "right_"), "extras": extras}
    setup.run(_COUNT_EXTRAS, **both)
    count = left.nnz + setup.total(extras)
    index = index_type(count, *left.shape)
    offsets = setup.empty(left.shape[0] + 1, index)
    columns, from_left, from_right = (setup.empty(count, index) for _ in range(3))
    setup.run(
        _UNITE, **both, offsets=offsets, columns=columns, from_left=from_left, from_right=from_right
    )
    if count > left.nnz:
        values = [setup.gather(each, from_left) for each in values_of(A)]
        A = assembled(setup, offsets, columns, values, left.shape)
    return A, [setup.gather(each, from_right) for each in values_of(B)]
