"""Run by test_drivers.py, in a process that may have false drivers loaded."""

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.bundle.errors import SparseWaveError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.devices.pool import Pool
from sparsewave.runtime.devices.timing import Timing, measure
from sparsewave.runtime.execution import dense
from sparsewave.sparse.compilation import default_source
from tests.support import host_programs
from tests.support.library_cases import CSR, X
from tests.support.spmv_cases import upload
from tests.support.stand_in import vendors
from tests.support.stand_in.driver import MILLISECONDS_A_LAUNCH

NUMBERS = np.arange(8, dtype=np.float32)


def test_timing_counts_one_call_and_cleans_up(device, drivers):
    opened = open_device(device)
    source, target = (DeviceArray.from_numpy(opened, NUMBERS) for _ in range(2))
    backwards = DeviceArray(source.layout._replace(strides=(-1,)), source.address + 28, source)

    def enqueue(stream):
        dense.copy(default_source, backwards, target, stream)

    enqueue(opened.timing_stream)
    handles = set(drivers[device].objects)
    seconds = MILLISECONDS_A_LAUNCH / 1000
    assert measure(opened, enqueue, replays=2) == Timing(seconds, seconds)
    assert set(drivers[device].objects) == handles
    np.testing.assert_array_equal(target.to_numpy(), NUMBERS[::-1])


def test_closing_frees_every_allocation(device, drivers):
    open_device(device).pool.release()
    before = set(drivers[device].allocations)
    with upload(CSR, device) as A, sparse.to_device(X, device=device) as x, A.T @ x:
        assert set(drivers[device].allocations) > before
    open_device(device).pool.release()
    assert set(drivers[device].allocations) == before


def test_a_second_set_up_asks_the_driver_for_nothing(device, drivers):
    with upload(CSR, device) as A:
        A.T.explain()
    before = dict(drivers[device].allocations)
    with upload(CSR, device) as A:
        A.T.explain()
        assert drivers[device].allocations == before


def test_pooled_memory_is_used_again_only_after_one_wait(device, monkeypatch):
    pool, waits = Pool(open_device(device)), []
    monkeypatch.setattr(open_device(device), "synchronize", lambda: waits.append(1))
    addresses = [pool.allocate(5000) for _ in range(2)]
    for address in addresses:
        pool.free(address)
    assert not waits
    assert [pool.allocate(4900) for _ in range(2)] == addresses
    assert len(waits) == 1


def test_the_pool_is_bounded(device, drivers, monkeypatch):
    monkeypatch.setattr("sparsewave.runtime.devices.pool.MOST_IDLE_BYTES", 2048)
    pool = Pool(open_device(device))
    addresses = [pool.allocate(size) for size in (1024, 1024, 1024, 4096)]
    for address in addresses:
        pool.free(address)
    assert [address in drivers[device].allocations for address in addresses] == [0, 1, 1, 0]


def test_the_pool_gives_way_when_memory_runs_out(device, drivers, monkeypatch):
    opened, emulator = open_device(device), drivers[device].emulator
    opened.pool.free(opened.pool.allocate(2**20))
    monkeypatch.setattr(emulator, "capacity", emulator.capacity - emulator.free_memory())
    opened.free(opened.allocate(2**19))
    with pytest.raises(MemoryError):
        opened.allocate(2**30)


def test_a_gpu_that_is_not_there_is_refused(device):
    with pytest.raises(SparseWaveError, match="GPUs in sight is 2"):
        open_device(device.replace("1", "2"))


def test_hip_refuses_code_for_another_chip(drivers):
    request = next(dense.catalog(open_device("emulator:gfx1101").target))
    (kernel,) = default_source().program(request).kernels
    with pytest.raises(SparseWaveError, match="is for gfx1101, but hip:1 is a gfx942"):
        open_device("hip:1").load(kernel.code, kernel.symbol)


def test_a_host_program_runs_on_hip(drivers, capfd, tmp_path):
    (example,) = (path for path in host_programs.EXAMPLES if path.stem == "linalg_spmv")
    text = host_programs.lowered(example.read_text(), "chip=gfx942")
    status, output, errors = host_programs.execute(capfd, tmp_path, text, "--device=hip:1")
    assert (status, errors) == (0, "")
    assert host_programs.printed_rows(output) == host_programs.promised_rows(example)


def test_hip_counts_its_grid_limit_in_work_items(drivers):
    assert open_device("hip:1")._largest_grid((256, 1, 1))[0] == 2**24 - 1


def test_cuda_shows_what_the_ptx_compiler_says(drivers):
    with pytest.raises(SparseWaveError, match=f"INVALID_PTX.*\n{vendors.PTX_COMPLAINT.decode()}"):
        open_device("cuda:1").load(b"not PTX", "kernel")


def test_a_cuda_chip_beyond_the_table_takes_the_newest_ptx(drivers):
    assert drivers["cuda:1"].reported_target.chip.name == "sm_90"
