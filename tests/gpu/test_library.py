"""The device and `sparsewave.sparse` on a real GPU, alone and beside PyTorch and CuPy."""

import time
from functools import partial

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.devices.timing import measure
from sparsewave.runtime.execution import queues
from sparsewave.runtime.memo import Memo
from tests.support.launch_cache_cases import cache, lender, transposed
from tests.support.library_cases import CSR, SIZE, X
from tests.support.spmv_cases import assert_product, upload


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no GPU support")
    return torch


def test_timing_grows_with_the_work(gpu):
    opened = open_device(gpu)
    with sparse.DeviceArray.empty(opened, (2**28,), np.uint8) as array:

        def seconds_to_fill(nbytes):
            return measure(opened, lambda stream: opened.fill(array.address, 1, nbytes, stream))

        assert seconds_to_fill(2**28).median > 4 * seconds_to_fill(2**12).median > 0


@pytest.fixture(params=["sparsewave", "torch", "cupy"])
def lend(request, gpu):
    return lender(request.param, gpu)


@pytest.mark.parametrize("operation", ["spmv", "spmm", "sddmm", "attention"])
def test_a_call_costs_little_host_time(gpu, lend, operation, request, monkeypatch):
    A, x, B = upload(CSR, gpu), lend(X), lend(np.ones((SIZE, 64), "f"))
    operands = {"spmv": [x], "spmm": [B], "sddmm": [B, transposed(B)], "attention": [B] * 3}
    out = lend(np.zeros({"spmv": SIZE, "sddmm": A.nnz}.get(operation, B.shape), "f"))
    call = partial(getattr(sparse, operation), A, *operands[operation], out=out)
    device, enqueues = open_device(gpu), []
    prepare = device.prepare
    monkeypatch.setattr(queues, "_queues", Memo())  # A queue keeps the launches of earlier tests.
    monkeypatch.setattr(device, "prepare", lambda it: enqueues.append(prepare(it)) or enqueues[-1])
    cache(call)

    def microseconds(function):
        device.synchronize()
        start = time.perf_counter()
        for _ in range(100):
            function()
        return (time.perf_counter() - start) * 1e4

    samples = [(microseconds(call), microseconds(partial(enqueues[-1], 0))) for _ in range(100)]
    whole, launch = np.median(samples, axis=0)
    print(f"{request.node.callspec.id} takes {whole:.1f} us, and its launch alone {launch:.1f}")
    assert whole < 4 * launch  # Hosts differ too much for a bound in time.


def test_a_repeated_call_follows_the_current_stream_of_torch(gpu, torch):
    A, x = upload(CSR, gpu), torch.tensor(X, device="cuda")
    late, y = torch.empty_like(x), torch.empty_like(x)
    for stream in [torch.cuda.default_stream(), torch.cuda.Stream(), torch.cuda.Stream()] * 3:
        late.zero_()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(20_000_000)
            late.copy_(x)
            assert_product(sparse.spmv(A, late, out=y).cpu().numpy(), CSR, X)


def test_tensors_that_cannot_be_shared_are_refused_even_after_those_that_can(gpu, torch):
    A, x = upload(CSR, gpu), torch.tensor(X, device="cuda")
    y = cache(sparse.spmv, A, x, out=torch.empty_like(x))
    negated = (x * 1j).conj().imag.as_strided(x.shape, (1,))
    for odd in (x.clone().requires_grad_(), x.to_sparse(), negated, x.double()):
        with pytest.raises(sparse.SparseWaveError):
            sparse.spmv(A, odd, out=y)


@pytest.mark.parametrize("lend", ["torch", "cupy"], indirect=True)
def test_with_no_plan_the_arrays_of_a_library_are_kept_alive(gpu, lend):
    for _ in range(2):
        arrays = map(lend, (CSR.offsets, CSR.columns, CSR.values))
        A = sparse.upload_csr(*arrays, CSR.shape, plan=False)
        _successor = lend(np.full(CSR.nnz, np.nan, "f"))
        assert_product(A @ lend(X), CSR, X)


def test_torch_tensors_pass_in_and_out_on_the_current_stream(gpu, torch):
    A, x = upload(CSR, gpu), torch.tensor(X, device="cuda")
    A @ x
    late, y = torch.zeros_like(x), torch.full_like(x, np.nan)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(20_000_000)  # Work on any other stream would see only the zeros.
        late.copy_(x)
        sparse.spmv(A, late, out=y)
        assert_product(y.cpu().numpy(), CSR, X)
        result = A @ late
        shared, address = torch.from_dlpack(result), result.address
        result.close()
        assert shared.data_ptr() == address
        assert_product(shared.cpu().numpy(), CSR, X)


def test_torch_captures_a_call_in_its_graph(gpu, torch):
    A, x = upload(CSR, gpu), torch.zeros(SIZE, device="cuda")
    y, graph = torch.empty_like(x), torch.cuda.CUDAGraph()
    sparse.spmv(A, x, out=y)
    with torch.cuda.graph(graph):
        sparse.spmv(A, x, out=y)
    x.copy_(torch.tensor(X))
    graph.replay()
    assert_product(y.cpu().numpy(), CSR, X)


def test_cupy_arrays_pass_in_and_out(gpu):
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        every_other = cupy.asarray(np.repeat(X, 2))[::2]
        assert_product(cupy.from_dlpack(upload(CSR, gpu) @ every_other).get(), CSR, X)
