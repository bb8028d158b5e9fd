"""Runs one operation on any device, and compares what it wrote with NumPy's or SciPy's result.

The inputs are small integers, so every sum is exact in its accumulator whatever its order, and
results must match exactly. The long rows add up to more than f16 and bf16 can count to.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
import scipy.sparse

from sparsewave.bundle.elements import accumulator_of, dtype_of, element_of
from sparsewave.bundle.request import Operand, Request, scalar
from sparsewave.tools.running.reference import Reference
from tests.support.launch import launch

COLUMNS = 640
THRESHOLDS = [length + step for length in (32, 64, 192, 256) for step in (-1, 0, 1)]
ROW_LENGTHS = [0, 0, 1, 2, *THRESHOLDS, 0, 0, 0, 600, 5, 3, 0, 0]
SHORT_ROW_LENGTHS = [0, 0, 1, 31, 32, 33, 0, 0, 65, 300, 2, 0]
SPARE = 70


@dataclass(frozen=True)
class Inputs:
    """Makes operands in one choice of types and layout."""

    element: str = "f32"
    index: str = "i32"
    layout: str = "dynamic"
    """Or "static", for shapes in the types; or "strided", for gaps and column-major order."""
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def numbers(self, *shape):
        return self.random.integers(-3, 8, shape).astype(np.float64)

    def sparse(self, lengths, columns=COLUMNS):
        """Sorted rows of those lengths. In f64 their values need more bits than f32 has."""
        rows = [np.sort(self.random.choice(columns, n, replace=False)) for n in lengths if n]
        values = self.random.integers(1, 8, sum(lengths)) * (1 + 2**-30 * (self.element == "f64"))
        indices = np.concatenate([np.zeros(0, int), *rows])
        return scipy.sparse.csr_array(
            (values, indices, np.cumsum([0, *lengths])), shape=(len(lengths), columns)
        )

    def matrices(self, lengths=ROW_LENGTHS):
        """One with those rows; then, if shapes may vary, no entries, no columns and no rows."""
        yield self.sparse(lengths)
        if self.layout == "dynamic":
            yield from (self.sparse([0] * 3, 4), self.sparse([0] * 3, 0), self.sparse([], 4))

    def floats(self, array):
        return self._laid_out(np.asarray(array).astype(dtype_of(self.element)))

    def indices(self, array):
        return self._laid_out(np.asarray(array).astype(dtype_of(self.index)))

    def output(self, *shape):
        return self.floats(np.full(shape, np.nan))

    def csr(self, matrix, prefix=""):
        """With spare capacity, full of what would fault or show if it were used."""
        return {
            f"{prefix}offsets": self.indices(matrix.indptr),
            f"{prefix}columns": self.indices(padded(matrix.indices, 30000)),
            f"{prefix}values": self.floats(padded(matrix.data, np.nan)),
        }

    def _laid_out(self, array):
        if self.layout != "strided":
            return array
        spread = np.zeros([2 * extent + 1 for extent in array.shape], array.dtype, order="F")
        view = spread[(slice(1, None, 2),) * array.ndim]
        view[...] = array
        return view


def padded(array, filler):
    return np.concatenate([array, np.full(SPARE, filler)])


@dataclass(frozen=True)
class Trial:
    """One run: the operands in order, and what those that are written must hold afterwards."""

    operands: dict
    expected: dict


@dataclass(frozen=True)
class Case:
    operation: str
    trials: Callable[[Inputs], Iterator[Trial]]
    element: str = "f32"
    index: str = "i32"
    layout: str = "dynamic"
    options: dict = field(default_factory=dict)
    attributes: dict = field(default_factory=dict)
    body: str | None = None
    """With T for the element type."""
    tolerance: float = 0

    def __str__(self):
        settings = [*self.attributes.values(), *self.options.values()]
        parts = [self.trials.__name__, *settings, self.element, self.index, self.layout]
        return "-".join(map(str, parts))

    def requests(self, target):
        return [self._request(trial, target) for trial in self._trials()]

    def check(self, target, device=None, program=None, source=None):
        for trial in self._trials():
            request = self._request(trial, target)
            launch(
                request, device, source.program(request) if source else program, **trial.operands
            )
            for name, expected in trial.expected.items():
                self._compare(name, trial.operands[name], expected)

    @np.errstate(over="ignore")
    def _compare(self, name, actual, expected):
        if isinstance(expected, Reference):
            comparison = expected.compare(actual)
            assert comparison.is_right, f"{name}: {comparison}"
            return
        rounded = np.asarray(expected).astype(actual.dtype).astype(np.float64)
        np.testing.assert_allclose(
            actual.astype(np.float64), rounded, self.tolerance, err_msg=name, strict=True
        )

    def _trials(self):
        return self.trials(Inputs(self.element, self.index, self.layout))

    def _request(self, trial, target):
        operands = tuple(self._operand(*item) for item in trial.operands.items())
        body = self.body and self.body.replace("T", self.element)
        return Request(self.operation, operands, target, self.attributes, self.options, body)

    def _operand(self, name, value):
        if not isinstance(value, np.ndarray):
            return scalar(name, "index" if isinstance(value, int) else accumulator_of(self.element))
        dynamic = (None,) * value.ndim
        return Operand(
            name,
            self.index if value.dtype.kind == "i" else element_of(value.dtype),
            value.shape if self.layout == "static" else dynamic,
            dynamic if self.layout == "strided" else None,
        )
