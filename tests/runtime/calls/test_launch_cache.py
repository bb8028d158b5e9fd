"""Repeated calls, on our own arrays and on stand-ins for those of PyTorch and CuPy."""

import contextlib
import sys
from functools import partial
from types import SimpleNamespace

import pytest

from sparsewave import sparse
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution import queues
from sparsewave.runtime.execution.loaded_plan import LoadedPlan
from sparsewave.runtime.memo import Memo
from tests.support.launch_cache_cases import (
    LaunchCacheCases,
    cache,
    forbid_checks,
    on_host,
    part,
    transposed,
)
from tests.support.library_cases import CSR, X
from tests.support.spmv_cases import assert_product, upload
from tests.support.view_cases import on

DEVICE = "emulator:gfx1101"


class Array:
    """Speaks DLPack, and has the attributes of both libraries' arrays."""

    current_stream = 0
    is_cuda, requires_grad, negated = True, False, False

    def __init__(self, array):
        self._array, self.exchanges = array, []
        self.dtype, self.shape = array.dtype, array.shape
        self.strides = tuple(stride * array.dtype.itemsize for stride in array.strides)
        self.data = SimpleNamespace(ptr=array.address, device_id=0)
        self.data_ptr, self.stride = lambda: array.address, lambda: array.strides
        self.get_device, self.__dlpack_device__ = lambda: 0, array.__dlpack_device__

    def __dlpack__(self, stream):
        if self.requires_grad:
            raise BufferError("it requires a gradient")
        self.exchanges.append(stream)
        return self._array.__dlpack__(stream=stream)

    def __getitem__(self, span):
        return type(self)(part(self._array, span.start, span.stop - span.start))

    @property
    def T(self):
        return type(self)(transposed(self._array))

    def is_neg(self):
        return self.negated

    def untyped_storage(self):
        return self._array


@pytest.fixture
def device():
    return DEVICE


@pytest.fixture(params=["sparsewave", "torch", "cupy"])
def lend(request, monkeypatch):
    if request.param == "sparsewave":
        return partial(sparse.to_device, device=DEVICE)
    name = {"torch": "Tensor", "cupy": "ndarray"}[request.param]
    kind = type(name, (Array,), {"__module__": request.param})
    package = SimpleNamespace(
        Tensor=kind,
        _C=SimpleNamespace(_cuda_getCurrentRawStream=lambda _: kind.current_stream),
        cuda=SimpleNamespace(
            get_current_stream=lambda _: SimpleNamespace(ptr=kind.current_stream),
            device_of=contextlib.nullcontext,
        ),
    )
    monkeypatch.setitem(sys.modules, request.param, package)
    return lambda host: kind(*on(DEVICE, host))


@pytest.fixture
def new_queues(monkeypatch):
    """Queues keep their prepared launches, which would hide `prepare` from a test or outlive it."""
    monkeypatch.setattr(queues, "_queues", Memo())


foreign = pytest.mark.parametrize("lend", ["torch", "cupy"], indirect=True)


class TestLaunchCache(LaunchCacheCases):
    pass


@foreign
def test_only_the_first_array_of_a_kind_is_exchanged(lend):
    for expected in ([1, 0, 1], [0, 0, 0]):
        arrays = [lend(array) for array in (CSR.offsets, CSR.columns, CSR.values)]
        A = sparse.upload_csr(*arrays, CSR.shape, plan=False)
        assert_product(A @ lend(X), CSR, X)
        assert [len(array.exchanges) for array in arrays] == expected


@foreign
def test_a_library_is_asked_to_order_another_stream_every_time(lend):
    A, x, y = upload(CSR, DEVICE), lend(X), lend(X)
    stream = open_device(DEVICE).create_stream()
    for _ in range(3):
        sparse.spmv(A, x, out=y, stream=stream)
    assert x.exchanges == y.exchanges == [stream] * 3


@foreign
def test_a_repeated_call_follows_the_current_stream(lend, new_queues, monkeypatch):
    device, used = open_device(DEVICE), []
    streams = [0, device.create_stream(), device.create_stream()] * 3
    monkeypatch.setattr(device, "prepare", lambda _: used.append)
    A, x, y = upload(CSR, DEVICE), lend(X), lend(X)
    for stream in streams:
        type(x).current_stream = stream
        sparse.spmv(A, x, out=y)
    assert used == streams


@pytest.mark.parametrize("lend", ["torch"], indirect=True)
@pytest.mark.parametrize(
    "mark, message", [("requires_grad", "requires a gradient"), ("negated", "x is a negated view")]
)
def test_a_tensor_that_cannot_be_shared_is_refused_after_one_that_can(lend, mark, message):
    A, x, y = upload(CSR, DEVICE), lend(X), lend(X)
    assert_product(on_host(cache(sparse.spmv, A, x, out=y)), CSR, X)
    setattr(x, mark, True)
    with pytest.raises(sparse.SparseWaveError, match=message):
        sparse.spmv(A, x, out=y)


def test_a_repeated_call_waits_for_an_array_from_another_stream(monkeypatch):
    device, waits = open_device(DEVICE), []
    A, (x, y, z) = upload(CSR, DEVICE), on(DEVICE, X, X, X)
    cache(sparse.spmv, A, y, out=z)
    sparse.spmv(A, x, out=y, stream=device.create_stream())
    monkeypatch.setattr(device, "synchronize", lambda *given: waits.append(given))
    sparse.spmv(A, y, out=z)
    sparse.spmv(A, y, out=z)
    assert waits == [()]


def test_an_array_that_another_thread_takes_over_meanwhile_is_still_waited_for(monkeypatch):
    device, waits = open_device(DEVICE), []
    A, (x, y) = upload(CSR, DEVICE), on(DEVICE, X, X)
    run, stream = LoadedPlan.run, device.create_stream()
    sparse.spmv(A, x, out=y)
    with monkeypatch.context() as patch:  # This is the call that would make the entry.
        patch.setattr(LoadedPlan, "run", lambda *given: setattr(x, "stream", stream) or run(*given))
        sparse.spmv(A, x, out=y)
    monkeypatch.setattr(device, "synchronize", lambda *given: waits.append(given))
    sparse.spmv(A, x, out=y)
    assert waits == [()]


def test_an_array_that_goes_between_streams_is_not_bound_again(monkeypatch):
    device = open_device(DEVICE)
    A, (x, y) = upload(CSR, DEVICE), on(DEVICE, X, X)
    streams = device.create_stream(), device.create_stream()
    for stream in streams:
        cache(sparse.spmv, A, x, out=y, stream=stream)
    monkeypatch.setattr(device, "prepare", None)
    monkeypatch.setattr(LoadedPlan, "bind", None)
    for stream in streams * 2:
        assert_product(sparse.spmv(A, x, out=y, stream=stream), CSR, X)


def test_a_matrix_that_is_used_once_makes_no_entry(monkeypatch):
    A, (x,) = upload(CSR, DEVICE), on(DEVICE, X)
    A @ x
    assert not A._matrix.history.launches
    A @ x
    forbid_checks(monkeypatch)
    assert_product(A @ x, CSR, X)
