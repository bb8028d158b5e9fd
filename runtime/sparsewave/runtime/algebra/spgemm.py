"""The product of two sparse matrices: a symbolic phase for its pattern, then a numeric one."""

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.algebra.entrywise import structure
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.matrices.structure import index_type
from sparsewave.runtime.patterns.matrix import Matrix

_PATTERNS = "left_offsets left_columns right_offsets right_columns: I[:]"
_OFFSETS = Routine("spgemm_offsets", _PATTERNS, offsets="i64[:]")
_COLUMNS = Routine("spgemm_columns", _PATTERNS, offsets="i64[:]", columns="K[:]")
_SUMS = Routine(
    "spgemm_sums",
    _PATTERNS,
    "offsets columns: K[:]",
    "left_values right_values values: V[:]",
    dropped="i32[:]",
)


def multiply(
    left: Matrix, right: Matrix, mask: Matrix | None = None, like: Matrix | None = None
) -> Matrix:
    """Returns `left @ right`, on the pattern of `mask` or else of `like` if either is given.

    The matrices are canonical and fit together, and the two factors have one type.
    """
    setup, element = left.pattern.setup, element_of(left.dtype)
    shape, index = (left.shape[0], right.shape[1]), max(left.pattern.index, right.pattern.index)
    patterns = structure(left, "left_") | structure(right, "right_")
    patterns = {name: setup.converted(array, index) for name, array in patterns.items()}
    factors = {"left_values": left.values.on_device, "right_values": right.values.on_device}

    def sums(offsets: DeviceArray, columns: DeviceArray, dropped: DeviceArray) -> DeviceArray:
        values = setup.empty(columns.shape[0], element)
        result = {"offsets": offsets, "columns": columns, "values": values}
        setup.run(_SUMS, **patterns, **factors, **result, dropped=dropped)
        return values

    if (model := mask or like) is None:
        offsets, columns = _pattern_of_product(setup, patterns, shape)
        values = sums(offsets, columns, setup.empty(0, "i32"))
        return Matrix.of_csr(setup, offsets, columns, values, shape)
    dropped = setup.zeros(0 if mask else 1, "i32")
    values = sums(**structure(model), dropped=dropped)
    if any(setup.read(dropped)):
        raise InputError(
            "like lacks entries that A @ B has, so it is not a product of the same patterns; "
            "to compute only its entries, pass it as mask"
        )
    return model.adopting(values)


def _pattern_of_product(
    setup: Setup, patterns: dict[str, DeviceArray], shape: tuple[int, int]
) -> tuple[DeviceArray, DeviceArray]:
    """Returns the offsets and the columns, in the narrower type that can count the entries."""
    offsets = setup.empty(shape[0] + 1)
    setup.run(_OFFSETS, **patterns, offsets=offsets)
    [nnz] = setup.read(offsets, -1)
    index = index_type(*shape, nnz)
    columns = setup.empty(nnz, index)
    setup.run(_COLUMNS, **patterns, offsets=offsets, columns=columns)
    return setup.converted(offsets, index), columns
