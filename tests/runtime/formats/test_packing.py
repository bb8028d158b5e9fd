"""The kernels that build each format give the arrays that plain loops give."""

import numpy as np
import pytest

from sparsewave.bundle.formats.sell import SellKernel
from sparsewave.bundle.formats.tiles import TileKernel
from sparsewave.bundle.formats.tiling import Tiling
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.formats import segments, windows
from sparsewave.runtime.formats.column_uses import ColumnUses
from sparsewave.runtime.formats.segments import Cut, pack_for_map, pack_for_reduction
from sparsewave.runtime.formats.sell import SellFormat
from sparsewave.runtime.formats.tiles import TileFormat
from sparsewave.runtime.matrices.csr import Csr
from tests.support import reference_planner
from tests.support.reference_planner import assert_equal
from tests.support.spmv_cases import banded, matrix_with
from tests.support.window_cases import blocky
from tests.support.workloads import structure_on

RANDOM = np.random.default_rng(0)
SKEWED = (RANDOM.pareto(1.2, 2500) * RANDOM.integers(0, 3, 2500)).clip(0, 900).astype(int).tolist()
MATRICES = {
    "no rows": banded([]),
    "no entries": banded([0] * 70),
    "alike": banded([3] * 700),
    "skewed": matrix_with(SKEWED, 1000, "float32"),
    "long and far": matrix_with(
        [0, 4000, 1, 129, 128, 127, 0, 0, 64, 65, 700, 9], 2**21, "float32"
    ),
}


@pytest.fixture(params=MATRICES)
def csr(request):
    return MATRICES[request.param]


@pytest.fixture
def structure(csr, device):
    return structure_on(open_device(device), csr)


@pytest.mark.parametrize("kernel", [TileKernel(16, 2), TileKernel(192, 8)], ids=str)
def test_tiles(csr, structure, kernel):
    packing = TileFormat(kernel).pack(structure, structure.columns)
    expected = reference_planner.tile_arrays(csr, kernel)
    assert_equal(packing, expected)
    assert packing.is_compact == (max(expected["slot_columns"], default=0) < 0xFFFF)


@pytest.mark.parametrize("depth, window", [(2, 1), (16, 1000)])
def test_sell(csr, structure, depth, window):
    layout = SellFormat(SellKernel(128, 8), depth, window)
    expected = reference_planner.sell_arrays(csr, layout, structure.target.wave_size)
    assert_equal(layout.pack(structure, structure.columns), expected)


@pytest.mark.parametrize("height, capacity, is_packed", [(16, 3, True), (64, 100, False)])
@pytest.mark.parametrize("csr", [MATRICES["alike"], MATRICES["long and far"], blocky()])
def test_row_windows(csr, structure, height, capacity, is_packed):
    layout = windows.WindowLayout(height, capacity, True, is_packed)
    assert_equal(windows.pack(structure, layout), reference_planner.window_arrays(csr, layout))


LAYOUTS = pytest.mark.parametrize(
    "tiling, cut",
    [(Tiling(8, 4, 1, 2, 64), Cut(1, 2, 7)), (Tiling(1, 1, 1, 4, 256), Cut(2, 2, 1024))],
    ids=["groups", "lanes"],
)


@LAYOUTS
def test_a_map_s_segments(csr, structure, tiling, cut):
    expected = reference_planner.map_arrays(csr, tiling, cut, structure.target.wave_size)
    assert_equal(pack_for_map(structure, tiling, cut), expected)


@LAYOUTS
@pytest.mark.parametrize("skips_empty", [False, True])
def test_a_reduction_s_segments(csr, structure, tiling, cut, skips_empty):
    wave_size = structure.target.wave_size
    expected = reference_planner.reduction_arrays(csr, tiling, cut, wave_size, skips_empty)
    assert_equal(pack_for_reduction(structure, tiling, cut, skips_empty), expected)


@pytest.mark.parametrize("csr", [MATRICES["alike"]])
def test_slots_that_32_bits_cannot_number_get_64(csr, structure, monkeypatch):
    monkeypatch.setattr(segments, "MOST_SLOTS_IN_32_BITS", 100)
    layout, wave_size = (Tiling(8, 4, 1, 2, 64), Cut(1, 2, 7)), structure.target.wave_size
    packing = pack_for_reduction(structure, *layout, skips_empty=False)
    assert packing.arrays["slot_columns"].dtype == packing.arrays["split_rows"].dtype == np.int64
    assert_equal(packing, reference_planner.reduction_arrays(csr, *layout, wave_size, False))


@pytest.mark.parametrize(
    "csr", [Csr.from_coordinates(*RANDOM.zipf(1.3, (2, 9000)) % 3000, [1] * 9000, (3000, 3000))]
)
def test_columns_are_ranked_by_use(csr, structure):
    uses, ranked = np.bincount(csr.columns), ColumnUses.of(structure)
    assert ranked.totals(structure, 300) == (np.sort(uses)[-300:].sum(), np.count_nonzero(uses))
    order, places = (array.to_numpy() for array in ranked.renumbered(structure))
    np.testing.assert_array_equal(order, np.argsort(-uses, kind="stable")[: len(order)])
    np.testing.assert_array_equal(order[places], csr.columns)
