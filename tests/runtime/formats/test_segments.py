"""How rows are cut into segments, and what that costs."""

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.bundle.chips import Target
from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.runtime.devices.emulator import EmulatorDevice
from sparsewave.runtime.formats import segment_plans
from sparsewave.runtime.formats.segment_schedules import choose
from sparsewave.runtime.formats.segments import Cut, pack_for_map, pack_for_reduction
from sparsewave.runtime.formats.structure import Outline
from tests.support.reference_planner import arrays_of
from tests.support.spmv_cases import banded
from tests.support.workloads import packing_of, plan_of, structure_of, workload_of

TARGET = Target.of("gfx942")
TILING = Tiling(8, 4, 1, 4, 64)


def test_a_span_s_groups_sweep_their_row_together():
    packing = pack_for_reduction(structure_of(banded([30]), TARGET), TILING, Cut(4, 8, 1), False)
    first, second = arrays_of(packing)["order"].reshape(-1, 8, 4)[:2].swapaxes(0, 1)[:2]
    assert first.ravel().tolist() == [0, 1, 2, 3, 8, 9, 10, 11]
    assert second.ravel().tolist() == [4, 5, 6, 7, 12, 13, 14, 15]


def test_the_segments_of_long_rows_go_by_column():
    packing = pack_for_map(structure_of(banded([40] * 4), TARGET), TILING, Cut(2, 8, 99))
    columns = arrays_of(packing)["segment_positions"][:20] % 40
    assert columns.tolist() == np.repeat([0, 8, 16, 24, 32], 4).tolist()


@pytest.mark.parametrize(
    "length, rows, width, shape",
    [
        (0, 4_000_000, 128, (8, 4, 2)),
        (50, 200_000, 32, (4, 2, 4)),
        (2500, 4000, 32, (8, 1, 4)),
    ],
    ids=["empty rows are work too", "short rows", "long rows want whole cache lines"],
)
def test_the_shape_of_a_large_product_follows_its_rows(length, rows, width, shape):
    sizes = Outline((rows, length + 1), rows * length, length, TARGET)
    tiling = choose(workload_of("spmm", banded([length]), width), sizes)[0].tiling
    assert (tiling.lanes, tiling.vectors, tiling.chunk) == shape


def test_a_row_that_holds_nearly_all_is_shared_by_many_blocks():
    plan = plan_of("spmm", banded([1, 400_000, 2]), TARGET, 32)
    assert len(arrays_of(packing_of(plan))["split_rows"]) // 2 > 50
    assert np.diff(arrays_of(packing_of(plan))["slice_starts"]).max() < 50


def test_segments_grow_with_the_work():
    few, many = (plan_of("spmm", banded([256] * rows), TARGET, 512) for rows in (8, 4000))
    assert np.count_nonzero(arrays_of(packing_of(few))["segment_rows"] == 0) == 16
    assert np.count_nonzero(arrays_of(packing_of(many))["segment_rows"] == 0) <= 2


def test_attention_keeps_nothing_for_each_entry_and_head():
    csr = banded([3, 20_000, 40] * 4)
    one, eight = (plan_of("attention", csr, TARGET, 64, heads=heads) for heads in (1, 8))
    sizes = [sum(map(np.size, arrays_of(packing_of(plan)).values())) for plan in (one, eight)]
    assert sizes[1] <= sizes[0]
    assert sum(scratch.shape[0] for scratch in eight.workspace.values()) < csr.nnz * 8 / 4


def device_bytes(device, work):
    """Returns what `work` returns, and the memory that it leaves allocated on the emulator."""
    before = device.free_memory()
    return work(), before - device.free_memory()


def test_widths_with_one_format_share_its_arrays_and_values():
    device, csr = EmulatorDevice("gfx1101"), banded([9] * 300)
    A = sparse.upload(csr.to_scipy(), device=device)
    _, first = device_bytes(device, lambda: A @ np.ones((csr.shape[1], 40), np.float32))
    _, second = device_bytes(device, lambda: A @ np.ones((csr.shape[1], 64), np.float32))
    assert (first > 12 * csr.nnz, second) == (True, 0)


def test_empty_rows_take_no_memory_but_their_offsets():
    device, csr = EmulatorDevice("gfx1101"), banded([5, *[0] * 70_000, 300, 0])
    first, A = (sparse.upload(csr.to_scipy(), device=device) for _ in range(2))
    first @ (x := np.ones((csr.shape[1], 2), np.float32))  # The stream gets its sort's counters.
    _, held = device_bytes(device, lambda: A @ x)
    assert held < csr.shape[0] / 4
    assert "70,001 rows are empty" in A.explain()


def test_rows_without_segments_get_their_results(device, monkeypatch):
    monkeypatch.setattr(segment_plans, "_REPAY_A_LAUNCH", 0)
    matrix = banded([0, 0, 7, *[0] * 50, 40, 0]).to_scipy()
    A, x = sparse.upload(matrix, device=device), np.ones((matrix.shape[1], 2, 3), np.float32)
    out = sparse.spmm(A, x[:, 0], out=np.ones((55, 3), np.float32), beta=2)
    np.testing.assert_allclose(out, matrix @ x[:, 0] + 2, 1e-5)
    out = np.full((55, 2, 3), np.nan, np.float32)
    sparse.aggregate(A, lambda e, x: (e.value, x[e.col]), x, reduce="softmax", empty=-1, out=out)
    np.testing.assert_allclose(out[:, 1, 2], np.where(np.diff(matrix.indptr), 1, -1), 1e-5)
    assert A.explain().count("kernel empty_rows") == 2


def test_a_dense_row_too_long_to_address_is_refused():
    with pytest.raises(ValueError, match="a dense row holds at most"):
        plan_of("attention", banded([1]), TARGET, 2**15, heads=2**16)
