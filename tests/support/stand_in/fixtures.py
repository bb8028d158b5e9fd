"""A pytest plugin whose devices are the HIP and CUDA ones, on drivers that the emulator backs."""

import pytest

from tests.support.stand_in import vendors
from tests.support.stand_in.driver import Driver


@pytest.fixture(scope="session")
def drivers(tmp_path_factory):
    drivers = {}
    for open_vendor in (vendors.open_hip, vendors.open_cuda):
        driver = Driver()
        drivers[open_vendor(tmp_path_factory.mktemp("driver"), driver).name] = driver
    return drivers


@pytest.fixture(params=["hip:1", "cuda:1"])
def device(request, drivers):
    yield request.param
    assert drivers[request.param].chosen_gpu() == 0, "the thread's choice of GPU was changed"


@pytest.fixture
def gpu(device):
    return device
