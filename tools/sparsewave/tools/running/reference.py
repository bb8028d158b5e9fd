"""Float64 references, and how far from them a correct kernel can be. They only ever judge.

expected = reference.product(matrix, x)
y = expected.poison()
...  # A kernel writes y.
comparison = expected.compare(y)
assert comparison.is_right, comparison
"""

from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from sparsewave.bundle.elements import accumulator_of, dtype_of, element_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.structure import expand_offsets

Float64s = NDArray[np.float64]

_LONG_ROW = 1024
"""Up to here, even the worst case of rounding in f32 is an eighth of an average entry."""
_EXTRA_ROUNDINGS = 4
"""For alpha, beta and their products."""
_GATHERED_ELEMENTS = 1 << 20
"""Dense rows are gathered in batches of this size, so that memory does not grow with the depth."""


@dataclass(frozen=True)
class Comparison:
    size: int
    wrong: int
    """How many elements are outside their tolerance."""
    first_wrong: str | None
    max_error: float
    max_scaled_error: float
    """Over the sum of the terms' magnitudes, |A||x|."""
    tolerance_used: float
    """The largest share of its tolerance that an element takes. These three skip inf and NaN."""
    not_finite: int

    @property
    def is_right(self) -> bool:
        return self.wrong == 0

    def __str__(self) -> str:
        if not self.is_right:
            return f"{self.wrong:,} of {self.size:,} elements are wrong; {self.first_wrong}"
        special = f"; {self.not_finite:,} inf or NaN, as expected" if self.not_finite else ""
        return (
            f"at most {self.max_error:.2g} from float64 ({self.max_scaled_error:.2g} of |A||x|, "
            f"{self.tolerance_used:.0%} of the tolerance){special}"
        )


@dataclass(frozen=True)
class Reference:
    """A result whose every element is a sum, kept in `dtype`'s accumulator and rounded once."""

    exact: Float64s
    magnitude: Float64s
    """The sum of the terms' absolute values."""
    roundings: Float64s
    """How many of the accumulator's epsilons, of `magnitude`, the sum may be off by."""
    dtype: np.dtype[Any]

    @np.errstate(all="ignore")
    def tolerance(self) -> Float64s:
        # An epsilon is two roundings. The second pays for the reference's own, in float64.
        summed, stored = self._accumulator(), ml_dtypes.finfo(self.dtype)
        summing = self.roundings * (float(summed.eps) * self.magnitude + float(summed.tiny))
        storing = float(stored.eps) / 2 * (np.abs(self.exact) + summing)
        return np.asarray(summing + storing + float(stored.smallest_subnormal))

    def poison(self) -> NDArray[Any]:
        """An output that is wrong wherever it is left unwritten: NaN, unless NaN is right."""
        nans = np.full(self.exact.shape, np.nan)
        return np.where(self._accepts(nans, self.tolerance()), 1.0, nans).astype(self.dtype)

    @np.errstate(all="ignore")
    def compare(self, result: ArrayLike) -> Comparison:
        actual = np.asarray(result).astype(np.float64)
        if actual.shape != self.exact.shape:
            raise InputError(f"the result has shape {actual.shape}, not {self.exact.shape}")
        tolerance = self.tolerance()
        wrong = ~self._accepts(actual, tolerance)
        first_wrong = None
        if wrong.any():
            place = tuple(np.argwhere(wrong)[0].tolist())
            first_wrong = (
                f"element {list(place)} is {actual[place]}, "
                f"not {self.exact[place]} within {tolerance[place]:.2g}"
            )
        error = np.abs(actual - self.exact)
        return Comparison(
            size=actual.size,
            wrong=int(wrong.sum()),
            first_wrong=first_wrong,
            max_error=_finite_max(error),
            max_scaled_error=_finite_max(error / self.magnitude),
            tolerance_used=_finite_max(error / tolerance),
            not_finite=int(np.count_nonzero(~np.isfinite(actual))),
        )

    def _accumulator(self) -> Any:
        return ml_dtypes.finfo(dtype_of(accumulator_of(element_of(self.dtype))))

    @np.errstate(all="ignore")
    def _accepts(self, actual: Float64s, tolerance: Float64s) -> NDArray[np.bool_]:
        finite = np.isfinite(self.exact)
        close = finite & np.isfinite(actual) & (np.abs(actual - self.exact) <= tolerance)
        same = (actual == self.exact) | (np.isnan(actual) & np.isnan(self.exact))
        too_large = np.sign(actual) * self.exact + tolerance > float(
            ml_dtypes.finfo(self.dtype).max
        )
        rounds_to_infinity = np.isinf(actual) & too_large
        sum_overflows = ~np.isfinite(actual) & (self.magnitude > float(self._accumulator().max))
        return np.asarray(close | same | finite & (rounds_to_infinity | sum_overflows))


@np.errstate(all="ignore")
def product(
    matrix: Csr, x: ArrayLike, alpha: float = 1.0, beta: float = 0.0, y: ArrayLike | None = None
) -> Reference:
    """`alpha * matrix @ x + beta * y` in the matrix's type, for a vector or a dense matrix `x`.

    Give the operands as the kernel gets them, already rounded. With beta 0, `y` is not read.
    """
    sparse = matrix.to_scipy().astype(np.float64, copy=False)
    dense = np.asarray(x).astype(np.float64)
    exact, magnitude = sparse @ dense, abs(sparse) @ np.abs(dense)
    roundings = _roundings(matrix, dense, magnitude) + _EXTRA_ROUNDINGS
    return _scaled(Reference(exact, magnitude, roundings, matrix.values.dtype), alpha, beta, y)


