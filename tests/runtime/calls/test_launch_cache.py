"""Repeated calls, on our own arrays and on those of PyTorch and CuPy, or stand-ins for them."""

import contextlib
import sys
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.runtime.calls.call import run
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution import queues
from sparsewave.runtime.execution.loaded_plan import LoadedPlan
from sparsewave.runtime.memo import Memo
from sparsewave.runtime.operations import builtin
from sparsewave.tools.running import reference
from tests.support.devices import one_wave_size
from tests.support.launch_cache_cases import (
    cache,
    forbid_checks,
    lender,
    on_host,
    part,
    transposed,
)
from tests.support.library_cases import CSR, SIZE, X
from tests.support.product_cases import assert_right, dense
from tests.support.spmv_cases import assert_product, upload, vector
from tests.support.view_cases import forget_views, on, view_of

DEVICE = "emulator:gfx1101"
WIDTH = 8
PANEL = SIZE, WIDTH
OPERATIONS = {
    # The inputs' shapes, the output's, and the reference.
    "spmv": ([(SIZE,)], (SIZE,), reference.product),
    "spmm": ([PANEL], PANEL, reference.product),
    "sddmm": ([PANEL] * 2, (CSR.nnz,), reference.sampled),
    "attention": (
        [PANEL] * 3,
        PANEL,
        lambda csr, *given: reference.attention(csr, *given[:3], WIDTH**-0.5, *given[3:]),
    ),
}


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


@pytest.fixture(params=["sparsewave", "torch", "cupy"])
def lend(request, device, monkeypatch):
    if request.param == "sparsewave" or device != DEVICE:
        return lender(request.param, device)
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


foreign = pytest.mark.parametrize(
    "device, lend", [(DEVICE, "torch"), (DEVICE, "cupy")], indirect=True
)


@pytest.fixture(params=["planned", "view"])
def A(request, device, monkeypatch):
    forget_views(monkeypatch)
    return upload(CSR, device) if request.param == "planned" else view_of(CSR, device)


@pytest.mark.parametrize("name", OPERATIONS)
@one_wave_size
def test_other_arrays_and_scalars_need_no_checks(A, lend, name, monkeypatch):
    shapes, shape, expect = OPERATIONS[name]
    for seed, alpha, beta in [(0, 1.0, 0.0), (1, 1.0, 0.0), (2, -0.5, 2.0), (3, 3.0, 0.0)]:
        *inputs, old = dense([*shapes, shape], "float32", seed)
        *arrays, out = map(lend, (*inputs, old))
        if name == "sddmm":
            arrays[1] = transposed(arrays[1])
        assert getattr(sparse, name)(A, *arrays, alpha=alpha, beta=beta, out=out) is out
        assert_right(on_host(out), expect(CSR, *inputs, alpha, beta, old))
        if seed:
            forbid_checks(monkeypatch)


@pytest.mark.parametrize("shape", [(SIZE,), PANEL], ids=["spmv", "spmm"])
@one_wave_size
def test_a_product_with_no_out_needs_no_checks_and_is_a_new_array(A, lend, shape, monkeypatch):
    inputs = dense([shape] * 3, "float32")
    first, *others = map(lend, inputs)
    results = [cache(A.__matmul__, first)]
    forbid_checks(monkeypatch)
    results += [A @ x for x in others]
    assert len({result.address for result in results}) == 3
    for result, x in zip(results, inputs, strict=True):
        assert_product(result, CSR, x)


def test_a_cached_call_makes_no_views():
    matrix, made = upload(CSR, DEVICE)._matrix, []

    def views(*arrays):
        made.append(arrays)
        return *(array.reshaped(PANEL) for array in arrays), 1.0, 0.0

    for B in dense([PANEL] * 3, "float32"):
        out, flat = on(DEVICE, np.zeros(B.size, B.dtype), B.ravel())
        run(matrix, builtin.spmm, (out, flat, 1.0, 0.0), views=partial(views, out, flat))
        assert_product(out.reshaped(PANEL), CSR, B)
    assert len(made) == 2


