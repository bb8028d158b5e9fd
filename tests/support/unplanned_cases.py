"""Products with no plan, on hard inputs. A test module supplies `device`."""

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.bundle.elements import dtype_of
from sparsewave.runtime import reference
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.planning.plan import Types
from sparsewave.runtime.unplanned import schedule
from tests.support.product_cases import MIXED, assert_right, dense
from tests.support.spmv_cases import STRUCTURES, matrix_with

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
TYPES = [Types("f16", "i32"), Types("bf16", "i64"), Types("f64", "i64")]
TYPES_WIDTH = 24


def requests(target):
    """Those of the cases that a default pack may lack."""
    for types in TYPES:
        tiling = schedule.tiling_for(dtype_of(types.value).itemsize, TYPES_WIDTH, True)
        yield from (request(types, tiling, target) for request in schedule.REQUESTS)


def on(device, *arrays):
    return [DeviceArray.from_numpy(open_device(device), array) for array in arrays]


def borrowed(csr, device, index=np.int32):
    arrays = on(device, csr.offsets.astype(index), csr.columns.astype(index), csr.values)
    return sparse.upload_csr(*arrays, csr.shape, plan=False)


def check(A, csr, width, device):
    (b,) = dense([(csr.shape[1], width)], csr.values.dtype)
    expected = reference.product(csr, b)
    b, out = on(device, b, expected.poison())
    assert_right(sparse.spmm(A, b, out=out), expected)
    return out.to_numpy()


class UnplannedCases:
    @pytest.fixture(autouse=True, params=["merged", "rowwise"])
    def kernel(self, request, monkeypatch):
        """Either is right for any matrix. The choice is only about speed."""
        if request.param == "merged":
            monkeypatch.setattr(schedule.Teams, "of", lambda *_: None)
        else:
            monkeypatch.setattr(schedule, "_BRIEF_WALK", 2**63)

    @pytest.mark.parametrize("structure", STRUCTURES)
    def test_structures(self, device, structure):
        csr = matrix_with(*STRUCTURES[structure], "float32")
        check(borrowed(csr, device), csr, 8, device)

    @pytest.mark.parametrize("width", [0, 1, 3, 33, 100, 132])
    def test_widths(self, device, width):
        csr = matrix_with(*MIXED, "float32")
        check(borrowed(csr, device), csr, width, device)

    @pytest.mark.parametrize("types", TYPES, ids=lambda types: types.value)
    def test_types_with_alpha_and_beta(self, device, types):
        csr = matrix_with([*MIXED[0], 300, 0], 400, types.value)
        b, c = dense([(400, TYPES_WIDTH), (csr.shape[0], TYPES_WIDTH)], csr.values.dtype)
        expected = reference.product(csr, b, 0.5, -2.0, c)
        sparse.spmm(borrowed(csr, device, dtype_of(types.index)), b, alpha=0.5, beta=-2.0, out=c)
        assert_right(c, expected)

    def test_a_row_over_more_tiles_than_a_block_has_groups_repeats_its_bits(self, device):
        csr = matrix_with([3, 700, 0, 2], 800, "float32")
        A = borrowed(csr, device)
        assert check(A, csr, 100, device).tobytes() == check(A, csr, 100, device).tobytes()

    @pytest.mark.parametrize("lead", [0, 1, 126, 127])
    def test_rows_about_as_long_as_a_tile(self, device, lead):
        """At this size and width, cuts are 128 steps apart."""
        csr = matrix_with([lead, 127, 128, 0, 129, 255, 256, 257, 0, 0, 384], 400, "float32")
        check(borrowed(csr, device), csr, 32, device)

    def test_more_rows_than_two_rounds_of_the_search_cover(self, device):
        csr = matrix_with([0] * 4100 + [2, 0, 1] * 30, 9, "float32")
        check(borrowed(csr, device), csr, 1, device)

    def test_unsorted_and_repeated_columns_add_up(self, device):
        random = np.random.default_rng(0)
        columns, values = random.integers(9, size=90), random.integers(-4, 5, 90).astype("f")
        arrays = np.array([0, 50, 50, 90]), columns, values
        A = sparse.upload_csr(*on(device, *arrays), (3, 12), plan=False)
        x = np.arange(12, dtype="f")
        assert A.nnz == 90
        assert (A @ x).tolist() == (Csr.from_arrays(*arrays, (3, 12)).to_scipy() @ x).tolist()

    def test_infinity_reaches_only_the_rows_that_store_its_column(self, device):
        csr = matrix_with(*MIXED, "float32")
        (x,) = dense([(csr.shape[1],)], "float32")
        x[[0, csr.columns[5]]] = np.inf
        assert_right(borrowed(csr, device) @ x, reference.product(csr, x))


class CheckCases:
    @pytest.mark.parametrize("index", ["int32", "int64"])
    @pytest.mark.parametrize(
        "lengths, bound",
        [([], 1), ([0, 1], 1), ([2, 1], 2), ([3, 4], 4), ([0] * 9000 + [513, 1], 1024)],
    )
    def test_the_check_bounds_the_longest_row(self, device, index, lengths, bound):
        A = borrowed(matrix_with(lengths, 600, "float32"), device, index)
        assert A._matrix._longest_row == bound

    @pytest.mark.parametrize("fault", FAULTS)
    def test_a_fault_gets_the_error_that_it_gets_on_the_host(self, device, fault):
        *lists, shape = (SOUND | {"shape": (3, 4)} | FAULTS[fault]).values()
        arrays = list(map(np.array, lists, "iif"))
        with pytest.raises(ValueError, match=r"\d") as on_host:
            sparse.upload_csr(*arrays, shape, device=device)
        with pytest.raises(sparse.SparseWaveError) as on_device:
            sparse.upload_csr(*on(device, *arrays), shape, plan=False)
        assert (on_device.type, str(on_device.value)) == (on_host.type, str(on_host.value))
