import numpy as np
import pytest

from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution.setup import Setup
from sparsewave.sparse.compilation import default_source


@pytest.fixture
def setup(device):
    return Setup(open_device(device), default_source)


@pytest.mark.parametrize("count", [1, 256, 2048, 2049, 70_000])
def test_a_scan_gives_the_running_totals(setup, count):
    counts = np.random.default_rng(count).integers(0, 2**33, count)
    on_device = setup.upload(counts)
    assert setup.total(on_device) == counts.sum()
    assert np.array_equal(on_device.to_numpy(), counts.cumsum())


@pytest.mark.parametrize(
    "count, limit, dtype",
    [
        (0, 1, "i4"),
        (70, 9, "i4"),
        (300, 2**40, "i8"),
        (2049, 1, "i4"),
        (9000, 33, "i4"),
        (4096, 2**36, "i8"),
    ],
)
def test_a_sort_is_stable(setup, count, limit, dtype):
    keys = np.random.default_rng(count).integers(0, limit, count, dtype)
    sorted_keys, order = setup.sort(setup.upload(keys), limit, "i32")
    assert np.array_equal(order.to_numpy(), np.argsort(keys, kind="stable"))
    assert np.array_equal(sorted_keys.to_numpy(), np.sort(keys))


@pytest.mark.parametrize(
    "device", ["emulator:gfx942", pytest.param("gpu", marks=pytest.mark.gpu)], indirect=True
)
def test_so_many_keys_that_a_block_sorts_two_tiles(setup):
    keys = np.random.default_rng(0).integers(0, 32, 2**20 + 5000, "i4")
    _, order = setup.sort(setup.upload(keys), 32, "i32")
    assert np.array_equal(order.to_numpy(), np.argsort(keys, kind="stable"))
