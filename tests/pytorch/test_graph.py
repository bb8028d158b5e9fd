import copy
import gc
import pickle
import weakref

import numpy as np
import pytest

torch = pytest.importorskip("torch")

import sparsewave.torch as sw
from sparsewave import sparse
from sparsewave.torch.graph import handle_of
from sparsewave.torch.patterns import edges_of

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

DENSE = torch.tensor([[0, 2], [3, 4], [0, 0]], dtype=torch.float64)
EYE = torch.eye(2, dtype=torch.float64)
LAYOUTS = [torch.sparse_coo, torch.sparse_csr, torch.sparse_csc]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_sparse_tensor_keeps_the_order_of_its_values(layout):
    matrix = DENSE.to_sparse(layout=layout)
    assert torch.equal(sw.spmm(sw.Graph.from_sparse(matrix), EYE, matrix.values()), DENSE)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", ["bfloat16", "float64"])
def test_upload_takes_sparse_tensors(layout, dtype):
    A = sparse.upload(DENSE.to(getattr(torch, dtype)).to_sparse(layout=layout), device="emulator")
    assert A.dtype.name == dtype
    np.testing.assert_array_equal(A.to_scipy().toarray(), DENSE)


def test_a_bfloat16_matrix_multiplies_a_tensor_on_the_cpu():
    dense = DENSE.bfloat16()
    A = sparse.upload(dense.to_sparse(), device="emulator")
    y = A @ torch.ones(dense.shape[1], dtype=torch.bfloat16)
    assert y.astype(np.float32).tolist() == dense.sum(1).tolist()


def test_upload_adds_duplicates_up():
    matrix = torch.sparse_coo_tensor([[1, 1], [0, 0]], [2.0, 3.0], (2, 2), requires_grad=True)
    assert sparse.upload(matrix, device="emulator").to_scipy().data.tolist() == [5]


def test_a_graph_is_a_snapshot_that_can_be_copied_and_saved():
    edge_index = torch.tensor([[1, 0, 1], [1, 1, 0]])
    graph = sw.Graph.from_edge_index(edge_index, (2, 3))
    edge_index.zero_()
    for same in (graph, copy.deepcopy(graph), pickle.loads(pickle.dumps(graph))):
        assert torch.equal(sw.spmm(same, EYE, torch.tensor([4, 3, 2]).double()), DENSE)


def test_a_tensor_may_count_the_nodes():
    edge_index = torch.tensor([[0], [2]])
    assert sw.Graph.from_edge_index(edge_index, edge_index.max() + 1).shape == (3, 3)


def test_plans_live_as_long_as_a_backward_pass_needs_them():
    graph, x = sw.Graph.from_sparse(DENSE.to_sparse()), EYE.clone().requires_grad_()
    pattern, total = (
        weakref.ref(edges_of(handle_of(graph)).on(x.device).pattern),
        sw.spmm(graph, x).sum(),
    )
    del graph
    gc.collect()
    total.backward()
    assert x.grad.tolist() == [[1, 1], [2, 2]]
    assert pattern() is None


@pytest.mark.parametrize(
    "edge_index, nodes, message",
    [
        (torch.tensor([[0], [3]]), 3, r"edge_index\[1\]\[0\] is 3, which is not below the node"),
        (torch.tensor([[-1], [0]]), 3, r"edge_index\[0\]\[0\] is -1"),
        (torch.zeros(3, 2).long(), 3, r"shape \(2, edges\), but has \(3, 2\)"),
        (torch.zeros(2, 2), 3, "must hold integers"),
        ([[0], [0]], 3, "must be a dense tensor"),
        (torch.tensor([[0], [0]]), 1.5, "two integers"),
    ],
)
def test_bad_edges(edge_index, nodes, message):
    with pytest.raises(ValueError, match=message):
        sw.Graph.from_edge_index(edge_index, nodes)


@pytest.mark.parametrize("make", [sw.Graph.from_sparse, sparse.upload])
def test_bad_sparse_tensors(make):
    unchecked = torch.sparse_csr_tensor([0, 1], [5], [1.0], (1, 2), check_invariants=False)
    for matrix, message in (
        (DENSE, "must be sparse COO, CSR or CSC"),
        (DENSE[None].to_sparse(), "two dimensions"),
        (unchecked, "is 5, which is not below the column count"),
    ):
        with pytest.raises(ValueError, match=message):
            make(matrix)
