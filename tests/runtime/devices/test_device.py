"""What every device must do."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays import DeviceArray, Layout
from sparsewave.runtime.devices import ArgumentBuffer, OutOfMemoryError, open_device
from sparsewave.runtime.devices.device import Launch
from sparsewave.runtime.execution import dense
from sparsewave.runtime.execution.setup import Setup
from sparsewave.sparse.compilation import default_source

NUMBERS = np.arange(1000, dtype=np.float32)


def reversed_on(device, source, stream=0):
    indices = DeviceArray.from_numpy(device, np.arange(len(NUMBERS), dtype=np.int32)[::-1])
    result = Setup(device, default_source, stream).gather(source, indices)
    device.synchronize(stream)
    return result.to_numpy()


def some_function(device):
    request = next(r for r in dense.catalog(device.target) if r.operation == "gather")
    (kernel,) = default_source().program(request).kernels
    return device.load(kernel.code, kernel.symbol)


@pytest.fixture
def opened(device):
    return open_device(device)


def test_fills_and_copies_follow_their_stream(opened):
    source, target = (DeviceArray.from_numpy(opened, NUMBERS) for _ in range(2))
    stream = opened.create_stream()
    opened.fill(source.address + 40, 0, 80, stream)
    opened.copy(target.address, source.address + 20, 400, stream)
    host = np.empty_like(NUMBERS)
    opened.read(host, target.address, stream)
    opened.destroy_stream(stream)
    np.testing.assert_array_equal(host, np.r_[5:10, [0] * 20, 30:105, 100:1000])


def test_a_kernel_reads_registered_host_memory(opened):
    host = NUMBERS.copy()
    layout = Layout(opened, host.dtype, host.shape, (1,))
    mapped = DeviceArray(layout, opened.register(host), host)
    host += 1
    np.testing.assert_array_equal(reversed_on(opened, mapped), NUMBERS[::-1] + 1)
    opened.unregister(host)


def test_a_new_thread_can_use_it(opened):
    def work():
        stream = opened.create_stream()
        result = reversed_on(opened, DeviceArray.from_numpy(opened, NUMBERS), stream)
        opened.destroy_stream(stream)
        return result

    with ThreadPoolExecutor(1) as pool:
        np.testing.assert_array_equal(pool.submit(work).result(), NUMBERS[::-1])


@pytest.mark.parametrize("nbytes", [2**50, 2**70])
def test_running_out_of_memory_leaves_it_usable(opened, nbytes):
    with pytest.raises(OutOfMemoryError, match=f"{nbytes:,} bytes were asked for, and .* free"):
        opened.allocate(nbytes)
    np.testing.assert_array_equal(DeviceArray.from_numpy(opened, NUMBERS).to_numpy(), NUMBERS)


@pytest.mark.parametrize(
    "grid, block, lds, message",
    [
        ((0, 1, 1), (64, 1, 1), 0, "needs 0 blocks along x"),
        ((2**31, 1, 1), (64, 1, 1), 0, "needs 2,147,483,648 blocks along x, but .* takes"),
        ((1, 1, 2**32), (64, 1, 1), 0, "blocks along z"),
        ((1, 1, 1), (64, 32, 1), 0, r"1 to 1024 threads, not \(64, 32, 1\)"),
        ((1, 1, 1), (64, 1, 1), 2**20, "needs 1,048,576 bytes of LDS, but"),
    ],
)
def test_a_launch_beyond_the_limits_is_refused(opened, grid, block, lds, message):
    function = some_function(opened)
    assert function.resources.registers > 0
    with pytest.raises(InputError, match=message):
        opened.prepare(Launch(function, grid, block, ArgumentBuffer(0, ()), lds))


def test_a_prepared_launch_keeps_its_arguments_alive(opened):
    arguments = ArgumentBuffer(8, (0,))
    memory = weakref.ref(arguments.data)
    enqueue = opened.prepare(Launch(some_function(opened), (1, 1, 1), (64, 1, 1), arguments))
    del arguments
    gc.collect()
    assert memory() is not None
    del enqueue
    assert memory() is None