@one_wave_size
def test_beta_needs_out_even_after_calls_without(A, lend):
    cache(sparse.spmv, A, lend(X), beta=0.0)
    with pytest.raises(sparse.SparseWaveError, match="out must be given"):
        sparse.spmv(A, lend(X), beta=1.0)


@one_wave_size
def test_a_host_operand_is_read_anew(A, lend):
    out = lend(X)
    for x in (vector(SIZE, "float32", seed) for seed in range(3)):
        assert_product(A @ x, CSR, x)
        assert_product(on_host(sparse.spmv(A, x, out=out)), CSR, x)


@one_wave_size
def test_a_given_scale_is_not_remembered(A, lend):
    inputs = dense([PANEL] * 3, "float32")
    *arrays, out = map(lend, (*inputs, inputs[0]))
    for scale in (0.5, 0.5, 2.0, None, None, None, 0.25):
        sparse.attention(A, *arrays, scale=scale, out=out)
        assert_right(on_host(out), reference.attention(CSR, *inputs, scale or WIDTH**-0.5))


@pytest.mark.parametrize("first", [0, 4, 88, 92, 180, 184])
@one_wave_size
def test_an_output_may_come_to_overlap_an_input(A, lend, first):
    (table,) = dense([(4 * SIZE,)], "float32")
    shared = lend(table)
    cache(sparse.spmv, A, lend(X), out=lend(X))
    out = sparse.spmv(A, part(shared, 92, SIZE), out=part(shared, first, SIZE))
    assert_product(on_host(out), CSR, table[92 : 92 + SIZE])


@one_wave_size
def test_an_array_may_come_to_be_misaligned(A, lend):
    (table,) = dense([(SIZE * WIDTH + 1,)], "float32")
    shared, out = sparse.to_device(lend(table)), lend(np.zeros(PANEL, "f"))
    for first in (0, 0, 1, 1, 0, 1):
        B = part(shared, first, SIZE * WIDTH).reshaped(PANEL)
        expected = reference.product(CSR, table[first:][: SIZE * WIDTH].reshape(PANEL))
        assert_right(on_host(sparse.spmm(A, B, out=out)), expected)
    assert len(A._matrix.history.plans) == 2


@pytest.mark.parametrize(
    "changes, message",
    [
        ({"x": X[1:]}, "x has shape"),
        ({"x": X.astype("d")}, "x has type float64"),
        ({"out": X[1:]}, "out has shape"),
        ({"alpha": "2"}, "alpha must be a real number"),
        ({"alpha": np.complex64(1j)}, "alpha must be a real number"),
        ({"alpha": 1e300}, "from alpha, does not fit"),
        ({"alpha": 10**400}, "alpha is too large for a float"),
        ({"mapping": "none"}, "unknown SpMV mapping"),
        ({"stream": "none"}, "stream must be a stream"),
    ],
)
@one_wave_size
def test_bad_input_is_refused_even_after_good(A, lend, changes, message):
    good = {"x": lend(X), "out": lend(X)}
    cache(sparse.spmv, A, **good, alpha=2)
    cache(sparse.spmv, A, **good)
    bad = {name: lend(given) if name in good else given for name, given in changes.items()}
    with pytest.raises(sparse.SparseWaveError, match=message):
        sparse.spmv(A, **good | bad)
    assert_product(on_host(good["out"]), CSR, X)


@one_wave_size
def test_what_is_closed_is_refused(A, lend):
    x, out = sparse.to_device(lend(X)), lend(X)
    cache(sparse.spmv, A, x, out=out)
    x.close()
    with pytest.raises(sparse.SparseWaveError, match="x is closed"):
        sparse.spmv(A, x, out=out)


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
    A, x, y = upload(CSR, DEVICE), lend(X), lend(X)
    A.explain()  # It plans, for which kernels must really run.
    monkeypatch.setattr(device, "prepare", lambda _: used.append)
    for stream in streams:
        type(x).current_stream = stream
        sparse.spmv(A, x, out=y)
    assert used == streams


@pytest.mark.parametrize("device, lend", [(DEVICE, "torch")], indirect=True)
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
