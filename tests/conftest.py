"""What every test may rely on. Imports neither MLIR nor a GPU library."""

import gc
import os
from pathlib import Path

import pytest

import sparsewave
from tests import halves

pytest.register_assert_rewrite("tests.fuzz", "tests.support")

GPU_TESTS = Path(__file__).parent / "gpu"
DEVICE_OF_DRIVER = {"/dev/kfd": "hip:0", "/dev/nvidiactl": "cuda:0"}


def find_gpu():
    """Asks the file system, not the runtime: a broken runtime must fail tests, not skip them."""
    return next((name for node, name in DEVICE_OF_DRIVER.items() if Path(node).exists()), None)


def pytest_addoption(parser):
    parser.addoption("--first-half", action="store_true", help="run half of the cases")
    parser.addoption(
        "--second-half",
        type=Path,
        metavar="FOLDER",
        help="run the cases that did not pass in the JUnit reports in FOLDER",
    )
    parser.addoption("--kernel-cache", type=Path, help="share compiled kernels with other runs")
    parser.addoption("--no-pool", action="store_true", help="give each array its own allocation")


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.is_relative_to(GPU_TESTS) or "gpu" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.gpu)
    yield  # `-m` and `-k` select here.
    emulated = [item for item in items if not item.get_closest_marker("gpu")]
    if config.getoption("first_half"):
        others = set(emulated) - halves.first_half(emulated)
    elif reports := config.getoption("second_half"):
        others = set(emulated) - halves.second_half(emulated, reports)
    else:
        return
    config.hook.pytest_deselected(items=list(others))
    items[:] = [item for item in items if item not in others]


def pytest_configure():
    gc.set_threshold(50_000, 20, 100)  # The emulator's decoded kernels are many lasting objects.


def pytest_collection_finish():
    gc.freeze()  # Otherwise each collection of garbage walks every module and test again.


def pytest_sessionfinish():
    gc.freeze()  # pytest collects ten times as it ends.


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and find_gpu() is None:
        pytest.skip(f"no GPU: neither {' nor '.join(DEVICE_OF_DRIVER)} exists")


@pytest.fixture(scope="session")
def gpu():
    """The device string of this machine's GPU, such as `hip:0`."""
    return find_gpu()


@pytest.fixture(
    params=["emulator:gfx1101", "emulator:gfx942", pytest.param("gpu", marks=pytest.mark.gpu)]
)
def device(request):
    """Each device that runs kernels: both wave sizes on the emulator, and this machine's GPU."""
    return find_gpu() if request.param == "gpu" else request.param


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(pytestconfig, tmp_path_factory):
    """Keeps off the user's kernel cache, and has child processes import the code under test."""
    roots = [str(Path(part).parent) for part in sparsewave.__path__]
    cache = pytestconfig.getoption("kernel_cache") or tmp_path_factory.mktemp("kernel-cache")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARSEWAVE_CACHE_DIR", str(cache.absolute()))
        patch.setenv("PYTHONPATH", os.pathsep.join(roots), prepend=os.pathsep)
        if pytestconfig.getoption("no_pool"):
            pool = "sparsewave.runtime.devices.pool.Pool"
            patch.setattr(f"{pool}.allocate", lambda pool, size: pool._device.allocate(size))
            patch.setattr(f"{pool}.free", lambda pool, address: pool._device.free(address))
        yield
