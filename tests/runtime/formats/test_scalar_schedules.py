"""SELL and tiles, on SpMV: what the planner picks, and that each of its schedules is right."""

import numpy as np
import pytest
import scipy.sparse

from sparsewave.bundle.chips import Target
from sparsewave.bundle.code_object import read_code_object
from sparsewave.compiler import compile_request
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution.queues import queue_of
from sparsewave.runtime.formats import planner, scalar_schedules
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.runtime.tuning import candidates
from sparsewave.sparse.compilation import default_source
from tests.support.spmv_cases import assert_product, banded, matrix_with, vector
from tests.support.workloads import (
    packing_of,
    plan_of,
    requests_of,
    structure_of,
    trace_of,
    workload_of,
)

CHIPS = ["gfx1101", "gfx942"]
TARGET = Target.of("gfx942")


@pytest.fixture
def all_are_large(monkeypatch):
    """Lets a small matrix take the schedules of a large one."""
    monkeypatch.setattr(scalar_schedules, "_LEAVES_THE_CACHE", 0)
    monkeypatch.setattr(scalar_schedules, "_REPAYS_A_LAUNCH", 0)
    monkeypatch.setattr(scalar_schedules, "_L1_BYTES", 2048)


@pytest.fixture
def hundredfold(monkeypatch):
    """Lets a matrix take the schedule of one that has a hundred times its entries."""
    for name in ("_FILLS_THE_GPU", "_FILLS_DEEP_SELL", "_LEAVES_THE_CACHE"):
        monkeypatch.setattr(scalar_schedules, name, getattr(scalar_schedules, name) // 100)


def grid(side):
    line = scipy.sparse.diags_array([1.0, 2.0, 3.0], offsets=[-1, 0, 1], shape=(side, side))
    return Csr.from_scipy(scipy.sparse.kron(line, line), "float32")


def power_law(size=3000, entries=40_000):
    random = np.random.default_rng(0)
    rows, columns = random.permutation(size)[(size * random.random((2, entries)) ** 8).astype(int)]
    return Csr.from_coordinates(rows, columns, np.ones(entries), (size, size), "float32")


def with_rows(lengths, entries):
    """The lengths repeat until there are about that many entries."""
    return banded(lengths * (entries // sum(lengths)))


def spmv_plan(csr, target=TARGET, mapping="auto", block_size=None):
    return plan_of("spmv", csr, target, mapping=mapping, block_size=block_size)


def candidates_of(csr, target):
    return candidates.candidates_for(workload_of("spmv", csr), structure_of(csr, target))


def multiply(csr, plan, device, x):
    y = DeviceArray.from_numpy(device, np.full(csr.shape[0], np.nan, x.dtype))
    operands = trace_of("spmv", csr).operands([DeviceArray.from_numpy(device, x)], [y])
    Matrix.upload(csr, device, default_source).try_out(plan).run(operands, queue_of(device, 0))
    return y.to_numpy()


def assert_right(csr, plan, chip):
    x = vector(csr.shape[1], csr.values.dtype)
    assert_product(multiply(csr, plan, open_device(f"emulator:{chip}"), x), csr, x)


def test_a_small_matrix_takes_tiles_in_one_launch():
    plan = spmv_plan(grid(20), TARGET)
    assert [request.name for request in requests_of(plan)] == ["tiles"]
    assert "small" in plan.reasons[0]


def test_a_grid_takes_slices_and_shares_their_patterns(all_are_large):
    csr = grid(128)
    plan = spmv_plan(csr, TARGET)
    assert plan.schedule == "slices"
    assert sum(array.nbytes for array in packing_of(plan).arrays.values()) < csr.columns.nbytes / 10
    assert_right(csr, plan, "gfx942")


@pytest.mark.parametrize("chip", CHIPS)
def test_even_rows_fill_a_wave_of_either_size(all_are_large, chip):
    csr = matrix_with([7] * 640, 500, "float32")
    plan = spmv_plan(csr, Target.of(chip))
    assert plan.reasons[0].startswith("neighbouring rows")
    assert packing_of(plan).value_order.shape == (csr.nnz,)


def test_short_rows_take_tiles(all_are_large):
    assert spmv_plan(matrix_with([1, 2, 3] * 99, 50, "float32"), TARGET).schedule == "tiles"


@pytest.mark.parametrize(
    ("lengths", "entries", "expected"),
    [
        ([10], 100_000, {"layout": "tiles", "depth": 4}),
        ([10], 1_000_000, {"layout": "tiles", "depth": 8}),
        ([200], 1_000_000, {"layout": "slices", "depth": 16}),
        ([3], 2_100_000, {"layout": "tiles"}),
        ([2, 5, 30], 2_100_000, {"layout": "slices", "depth": 16}),
        ([10], 2_100_000, {"layout": "slices", "depth": 32, "block_size": 512}),
        ([200], 2_100_000, {"layout": "slices", "depth": 48}),
    ],
)
def test_a_matrix_in_the_cache_goes_deeper_as_it_grows(hundredfold, lengths, entries, expected):
    csr = with_rows(lengths, entries // 100)
    assert candidates_of(csr, TARGET)[0].settings.items() >= expected.items()


@pytest.mark.parametrize("lengths", [[513, *[1] * 6], [1025, *[1] * 15], [2, *[0] * 9]])
def test_rows_that_fill_tiles_badly_do_not_swell_the_plan(hundredfold, lengths):
    csr = with_rows(lengths, 15_000)
    plan = spmv_plan(csr, TARGET)
    packing = packing_of(plan)
    held = sum(array.nbytes for array in (*packing.arrays.values(), packing.value_order))
    assert "too empty" in plan.reasons[0]
    assert held < 1.5 * (csr.offsets.nbytes + csr.columns.nbytes + csr.values.nbytes)


def test_x_is_sorted_when_few_columns_hold_most_entries(all_are_large):
    csr = power_law(entries=80_000)
    plan = spmv_plan(csr, TARGET)
    assert plan.steps[0].request.name == "gather"
    assert_right(csr, plan, "gfx942")


@pytest.mark.parametrize("chip", CHIPS)
def test_every_candidate_is_right_and_in_the_catalog(all_are_large, chip):
    lengths = [n + step for n in (32, 96, 128, 1024, 2048, 3072, 6144) for step in (-1, 0, 1)]
    csr = matrix_with([0, 0, *lengths, *[0, 1, 2, 7] * 40], 200_000, "float32")
    catalog = set(candidates.catalog(workload_of("spmv", csr), Target.of(chip)))
    for candidate in candidates_of(csr, Target.of(chip)):
        plan = candidate.plan()
        assert catalog.issuperset(requests_of(plan))
        assert_right(csr, plan, chip)


@pytest.mark.parametrize("mapping", ["tiles", "slices"])
class TestFormats:
    @pytest.mark.parametrize("span", [0xFFFE, 0xFFFF, 0x10000])
    def test_columns_around_the_reach_of_16_bits(self, mapping, span):
        csr = Csr.from_arrays([0, 2, 3], [5, 5 + span, 9], [1, 2, 4], (2, 70_000), "float32")
        assert_right(csr, spmv_plan(csr, TARGET, mapping), "gfx942")

    @pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
    def test_narrow_floats(self, mapping, dtype):
        csr = matrix_with([0, 3, 5000, 70], 6000, dtype)
        assert_right(csr, spmv_plan(csr, TARGET, mapping), "gfx942")

    def test_64_bit_indices(self, mapping):
        narrow = matrix_with([0, 3, 5000, 70], 200_000, "float64")
        wide = (array.astype(np.int64) for array in (narrow.offsets, narrow.columns))
        csr = Csr(*wide, narrow.values, narrow.shape)
        assert_right(csr, spmv_plan(csr, TARGET, mapping), "gfx942")

    @pytest.mark.parametrize("block_size", [64, 192, 1024])
    def test_block_sizes(self, mapping, block_size):
        csr = power_law()
        plan = spmv_plan(csr, TARGET, mapping, block_size)
        assert plan.steps[0].request.attributes["block_size"] == block_size
        assert_right(csr, plan, "gfx942")


@pytest.mark.parametrize("chip", CHIPS)
def test_amd_code_uses_dpp_and_spills_nothing(chip):
    workloads = (workload_of("spmv", banded([1], dtype)) for dtype in (np.float32, np.float64))
    listed = (request for each in workloads for request in planner.catalog(each, Target.of(chip)))
    requests = {request for request in listed if request.layout_version}
    assert {request.name for request in requests} == {"tiles", "sell"}
    for request in requests:
        if any(operand.name.startswith("sorted_") for operand in request.operands):
            continue  # The same code under another name.
        [kernel] = compile_request(request, assembly=True).kernels
        assert kernel.resources.scratch_bytes == 0
        assert read_code_object(kernel.code).kernel(kernel.symbol).spilled_registers == 0
        assert "_dpp" in kernel.assembly
        for slow in ("\tflat_", "ds_bpermute", "cmpswap"):
            assert slow not in kernel.assembly
