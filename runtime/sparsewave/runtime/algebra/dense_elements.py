"""Arithmetic in which a canonical matrix meets a dense array, or gives one."""

from typing import NamedTuple

from sparsewave.bundle.elements import accumulator_of, element_of
from sparsewave.runtime.algebra.entrywise import structure
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.patterns.matrix import Matrix

_PATTERN, _DENSE = "offsets columns: I[:]", ("dense: V[:]", "row_step column_step: index")
_SAMPLE = Routine("sample_dense", _PATTERN, *_DENSE, samples="V[:]")
_ADD = Routine("add_dense", _PATTERN, *_DENSE, values="V[:]", weight="A", total="V[:,:]")
_DIAGONAL = Routine(
    "read_diagonal", _PATTERN, values="V[:]", row="index", column="index", diagonal="V[:]"
)
_SUM = Routine("sum_shares", terms="V[:]", sums="A[:]")
_TERMS_PER_BLOCK, _MOST_BLOCKS = 2048, 1024


class Broadcast(NamedTuple):
    """A dense operand, as a vector with the step that a row and a column each take in it."""

    dense: DeviceArray
    row_step: int = 0
    column_step: int = 0

    @staticmethod
    def of(array: DeviceArray) -> "Broadcast":
        """Takes a contiguous array of at most two dimensions."""
        *_, rows, columns = 1, 1, *array.shape
        return Broadcast(array.reshaped((rows * columns,)), columns * (rows > 1), int(columns > 1))


def sampled(matrix: Matrix, dense: Broadcast) -> DeviceArray:
    """Returns the dense element at each stored entry."""
    setup = matrix.pattern.setup
    samples = setup.empty(matrix.nnz, element_of(matrix.dtype))
    setup.run(_SAMPLE, **structure(matrix), **dense._asdict(), samples=samples)
    return samples


def plus(matrix: Matrix, weight: float, dense: Broadcast) -> DeviceArray:
    """Returns `matrix + weight * dense`."""
    total = DeviceArray.empty(matrix.device, matrix.shape, matrix.dtype)
    stored = {**structure(matrix), "values": matrix.values.on_device}
    matrix.pattern.setup.run(_ADD, **stored, weight=weight, **dense._asdict(), total=total)
    return total


def densified(matrix: Matrix) -> DeviceArray:
    return plus(matrix, 1.0, Broadcast(matrix.pattern.setup.zeros(1, element_of(matrix.dtype))))


def diagonal(matrix: Matrix, offset: int = 0) -> DeviceArray:
    """Returns the diagonal that lies `offset` columns to the right of the main one."""
    setup, (rows, columns) = matrix.pattern.setup, matrix.shape
    row, column = min(max(-offset, 0), rows), min(max(offset, 0), columns)
    found = setup.empty(min(rows - row, columns - column), element_of(matrix.dtype))
    stored = {**structure(matrix), "values": matrix.values.on_device}
    setup.run(_DIAGONAL, **stored, row=row, column=column, diagonal=found)
    return found


def total(setup: Setup, terms: DeviceArray) -> float:
    """Waits for a vector's sum, whose order of additions depends only on the length."""
    for blocks in (min(terms.shape[0] // _TERMS_PER_BLOCK + 1, _MOST_BLOCKS), 1):
        sums = setup.empty(blocks, accumulator_of(element_of(terms.dtype)))
        setup.run(_SUM, terms=terms, sums=sums)
        terms = sums
    return float(setup.read(terms)[0])
