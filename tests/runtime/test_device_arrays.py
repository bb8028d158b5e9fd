"""`sparsewave.sparse` on arrays that are on the device."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.matrices.csr import Csr
from tests.support.launch import mirror
from tests.support.library_cases import CSR, SIZE, Foreign, X
from tests.support.spmv_cases import assert_product, matrix_with, upload, vector


@pytest.fixture
def A(device):
    return upload(CSR, device)


@pytest.fixture
def x(device):
    return sparse.to_device(X, device=device)


def test_the_result_is_where_the_input_was(A, x):
    on_host, on_device = A @ X, A @ x
    assert (type(on_host), type(on_device)) == (np.ndarray, sparse.DeviceArray)
    assert_product(on_host, CSR, X)
    assert on_device.to_numpy().tobytes() == on_host.tobytes()


def test_foreign_arrays_are_used_in_place(A, x, device):
    y = sparse.to_device(np.full(SIZE, np.nan, np.float32), device=device)
    out = Foreign(y)
    assert sparse.spmv(A, Foreign(x), out=out) is out
    assert_product(y, CSR, X)
    assert sparse.to_device(out).address == y.address


def test_the_output_may_be_the_input(A, x):
    sparse.spmv(A, x, beta=2.0, out=x)
    assert_product(x, CSR, X, beta=2.0, y=X)


@pytest.mark.parametrize("beta", [0.0, 0.5])
def test_operands_may_be_strided(A, device, beta):
    table = vector(SIZE * 3, "float32").reshape(SIZE, 3)
    host = {"table": table, "x": table[::-1, 0], "y": table[:, 1]}
    views = mirror(open_device(device), host)
    sparse.spmv(A, views["x"], beta=beta, out=views["y"])
    after = views["table"].to_numpy()
    assert_product(after[:, 1], CSR, host["x"], beta=beta, y=host["y"])
    np.testing.assert_array_equal(after[:, ::2], table[:, ::2])


@pytest.mark.parametrize("mapping", ["auto", "thread-per-row"])
@pytest.mark.parametrize("on_device", [False, True])
def test_new_values_leave_the_old_matrix_alone(A, device, mapping, on_device):
    values = vector(CSR.nnz, "float32", seed=5)
    B = A.with_values(sparse.to_device(values, device=device) if on_device else values)
    changed = replace(CSR, values=values)
    assert_product(sparse.spmv(B, X, mapping=mapping), changed, X)
    assert_product(sparse.spmv(A, X, mapping=mapping), CSR, X)
    assert_product(B.T @ X, Csr.from_scipy(changed.to_scipy().T), X)
    np.testing.assert_array_equal(B.diagonal(), changed.to_scipy().diagonal())
    np.testing.assert_array_equal(B.to_scipy().data, values)


def test_a_call_that_names_no_stream_follows_those_that_did(A, x, device):
    stream = open_device(device).create_stream()
    y, z = A @ x, A @ x
    sparse.spmv(A, x, alpha=3.0, out=y, stream=stream)
    sparse.spmv(A, y, out=z)
    assert_product(z, CSR, y.to_numpy())
    open_device(device).destroy_stream(stream)


def test_threads_share_a_matrix(device):
    csr = matrix_with([3300, 2, 5], 4000, "float32")
    A, opened = upload(csr, device), open_device(device)
    streams = [0, 0, opened.create_stream(), opened.create_stream()]

    def multiply(seed):
        x = vector(4000, "float32", seed)
        assert_product(sparse.spmv(A, x, stream=streams[seed % 4]), csr, x)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(multiply, range(8)))
    for stream in streams[2:]:
        opened.destroy_stream(stream)


def test_a_repeated_call_neither_allocates_nor_waits(A, x, device, monkeypatch):
    y, other = A @ x, sparse.spmv(A, x, out=A @ x)
    with monkeypatch.context() as patch:
        for method in ("allocate", "synchronize", "write", "read", "prepare"):
            patch.setattr(open_device(device), method, None)
        sparse.spmv(A, y, alpha=2.0, out=other)
    assert_product(other, CSR, y.to_numpy(), alpha=2.0)
