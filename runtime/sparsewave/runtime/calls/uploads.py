"""Makes a matrix of a caller's arrays or sparse matrix, from whatever library they come."""

from collections.abc import Iterable
from typing import Any, NamedTuple, SupportsIndex

from numpy.typing import DTypeLike

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import torch_formats
from sparsewave.runtime.arrays.streams import handle_of, implied_stream
from sparsewave.runtime.calls.operands import is_on_device
from sparsewave.runtime.calls.zero_copy import device_of, shared
from sparsewave.runtime.devices import Device, open_device
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.kernels.source import LazySource
from sparsewave.runtime.matrices import scipy_formats
from sparsewave.runtime.patterns.intake import GivenEntries, GivenIndices
from sparsewave.runtime.patterns.matrix import Matrix


class GivenMatrix(NamedTuple):
    """A matrix as its caller has it. Nothing is checked yet."""

    rows: GivenIndices
    columns: GivenIndices
    values: Any
    shape: Iterable[SupportsIndex]

    @staticmethod
    def of(matrix: Any) -> "GivenMatrix":
        """Takes apart a sparse matrix of SciPy, CuPy or PyTorch."""
        if torch_formats.is_tensor(matrix):
            return GivenMatrix(*indices_of(matrix), torch_formats.values(matrix), matrix.shape)
        is_cupy = type(matrix).__module__.startswith("cupyx.scipy.sparse")
        if not is_cupy:
            scipy_formats.check_sparse(matrix)
        elif matrix.format not in ("csr", "csc", "coo"):
            raise InputError(f"CuPy's format '{matrix.format}' is unsupported; convert it to CSR")
        if matrix.format == "csr":
            return GivenMatrix(
                *GivenIndices.of_csr(matrix.indptr, matrix.indices), matrix.data, matrix.shape
            )
        if matrix.format == "csc":
            columns = GivenIndices("indptr", matrix.indptr, "column", are_offsets=True)
            rows = GivenIndices("indices", matrix.indices, "row")
            return GivenMatrix(rows, columns, matrix.data, matrix.shape)
        *coordinates, values = scipy_formats.coordinates(matrix)
        return GivenMatrix(*GivenIndices.of_coordinates(*coordinates), values, matrix.shape)

    def uploaded(
        self, dtype: DTypeLike | None, device: str, stream: Any, kernels: LazySource
    ) -> Matrix:
        """Returns a copy. The device `auto` is that of the arrays, if they are on one."""
        arrays = [self.rows.array, self.columns.array, self.values]
        placed = next(filter(is_on_device, arrays), None) if device == "auto" else None
        opened = open_device(device) if placed is None else device_of("an array", placed)
        entries = entries_on(opened, self.rows, self.columns, self.shape, stream)
        values = _reachable(opened, "values", self.values, stream)
        return Matrix.of_entries(Setup(opened, kernels), entries, values, dtype)


def indices_of(tensor: Any) -> tuple[GivenIndices, GivenIndices]:
    """Returns the rows and the columns of a sparse tensor."""
    layout, *arrays = torch_formats.indices(tensor)
    rows, columns = GivenIndices.of_coordinates(*arrays)
    if layout == "csr":
        rows = rows._replace(name="the row offsets", are_offsets=True)
    if layout == "csc":
        columns = columns._replace(name="the column offsets", are_offsets=True)
    return rows, columns


def entries_on(
    device: Device,
    rows: GivenIndices,
    columns: GivenIndices,
    shape: Iterable[SupportsIndex],
    stream: Any = None,
) -> GivenEntries:
    """Returns entries that set-up on `device` can read, on any stream."""
    rows, columns = (
        each._replace(array=_reachable(device, each.name, each.array, stream))
        for each in (rows, columns)
    )
    return GivenEntries.of(rows, columns, shape)


def _reachable(device: Device, name: str, given: Any, stream: Any) -> Any:
    """Waits for an array on a device. One that is on another than `device` goes by the host."""
    if not is_on_device(given := torch_formats.readable(given)):
        return given
    own = device_of(name, given)
    handle = implied_stream(own, [given]) if stream is None else handle_of(stream)
    array = shared(name, given, own, handle)
    own.synchronize(handle)
    return array if own is device else array.to_numpy()
