import numpy as np
import pytest

from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution.indices import digest_of
from sparsewave.runtime.execution.setup import Setup
from sparsewave.sparse.compilation import default_source


@pytest.fixture
def setup(device):
    return Setup(open_device(device), default_source)


@pytest.mark.parametrize("count", [1, 256, 2048, 2049, 7000, 70_000])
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


@pytest.mark.parametrize("dtype", ["i4", "i8"])
def test_a_digest_changes_with_any_index_and_with_their_order(setup, dtype):
    indices = np.arange(5000, dtype=dtype)
    changed = [indices.copy() for _ in range(4)]
    changed[0][0], changed[1][-1] = 1, np.iinfo(dtype).min + 4999
    changed[2][[7, 8]], changed[3][[7, 775]] = (8, 7), (775, 7)  # One thread reads 7 and 775.
    first, again, *others = (
        digest_of(setup, setup.upload(a)) for a in (indices, indices, *changed)
    )
    assert first == again
    assert len({first, *others}) == 5


def test_a_digest_reads_every_index(setup):
    """There are more indices than one block has threads."""
    zeros, ones = np.zeros((1, 300), "i4"), np.eye(300, dtype="i4")
    assert len({digest_of(setup, setup.upload(row)) for row in (*zeros, *ones)}) == 301
