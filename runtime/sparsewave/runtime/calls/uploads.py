"""Makes a matrix of a caller's arrays or sparse matrix, from whatever library they come."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray, torch_formats
from sparsewave.runtime.arrays.interop import cached_view
from sparsewave.runtime.arrays.streams import handle_of, implied_stream
from sparsewave.runtime.calls.conversions import is_integral
from sparsewave.runtime.calls.operands import is_on_device
from sparsewave.runtime.calls.zero_copy import device_of, shared
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution import parts
from sparsewave.runtime.execution.setup import Setup
from sparsewave.runtime.kernels.source import LazySource
from sparsewave.runtime.matrices import scipy_formats
from sparsewave.runtime.matrices.values import checked_values, chosen_type, complex_type, part_type
from sparsewave.runtime.patterns.intake import GivenEntries, GivenIndices, readable_values
from sparsewave.runtime.patterns.matrix import Matrix, Parts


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
    ) -> Parts:
        """Returns a copy. The device `auto` is that of the arrays, if they are on one."""
        arrays = [self.rows.array, self.columns.array, self.values]
        placed = next(filter(is_on_device, arrays), None) if device == "auto" else None
        opened = open_device(device) if placed is None else device_of("an array", placed)
        setup = Setup(opened, kernels)
        entries = entries_for(setup, self.rows, self.columns, self.shape, stream)
        values = reachable(setup, "values", self.values, stream)
        if not isinstance(values, DeviceArray):
            values = checked_values("values", values, may_be_complex=True)
        chosen = chosen_type(values.dtype, dtype)
        real, *imaginary = parts_of_values(setup, values, chosen)
        matrix = Matrix.of_entries(setup, entries, real, part_type(chosen))
        order = matrix.pattern.given_order
        rounded = (order.rounded(setup, readable_values(each), matrix.dtype) for each in imaginary)
        return matrix, *map(matrix.adopting, rounded)


def parts_of_values(setup: Setup, values: Any, dtype: np.dtype[Any]) -> Sequence[Any]:
    """Returns as many parts as `dtype` has, of an array on the host or the device."""
    if dtype.kind != "c":
        return [values]
    if not isinstance(values, DeviceArray):
        return values.real, values.imag
    if not values.is_contiguous or is_integral(values.dtype):
        return parts_of_values(setup, values.to_numpy(), dtype)
    return parts.split(setup, parts.converted(setup, values, complex_type(values.dtype)))


def indices_of(tensor: Any) -> tuple[GivenIndices, GivenIndices]:
    """Returns the rows and the columns of a sparse tensor."""
    layout, *arrays = torch_formats.indices(tensor)
    if layout == "bsr":
        offsets, lefts = map(torch_formats.host_array, arrays)
        blocks, shape = tensor.values(), tuple(tensor.shape)
        arrays = [*scipy_formats.block_coordinates(offsets, lefts, blocks, shape)]
    rows, columns = GivenIndices.of_coordinates(*arrays)
    if layout == "csr":
        rows = rows._replace(name="the row offsets", are_offsets=True)
    if layout == "csc":
        columns = columns._replace(name="the column offsets", are_offsets=True)
    return rows, columns


def entries_for(
    setup: Setup,
    rows: GivenIndices,
    columns: GivenIndices,
    shape: Iterable[SupportsIndex],
    stream: Any = None,
) -> GivenEntries:
    """Returns the caller's entries, in arrays that the set-up's stream or the host can read."""
    rows, columns = (
        GivenIndices(name, reachable(setup, name, array, stream), axis, are_offsets)
        for name, array, axis, are_offsets in (rows, columns)
    )
    return GivenEntries.of(rows, columns, shape)


def reachable(setup: Setup, name: str, given: Any, stream: Any = None) -> Any:
    """Returns an array that the set-up can read. One on another device goes by the host."""
    given, device = torch_formats.readable(given), setup.device
    if (
        stream is None
        and (view := cached_view(given, setup.stream))
        and view.layout.device is device
    ):
        return view
    if not is_on_device(given):
        return given
    own = device_of(name, given)
    handle = implied_stream(own, [given]) if stream is None else handle_of(stream)
    array = shared(name, given, own, handle)
    if own is not device or handle != setup.stream:
        own.synchronize(handle)
    return array if own is device else array.to_numpy()
