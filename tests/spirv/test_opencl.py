"""The OpenCL device, and the operations on it."""

import json
import os
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse

from sparsewave import sparse
from sparsewave.bundle.chips import Target
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.devices import DeviceError, open_device
from sparsewave.runtime.io import read_matrix
from sparsewave.tools import run
from tests.runtime.devices import test_device
from tests.support.operation_cases import CASES
from tests.support.product_cases import Sddmm, Spmm, check, dense
from tests.support.reference_planner import check_random_layouts
from tests.support.spirv import opencl_device
from tests.support.spmv_cases import assert_product, matrix_with, upload, vector

# PoCL takes long to build a kernel. Between them, these have every operation, mapping and type.
CHOSEN = [
    "spmv-thread-per-row-f32",
    "spmv-wave-per-row-1024-bf16",
    "spmv-block-per-row-192-f64",
    "spmv-thread-per-position-33-7-segmented",
    "spmv-wave-per-position-192-f64",
    "spmm-thread-per-output-f64",
    "spmm-wave-per-row-tile-1-f16",
    "spmm-thread-per-position-f32",
    "spmv-auto-f32",
    "spmm-auto-f32",
    "coo_spmv-f16",
    "bsr_spmm-3-f32",
    "sddmm-f32",
    "row_max-max-f16",
    "map_exp",
    "add-add-100-f32",
    "gather-bf16",
    "keyed_sum-sum-f32",
]


@pytest.fixture
def device():
    return opencl_device()


@pytest.mark.parametrize("name", CHOSEN)
def test_matches_numpy(device, name):
    (case,) = (case for case in CASES if str(case).startswith(name))
    case.check(open_device(device).target, device)


@pytest.fixture(scope="module", params=["generated", "wiki-Vote"])
def matrix(request):
    """Each has empty rows, and rows that are longer than a block."""
    if request.param == "generated":
        return matrix_with([0, 0, 1, 9, 0, 40, 300, 9000, *[0, 3] * 200, 0], 9000, "float32")
    path = Path(os.environ.get("SPARSEWAVE_MATRICES", ""), "real", "wiki-Vote.mtx.gz")
    if not path.exists():
        pytest.skip("SPARSEWAVE_MATRICES does not name the folder of real matrices")
    csr = read_matrix(path, "float32")
    assert np.count_nonzero(np.diff(csr.offsets) == 0) == 1005
    return csr


@pytest.mark.parametrize("mapping", ["auto", "thread-per-row"])
def test_spmv_with_empty_rows(device, matrix, mapping):
    x = vector(matrix.shape[1], "float32")
    y = sparse.to_device(np.full(matrix.shape[0], np.nan, "float32"), device=device)
    sparse.spmv(upload(matrix, device), x, out=y, mapping=mapping)
    assert_product(y, matrix, x)


@pytest.mark.parametrize("operation", [Spmm, Sddmm])
def test_spmm_and_sddmm_with_empty_rows(device, matrix, operation):
    check(operation, matrix, dense(operation.shapes(matrix, 8)[0], "float32"), device)


def test_entries_are_sorted_merged_and_packed(device):
    random = np.random.default_rng(0)
    places = (random.random((2, 9000)) ** 4 * 2500).astype(int)
    given = scipy.sparse.coo_array((np.ones(9000, "float32"), places), (2500, 2500))
    A = sparse.upload(given, device=device).T
    assert (A.to_scipy() != given.T).nnz == 0
    check_random_layouts(A, random)


def test_sparsewave_run(device, capsys):
    example = Path(__file__).parents[2] / "examples/divisors.mtx"
    arguments = [str(example), "--device=opencl", "--mapping=thread-per-row", "--json"]
    assert run.main(arguments) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["device"], report["correct"], report["seconds"]) == ("opencl:0", True, None)


opened = test_device.opened
test_streams = test_device.test_fills_and_copies_follow_their_stream
test_threads = test_device.test_a_new_thread_can_use_it
test_memory = test_device.test_running_out_of_memory_leaves_it_usable


def test_what_it_cannot_do_is_refused(opened):
    with pytest.raises(DeviceError, match="opencl:0 cannot reach host memory"):
        opened.register(np.zeros(4))
    with pytest.raises(BufferError, match="an array on opencl:0 cannot be shared"):
        sparse.to_device(np.zeros(4), device=opened.name).__dlpack__()
    with pytest.raises(InputError, match="not a SPIR-V module"):
        opened.load(b"\x7fELF", "kernel")
    with pytest.raises(DeviceError, match="opencl:99: the number of OpenCL devices in sight"):
        open_device("opencl:99")
    with pytest.raises(InputError, match="the kernel is for gfx942, but opencl:0 is a spirv"):
        CASES[0].check(Target.of("gfx942"), opened.name)


def test_without_pyopencl_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    monkeypatch.delitem(sys.modules, "sparsewave.runtime.devices.opencl", raising=False)
    with pytest.raises(DeviceError, match="cannot use opencl:7: .*'pip install pyopencl'"):
        open_device("opencl:7")