@np.errstate(all="ignore")
def sampled(
    matrix: Csr,
    lhs: ArrayLike,
    rhs: ArrayLike,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: ArrayLike | None = None,
) -> Reference:
    """`alpha * matrix[i, j] * (lhs[i] . rhs[j]) + beta * out`, for each entry in CSR's order."""
    dots, sizes = _dots(matrix, np.asarray(lhs), np.asarray(rhs))
    values = matrix.values.astype(np.float64)
    roundings = np.full(matrix.nnz, np.shape(lhs)[1] + 1.0 + _EXTRA_ROUNDINGS)
    unscaled = Reference(values * dots, np.abs(values) * sizes, roundings, matrix.values.dtype)
    return _scaled(unscaled, alpha, beta, out)


@np.errstate(all="ignore")
def attention(
    matrix: Csr,
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    scale: float,
    alpha: float = 1.0,
    beta: float = 0.0,
    out: ArrayLike | None = None,
) -> Reference:
    """Softmax attention over the matrix's pattern, on rows x columns or rows x heads x columns."""
    q, k, v = map(np.asarray, (query, key, value))
    fields = np.zeros((3, matrix.shape[0], *v.shape[1:]))
    for head in np.ndindex(v.shape[1:-1]):
        part = (slice(None), *head)
        fields[:, *part] = _attend(matrix, q[part], k[part], v[part], scale)
    return _scaled(
        Reference(fields[0], fields[1], fields[2], matrix.values.dtype), alpha, beta, out
    )


def _attend(
    matrix: Csr, query: NDArray[Any], key: NDArray[Any], value: NDArray[Any], scale: float
) -> tuple[Float64s, Float64s, Float64s]:
    """One head's result, magnitude and roundings."""
    rows = expand_offsets(matrix.offsets)

    def by_row(combine: np.ufunc, start: float, entries: Float64s) -> Float64s:
        combined = np.full(matrix.shape[0], start)
        combine.at(combined, rows, entries)
        return combined

    dots, sizes = _dots(matrix, query, key)
    weights = np.exp(scale * dots - by_row(np.maximum, -np.inf, scale * dots)[rows])
    weights /= by_row(np.add, 0.0, weights)[rows]
    mean = product(replace(matrix, values=weights), value)
    # A score's absolute error is its weight's relative one. Both sums of the quotient are off.
    score_roundings = by_row(np.maximum, 0.0, abs(scale) * sizes) * (query.shape[1] + 2)
    roundings = 2 * mean.roundings + score_roundings[:, None]
    if (dtype := matrix.values.dtype).itemsize == 2:  # A matrix unit takes rounded weights.
        roundings += float(ml_dtypes.finfo(dtype).eps) / 2 / float(np.finfo(np.float32).eps)
    return mean.exact, mean.magnitude, roundings


def _dots(matrix: Csr, lhs: NDArray[Any], rhs: NDArray[Any]) -> tuple[Float64s, Float64s]:
    """For each entry (i, j), `lhs[i] . rhs[j]`, and the sum of its terms' magnitudes."""
    rows, batch = expand_offsets(matrix.offsets), _GATHERED_ELEMENTS // (lhs.shape[1] + 1) + 1
    dots, sizes = np.empty(matrix.nnz), np.empty(matrix.nnz)
    for start in range(0, matrix.nnz, batch):
        entries = slice(start, start + batch)
        terms = lhs[rows[entries]].astype(np.float64) * rhs[matrix.columns[entries]]
        dots[entries], sizes[entries] = terms.sum(axis=1), np.abs(terms).sum(axis=1)
    return dots, sizes


def _scaled(sums: Reference, alpha: float, beta: float, y: ArrayLike | None) -> Reference:
    exact, magnitude = alpha * sums.exact, abs(alpha) * sums.magnitude
    if beta:
        if y is None:
            raise InputError(f"beta is {beta}, so the reference needs y")
        old = beta * np.asarray(y).astype(np.float64)
        exact, magnitude = exact + old, magnitude + np.abs(old)
    return replace(sums, exact=exact, magnitude=magnitude)


def _roundings(matrix: Csr, dense: Float64s, magnitude: Float64s) -> Float64s:
    """A row of n entries gets n: the bound for any order of addition.

    In a long row that would hide whole pieces gone missing. There it gets the bound for adding from
    left to right, the sum of the running sums, which grows as fast only where the terms do not
    cancel; and the square root of n, the size of a random walk, for other orders.
    """
    lengths = np.diff(matrix.offsets)
    roundings = np.empty_like(magnitude)
    roundings.T[...] = lengths
    for row in np.flatnonzero(lengths > _LONG_ROW):
        entries = slice(matrix.offsets[row], matrix.offsets[row + 1])
        terms = dense[matrix.columns[entries]].T * matrix.values[entries].astype(np.float64)
        running = np.abs(np.cumsum(terms, axis=-1)).sum(axis=-1) / magnitude[row]
        roundings[row] = np.fmin(lengths[row], running + np.sqrt(lengths[row]))
    return roundings


def _finite_max(array: Float64s) -> float:
    return float(np.max(array, initial=0.0, where=np.isfinite(array)))
