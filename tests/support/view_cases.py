"""Makes zero-copy views (`plan=False`), sound and faulty, and checks their products."""

import functools
from dataclasses import replace

import numpy as np

from sparsewave import sparse
from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.formats import csr_schedules
from sparsewave.runtime.patterns import views
from sparsewave.tools.running import reference
from tests.support.product_cases import assert_right, dense
from tests.support.spmv_cases import matrix_with
from tests.support.workloads import workload_of

SOUND = {"row_offsets": [0, 2, 2, 3], "column_indices": [3, 0, 1], "values": [1.0, 2.0, 3.0]}
LONG = {"row_offsets": range(5001), "column_indices": [0] * 5000, "values": [1.0] * 5000}
FAULTS = {
    "too few offsets": {"row_offsets": [0, 2, 3]},
    "no offsets": {"row_offsets": []},
    "a late start": {"row_offsets": [1, 2, 2, 3]},
    "a step back": {"row_offsets": [0, 2, 1, 3]},
    "a step that wraps around": {"row_offsets": [0, -(2**31), 2**31 - 1, 3]},
    "a negative offset": {"row_offsets": [0, -1, 2, 3]},
    "an early end": {"row_offsets": [0, 2, 2, 2]},
    "a late end": {"row_offsets": [0, 2, 2, 2**31 - 1]},
    "entries but no rows": {"row_offsets": [0], "shape": (0, 4)},
    "too few values": {"values": [1.0, 2.0]},
    "a negative column": {"column_indices": [3, -1, 1]},
    "a column too far": {"column_indices": [3, 0, 4]},
    "a negative dimension": {"shape": (3, -4)},
    "the last of many columns": {**LONG, "column_indices": [0] * 4999 + [1], "shape": (5000, 1)},
    "a step back between blocks": {
        **LONG,
        "row_offsets": [*range(4096), 4094, *range(4097, 5001)],
        "shape": (5000, 1),
    },
}
TYPES = [MatrixTypes("f16", "i32"), MatrixTypes("bf16", "i64"), MatrixTypes("f64", "i64")]
TYPES_WIDTH = 24


def requests(target):
    """Those of the cases that a default pack may lack."""
    for types in TYPES:
        csr = matrix_with([1], 1, types.value)
        csr = replace(csr, columns=csr.columns.astype(dtype_of(types.index)))
        yield from csr_schedules.kernels_for(
            workload_of("spmm", csr, TYPES_WIDTH), target
        ).requests()


def forget_views(monkeypatch):
    """Views that are alike share their plans and launches. New ones now share none with old."""
    monkeypatch.setattr(views, "_history_of", functools.cache(views._history_of.__wrapped__))


def force_traversal(monkeypatch, traversal):
    """Either is right for any matrix. The choice is only about speed."""
    forget_views(monkeypatch)
    name, limit = {"merge-path": ("MOST_THREADS", -1), "rowwise": ("_BRIEF_WALK", 2**63)}[traversal]
    monkeypatch.setattr(csr_schedules, name, limit)


def on(device, *arrays):
    return [DeviceArray.from_numpy(open_device(device), array) for array in arrays]


def view_of(csr, device, index=np.int32):
    arrays = on(device, csr.offsets.astype(index), csr.columns.astype(index), csr.values)
    return sparse.upload_csr(*arrays, csr.shape, plan=False)


def check(A, csr, width, device):
    (b,) = dense([(csr.shape[1], width)], csr.values.dtype)
    expected = reference.product(csr, b)
    b, out = on(device, b, expected.poison())
    assert_right(sparse.spmm(A, b, out=out), expected)
    return out.to_numpy()
