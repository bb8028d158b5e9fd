"""The functions that copy sparse matrices and dense arrays to a device."""

from collections.abc import Iterable
from typing import Any, SupportsIndex

from numpy.typing import DTypeLike

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray, dlpack
from sparsewave.runtime.arrays.interop import exchanged_view
from sparsewave.runtime.arrays.streams import implied_stream
from sparsewave.runtime.calls.conversions import array_type, converted
from sparsewave.runtime.calls.operands import host_array
from sparsewave.runtime.calls.uploads import GivenMatrix
from sparsewave.runtime.calls.zero_copy import csr_view
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.io import read_matrix
from sparsewave.runtime.io.source import File
from sparsewave.runtime.patterns.intake import GivenIndices
from sparsewave.sparse.compilation import default_source
from sparsewave.sparse.matrix import SparseMatrix


def read(
    source: File | None = None,
    dtype: DTypeLike | None = None,
    device: str = "auto",
    format: str | None = None,
    *,
    path: File | None = None,
) -> SparseMatrix:
    """Reads a Matrix Market, `.npz`, Harwell-Boeing or `.smtx` file, compressed or not.

    `source`, also called `path`, is a path or an open file. The values are rounded to `dtype`, by
    default float32 or complex64, and the matrix goes to `device`. The contents show the format,
    except that lines of `row column [value]`, counted from 0, need `format="edges"`.

        A = sparse.read("roads.txt.gz", dtype="float64", format="edges")
    """
    file = path if source is None else source
    if file is None or (source is not None and path is not None):
        raise InputError("read takes one file, as source or as path")
    opened = open_device(device)
    csr = read_matrix(file, dtype, format)
    return upload_csr(csr.offsets, csr.columns, csr.values, csr.shape, device=opened.name)


def upload(matrix: Any, dtype: DTypeLike | None = None, device: str = "auto") -> SparseMatrix:
    """Copies a sparse matrix of SciPy, CuPy or PyTorch to `device`.

    With no `dtype` it keeps its own float or complex type. By default, a matrix on a GPU stays on
    that GPU, and does not pass through the host.

        A = sparse.upload(scipy.sparse.eye_array(1000), dtype="float32")
    """
    return SparseMatrix(*GivenMatrix.of(matrix).uploaded(dtype, device, None, default_source))


def upload_csr(
    row_offsets: Any,
    column_indices: Any,
    values: Any,
    shape: Iterable[SupportsIndex],
    dtype: DTypeLike | None = None,
    device: str = "auto",
    *,
    plan: bool = True,
    stream: Any = None,
) -> SparseMatrix:
    """Copies CSR arrays. A row's columns may be unsorted, and duplicates add up.

    `dtype` and `device` are as in `upload`. Arrays on a device are read after the work on `stream`.

    With `plan=False` the arrays must be on a device, where they are checked and then used
    in place. That is faster for a structure that is used only once or twice.

        A = sparse.upload_csr([0, 2, 3], [0, 1, 1], [4.0, 1.0, 3.0], (2, 2))
    """
    if not plan:
        arrays = row_offsets, column_indices, values
        return SparseMatrix(csr_view(arrays, shape, dtype, device, stream, default_source))
    given = GivenMatrix(*GivenIndices.of_csr(row_offsets, column_indices), values, shape)
    return SparseMatrix(*given.uploaded(dtype, device, stream, default_source))


def to_device(array: Any, dtype: DTypeLike | None = None, device: str = "auto") -> DeviceArray:
    """Returns a copy of a dense host array, or a view of a device array that speaks DLPack.

    A host array keeps its type, unless `dtype` names a float, complex or integer type, or bool.

        offsets = sparse.to_device([0, 2, 3], dtype="int32", device="hip:0")
    """
    place = dlpack.device_name_of(array)
    if place is None:
        host = host_array("array", array, may_be_complex=True)
        return DeviceArray.from_numpy(open_device(device), converted(host, dtype))
    opened = open_device(place if device == "auto" else device)
    if place != opened.name:
        raise InputError(f"the array is on {place}, and is not copied to {opened}")
    shared = exchanged_view("array", array, opened, implied_stream(opened, [array]))
    if dtype is not None and array_type(dtype) != shared.dtype:
        raise InputError(f"the array has type {shared.dtype}, and is not converted to {dtype}")
    return shared
