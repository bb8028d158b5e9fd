"""The functions that copy sparse matrices and dense arrays to a device."""

from collections.abc import Iterable
from typing import Any, SupportsIndex

from numpy.typing import ArrayLike, DTypeLike

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray, dlpack, torch_formats
from sparsewave.runtime.arrays.interop import exchanged_view
from sparsewave.runtime.arrays.streams import implied_stream
from sparsewave.runtime.calls.conversions import array_type, converted
from sparsewave.runtime.calls.operands import host_array
from sparsewave.runtime.calls.zero_copy import csr_view
from sparsewave.runtime.devices import Device, open_device
from sparsewave.runtime.io import read_matrix
from sparsewave.runtime.io.source import File
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.sparse.compilation import default_source
from sparsewave.sparse.matrix import SparseMatrix


def read(
    source: File | None = None,
    dtype: DTypeLike = "float32",
    device: str = "auto",
    format: str | None = None,
    *,
    path: File | None = None,
) -> SparseMatrix:
    """Reads a Matrix Market, `.npz`, Harwell-Boeing or `.smtx` file, compressed or not.

    `source`, also called `path`, is a path or an open file. The values are rounded to `dtype`, and
    the matrix goes to `device`. The contents show the format, except that lines of
    `row column [value]`, counted from 0, need `format="edges"`.

        A = sparse.read("roads.txt.gz", dtype="float64", format="edges")
    """
    file = path if source is None else source
    if file is None or (source is not None and path is not None):
        raise InputError("read takes one file, as source or as path")
    opened = open_device(device)
    return _on(opened, read_matrix(file, dtype, format))


def upload(matrix: Any, dtype: DTypeLike | None = None, device: str = "auto") -> SparseMatrix:
    """Copies a SciPy sparse array or matrix, or a PyTorch COO, CSR or CSC tensor, to `device`.

    With no `dtype` it keeps its own float type. By default, a tensor on a GPU stays on that GPU.

        A = sparse.upload(scipy.sparse.eye_array(1000), dtype="float32")
    """
    if not torch_formats.is_tensor(matrix):
        return _on(open_device(device), Csr.from_scipy(matrix, dtype))
    rows, columns = torch_formats.coordinates(matrix)
    csr = Csr.from_coordinates(rows, columns, torch_formats.values(matrix), matrix.shape, dtype)
    if device == "auto" and matrix.is_cuda:
        device = torch_formats.gpu_name(matrix.device)
    return _on(open_device(device), csr)


def upload_csr(
    row_offsets: ArrayLike,
    column_indices: ArrayLike,
    values: ArrayLike,
    shape: Iterable[SupportsIndex],
    dtype: DTypeLike | None = None,
    device: str = "auto",
    *,
    plan: bool = True,
    stream: Any = None,
) -> SparseMatrix:
    """Copies CSR arrays from the host. A row's columns may be unsorted, and duplicates add up.

    `dtype` and `device` are as in `upload`.

    With `plan=False` the arrays are on a device, where they are checked on `stream`, and then used
    in place. That is faster for a structure that is used only once or twice.

        A = sparse.upload_csr([0, 2, 3], [0, 1, 1], [4.0, 1.0, 3.0], (2, 2))
    """
    if not plan:
        arrays = row_offsets, column_indices, values
        return SparseMatrix(csr_view(arrays, shape, dtype, device, stream, default_source))
    if place := dlpack.device_name_of(row_offsets):
        raise InputError(f"row_offsets is on {place}: pass plan=False, or arrays on the host")
    csr = Csr.from_arrays(row_offsets, column_indices, values, shape, dtype)
    return _on(open_device(device), csr)


def to_device(array: Any, dtype: DTypeLike | None = None, device: str = "auto") -> DeviceArray:
    """Returns a copy of a dense host array, or a view of a device array that speaks DLPack.

    A host array keeps its type, unless `dtype` names a float type, an integer type or bool.

        offsets = sparse.to_device([0, 2, 3], dtype="int32", device="hip:0")
    """
    place = dlpack.device_name_of(array)
    if place is None:
        host = host_array("array", array)
        return DeviceArray.from_numpy(open_device(device), converted(host, dtype))
    opened = open_device(place if device == "auto" else device)
    if place != opened.name:
        raise InputError(f"the array is on {place}, and is not copied to {opened}")
    shared = exchanged_view("array", array, opened, implied_stream(opened, [array]))
    if dtype is not None and array_type(dtype) != shared.dtype:
        raise InputError(f"the array has type {shared.dtype}, and is not converted to {dtype}")
    return shared


def _on(device: Device, csr: Csr) -> SparseMatrix:
    return SparseMatrix(Matrix.upload(csr, device, default_source))
