"""Products with more than `size` entries or outputs, quick to make and to check in full.

Each repeats a few rows of small integers, so results are exact. The period is no power of two, so
an address that wraps meets other numbers.
"""

import numpy as np

from sparsewave import sparse
from sparsewave.bundle.request import Operand, Request
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import DEFAULT_STREAM, open_device
from sparsewave.runtime.execution import routines
from sparsewave.runtime.execution.launcher import Launcher
from sparsewave.runtime.formats import planner
from sparsewave.runtime.formats.mappings import FOR_VECTORS
from sparsewave.runtime.operations import builtin, catalog
from sparsewave.sparse.compilation import default_source
from tests.support.trials import Inputs

SPMV_MAPPINGS = FOR_VECTORS
SPMM_MAPPINGS = ("auto", "thread-per-output")
_WIDTH = 2048
_PERIODS_PER_READ = 512
_SHORT_ROWS = Inputs().sparse([0, 1, 3, 0, 2, 1, 0])
_LONG_ROWS = Inputs().sparse([500, 0, 499, 512, 3, 497, 500])
_X = Inputs().numbers(_LONG_ROWS.shape[1])


def requests(target):
    """The products of float32 are among the defaults."""
    yield from (_spmv_request(target, mapping) for mapping in SPMV_MAPPINGS)
    [workload] = catalog.workloads(builtin.spmv, "f16", "i64")
    yield from (*planner.catalog(workload, target), *routines.catalog(target, ["f16"], ["i64"]))


def check_spmm(device, size, mapping):
    periods, opened = _periods(size, 7 * _WIDTH), open_device(device)
    b = Inputs().numbers(_SHORT_ROWS.shape[1], _WIDTH).astype(np.float32)
    with (
        sparse.upload_csr(*_repeated(_SHORT_ROWS, periods), np.float32, device) as A,
        _poisoned(opened, A.shape[0], _WIDTH) as c,
    ):
        sparse.spmm(A, b, out=c, mapping=mapping)
        expected = (_SHORT_ROWS @ b).astype(np.float32)
        buffer = np.empty((_PERIODS_PER_READ, *expected.shape), np.float32)
        for first in range(0, periods, len(buffer)):
            part = buffer[: periods - first]
            opened.read(part, c.address + first * expected.nbytes)
            assert (part == expected).all(), f"wrong from row {first * len(expected):,} on"


def check_spmv_kernel(device, size, mapping):
    """The dialect's operation, on arrays that only ever exist on the device."""
    periods, opened = _periods(size, _LONG_ROWS.nnz), open_device(device)
    offsets, request = _offsets(_LONG_ROWS, periods), _spmv_request(opened.target, mapping)
    operands = {
        "offsets": DeviceArray.from_numpy(opened, offsets),
        "columns": _tiled(opened, _LONG_ROWS.indices.astype(np.int64), periods),
        "values": _tiled(opened, _LONG_ROWS.data.astype(np.float32), periods),
        "x": DeviceArray.from_numpy(opened, _X.astype(np.float32)),
        "y": _poisoned(opened, len(offsets) - 1),
    }
    Launcher(opened, request, default_source().program(request))(operands)
    np.testing.assert_array_equal(operands["y"].to_numpy(), np.tile(_LONG_ROWS @ _X, periods))


def check_planned_spmv(device, size):
    """All the way from the host, in f16 to save its memory."""
    periods = _periods(size, _LONG_ROWS.nnz)
    with sparse.upload_csr(*_repeated(_LONG_ROWS, periods), device=device) as A:
        y = A @ _X.astype(np.float16)
    np.testing.assert_array_equal(y, np.tile((_LONG_ROWS @ _X).astype(np.float16), periods))


def _periods(size, each):
    return size // each + 100


def _offsets(rows, periods):
    return np.append(0, np.tile(np.diff(rows.indptr), periods).cumsum(dtype=np.int64))


def _repeated(rows, periods):
    columns, values = rows.indices.astype(np.int16), rows.data.astype(np.float16)
    shape = (rows.shape[0] * periods, rows.shape[1])
    return _offsets(rows, periods), np.tile(columns, periods), np.tile(values, periods), shape


def _tiled(device, period, periods):
    array, done = DeviceArray.empty(device, (len(period) * periods,), period.dtype), period.nbytes
    device.write(array.address, period)
    while done < array.nbytes:
        count = min(done, array.nbytes - done)
        device.copy(array.address + done, array.address, count, DEFAULT_STREAM)
        done += count
    return array


def _poisoned(device, *shape):
    array = DeviceArray.empty(device, shape, np.float32)
    device.fill(array.address, 0xFF, array.nbytes, DEFAULT_STREAM)
    return array


def _spmv_request(target, mapping):
    structure = (Operand(name, "i64") for name in ("offsets", "columns"))
    operands = (*structure, *(Operand(name, "f32") for name in ("values", "x", "y")))
    return Request("spmv", operands, target, options={"spmv-mapping": mapping})
