"""The device and `sparsewave.sparse` on a real GPU, alone and beside PyTorch and CuPy."""

import time
from functools import partial

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.devices.timing import measure
from tests.support.device_cases import DeviceCases
from tests.support.library_cases import CSR, SIZE, GraphCases, LibraryCases, X
from tests.support.spmv_cases import assert_product, upload


@pytest.fixture
def device(gpu):
    return gpu


@pytest.fixture
def torch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no GPU support")
    return torch


class TestGpu(DeviceCases, LibraryCases, GraphCases):
    pass


def test_timing_grows_with_the_work(gpu):
    opened = open_device(gpu)
    with sparse.DeviceArray.empty(opened, (2**28,), np.uint8) as array:

        def seconds_to_fill(nbytes):
            return measure(opened, lambda stream: opened.fill(array.address, 1, nbytes, stream))

        assert seconds_to_fill(2**28).median > 4 * seconds_to_fill(2**12).median > 0


@pytest.mark.parametrize("operation", ["spmv", "spmm", "sddmm", "attention"])
def test_a_call_costs_little_host_time(gpu, operation):
    A, x = upload(CSR, gpu), sparse.to_device(X, device=gpu)
    B = sparse.to_device(np.ones((SIZE, 64), "f"), device=gpu)
    operands = {"spmv": [x], "spmm": [B], "sddmm": [B, B.transposed()], "attention": [B] * 3}
    shape = {"spmv": SIZE, "sddmm": A.nnz}.get(operation, B.shape)
    out = sparse.to_device(np.zeros(shape, "f"), device=gpu)
    call, samples = partial(getattr(sparse, operation), A, *operands[operation], out=out), []
    for _ in range(50):
        open_device(gpu).synchronize()
        start = time.perf_counter()
        for _ in range(100):
            call()
        samples.append((time.perf_counter() - start) / 100)
    print(f"host time of {operation}: {np.median(samples) * 1e6:.1f} microseconds")
    assert min(samples) < 30e-6  # Loose, since hosts differ; losing the fast path costs more.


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
