"""Helps to test calls that are like earlier ones."""

from functools import partial

import pytest

from sparsewave import sparse
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.calls.operands import CallArrays


def lender(library, device):
    """Returns a function that copies a host array into one of the library's, on `device`."""
    if library == "sparsewave":
        return partial(sparse.to_device, device=device)
    package = pytest.importorskip(library)
    if not package.cuda.is_available():
        pytest.skip(f"this {library} has no GPU support")
    return partial(package.tensor, device="cuda") if library == "torch" else package.array


def transposed(array):
    return array.transposed() if isinstance(array, DeviceArray) else array.T


def part(array, first, count):
    if not isinstance(array, DeviceArray):
        return array[first : first + count]
    address = array.address + first * array.dtype.itemsize
    return DeviceArray(array.layout._replace(shape=(count, *array.shape[1:])), address, array)


def on_host(array):
    return sparse.to_device(array).to_numpy()


def cache(function, *arguments, **options):
    """Makes a call until the launch cache holds it, and returns the last result."""
    function(*arguments, **options)
    return function(*arguments, **options)


def forbid_checks(monkeypatch):
    """From here on, a call that misses the launch cache fails."""
    monkeypatch.setattr(CallArrays, "__init__", lambda *_: pytest.fail("it missed the cache"))
