"""Calls that a GPU captures in a graph."""

import numpy as np
import pytest

from sparsewave import sparse
from sparsewave.runtime.devices import open_device
from sparsewave.runtime.execution import queues
from sparsewave.runtime.memo import Memo
from sparsewave.sparse import linalg
from tests.support.algebra import assert_solves, system_for
from tests.support.spmv_cases import matrix_with, upload, vector
from tests.support.view_cases import force_traversal, view_of


def test_a_call_is_captured_on_a_stream_that_it_never_saw(gpu):
    csr, opened = matrix_with([3300, 2, 5], 4000, "float32"), open_device(gpu)
    A, x = upload(csr, gpu), sparse.to_device(vector(4000, "float32"), device=gpu)
    y, stream = A @ x, opened.create_stream()
    once = y.to_numpy()

    def accumulate(stream):
        sparse.spmv(A, x, beta=1.0, out=y, stream=stream)

    with opened.capture(stream, accumulate) as replay:
        np.testing.assert_array_equal(y.to_numpy(), once)
        replay(stream)
        replay(stream)
        np.testing.assert_allclose(y.to_numpy(), 3 * once, rtol=1e-5)
    opened.destroy_stream(stream)


def test_with_no_plan_a_stream_is_captured_after_one_call(gpu, monkeypatch):
    force_traversal(monkeypatch, "merge-path")  # The other needs no workspace.
    csr, opened = matrix_with([3300, 2, 5], 4000, "float32"), open_device(gpu)
    A, x = view_of(csr, gpu), sparse.to_device(vector(4000, "float32"), device=gpu)
    y, stream = A @ x, opened.create_stream()
    once = y.to_numpy()
    monkeypatch.setattr(queues, "_queues", Memo())  # Drivers reuse the handles of streams.

    def accumulate(stream):
        sparse.spmv(A, x, beta=1.0, out=y, stream=stream)

    with pytest.raises(ValueError, match="once before"), opened.capture(stream, accumulate):
        pass
    accumulate(stream)
    with opened.capture(stream, accumulate) as replay:
        replay(stream)
        np.testing.assert_allclose(y.to_numpy(), 3 * once, rtol=1e-5)
    opened.destroy_stream(stream)


@pytest.mark.parametrize("name", ["cg", "bicgstab", "gmres"])
def test_a_solvers_graph_stops_where_single_iterations_do(gpu, name, monkeypatch):
    (a, b), opened, graphs = system_for(name, 8, np.float32), open_device(gpu), []
    A, solver, capture = sparse.upload(a, device=gpu), getattr(linalg, name), opened.capture
    monkeypatch.setattr(opened, "capture", lambda *given: graphs.append(1) or capture(*given))
    x, info = solver(A, b, rtol=1e-3)
    assert_solves(a, x, b, info, 1e-3)
    np.testing.assert_array_equal(x, solver(A, b, rtol=1e-3, callback=lambda _: None)[0])
    assert len(graphs) == 1
