"""Memory and time: nothing leaks, and both grow in line with the nonzeros.

With SPARSEWAVE_HUGE set, these run at full size and take minutes.
"""

import gc
import os
import time
import tracemalloc

import numpy as np
import pytest
import scipy.io
import scipy.sparse

from sparsewave import sparse
from sparsewave.bundle.chips import Target
from sparsewave.runtime.devices.emulator import EmulatorDevice
from sparsewave.runtime.io import read_matrix
from tests.support.workloads import plan_of

ROUNDS, ENTRIES = (10_000, 1_000_000) if "SPARSEWAVE_HUGE" in os.environ else (50, 50_000)
MATRIX = scipy.sparse.csr_array(np.float32([[1, 0, 2], [0, 0, 4]]))


@pytest.fixture
def device():
    """One of its own, with no collector to tidy up after a leak."""
    gc.disable()
    yield EmulatorDevice("gfx1101")
    gc.enable()


def test_rounds_of_upload_multiply_and_close_leak_nothing(device):
    closed = []
    for _ in range(ROUNDS):
        with sparse.upload(MATRIX, device=device) as A:
            assert (A @ [1, 1, 1]).tolist() == [3, 4]
        closed.append(A)
    assert device.free_memory() == device.capacity


def test_tracing_a_function_keeps_none_of_its_operands(device):
    with sparse.upload(MATRIX, device=device) as A:
        y = sparse.aggregate(A, lambda e, x: e.value * x[e.col], np.ones(3, np.float32))
    assert y.tolist() == [3, 4]
    assert device.free_memory() == device.capacity


@pytest.mark.parametrize("multiply, x", [(sparse.spmv, [1] * 3), (sparse.spmm, [[1] * 4] * 3)])
def test_running_out_at_any_allocation_leaves_the_matrix_usable(device, multiply, x):
    plenty, failures = device.capacity, 0
    while True:
        with sparse.upload(MATRIX, device=device) as A:
            device.capacity -= device.free_memory() - failures * 8
            try:
                multiply(A, x)
                break
            except MemoryError as error:
                message = str(error)
            assert "is out of memory" in message
            failures += 1 + failures // 4
            device.capacity = plenty
            np.testing.assert_array_equal(multiply(A, x), MATRIX @ np.array(x))
        assert device.free_memory() == plenty
    assert failures > 5


def costs(path, entries):
    """The CPU seconds and the peak bytes of reading, checking and planning a skewed matrix."""
    random, size = np.random.default_rng(0), entries // 10
    rows, columns = (random.random((2, entries)) ** 2 * size).astype(np.int32)
    values = random.random(entries, np.float32)
    scipy.io.mmwrite(path, scipy.sparse.coo_array((values, (rows, columns)), (size, size)))
    tracemalloc.start()
    start, target = time.process_time(), Target.of("gfx942")
    csr = read_matrix(path)
    plan_of("spmv", csr, target)
    plan_of("spmm", csr, target, 32)
    seconds, (_, peak) = time.process_time() - start, tracemalloc.get_traced_memory()
    tracemalloc.stop()
    print(f"{entries:,} entries: {seconds:.2f} s, {peak / 2**20:.0f} MiB")
    return np.array([seconds, peak])


def test_ten_times_the_entries_cost_about_ten_times_as_much(tmp_path):
    small, large = (costs(tmp_path / "a.mtx", count) for count in (ENTRIES, 10 * ENTRIES))
    seconds, memory = large / small
    assert memory < 12
    assert seconds < 30  # Timing is noisy, and the caches favour the small one.
