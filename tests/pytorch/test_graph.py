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


def test_a_tensor_of_blocks(place):
    kept = torch.tensor([[1, 0, 1], [0, 1, 1]]).kron(torch.ones(2, 3))
    dense = (kept * torch.arange(1.0, 37).view(4, 9)).double().to(place)
    blocks, x = dense.to_sparse_bsr((2, 3)).requires_grad_(), dense.T + 1
    product = sw.spmm(blocks, x)
    assert torch.equal(product, dense @ x)
    [gradient] = torch.autograd.grad(product.sum(), blocks)
    assert torch.equal(gradient.to_dense(), kept.to(place) * x.sum(1))
    A = sparse.upload(blocks, device="auto" if dense.is_cuda else "emulator")
    assert A.to_scipy().toarray().tolist() == dense.tolist()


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


@pytest.mark.parametrize("extra", [[], [[0, 1]]], ids=["undirected", "one repeat more"])
def test_an_undirected_graph_is_its_own_transpose_until_edges_are_told_apart(place, extra):
    pairs = [[0, 1], [1, 0], [1, 2], [2, 2], [0, 1], [2, 1], [1, 0], *extra]
    sources, targets = edges = torch.tensor(pairs, device=place).T
    graph, x = sw.Graph.from_edge_index(edges, 4), torch.zeros(4, 2, device=place).requires_grad_()
    gradient = torch.arange(8.0, device=place).view(4, 2)

    def check(y, weights):
        expected = torch.zeros_like(x).index_add(0, sources, weights[:, None] * gradient[targets])
        assert torch.equal(torch.autograd.grad(y, x, gradient)[0], expected)

    weights = torch.arange(1.0, len(pairs) + 1, device=place)
    check(sw.spmm(graph, x), torch.ones_like(weights))
    check(sw.aggregate(graph, lambda e, x: e.row * x[e.col], x), targets)
    pattern = edges_of(handle_of(graph)).on(x.device).pattern
    assert ("transposed" in vars(pattern)) == bool(extra)
    check(sw.spmm(graph, x, weights), weights)
    check(sw.aggregate(graph, lambda e, x: e.index * x[e.col], x), weights - 1)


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
    stray_block = torch.sparse_bsr_tensor([0, 1], [5], [[[1.0]]], (1, 2), check_invariants=False)
    for matrix, message in (
        (DENSE, "must be sparse COO, CSR, CSC or BSR"),
        (stray_block, "is 5, which is not below the block column count"),
        (DENSE[None].to_sparse(), "two dimensions"),
        (unchecked, "is 5, which is not below the column count"),
    ):
        with pytest.raises(ValueError, match=message):
            make(matrix)


@pytest.mark.parametrize("plan", [True, False])
def test_csr_keeps_its_order_with_or_without_a_plan(place, plan):
    offsets, columns = (
        torch.tensor([0, 1, 3, 3], device=place),
        torch.tensor([1, 1, 0], device=place),
    )
    graph = sw.Graph.from_csr(offsets, columns, (3, 2), plan)
    x, values = (t.to(place).requires_grad_() for t in (EYE.clone(), DENSE.new_tensor([2, 4, 3])))
    y = sw.aggregate(graph, lambda e, x, values: values[e.index] * x[e.col], x, values)
    y.square().sum().backward()
    assert torch.equal(y.cpu(), DENSE)
    assert torch.equal(x.grad.cpu(), 2 * DENSE.T @ DENSE)
    assert values.grad.tolist() == [4, 8, 6]
    assert torch.equal(sw.map_entries(graph, lambda e: e.col), columns)


def test_a_graph_loads_under_the_default_torch_load(tmp_path):
    graph = sw.Graph(np.array([1, 1, 0], np.uint16), np.array([1, 0, 1]), (np.int64(3), 2))
    torch.save({"graph": graph}, tmp_path / "saved.pt")
    loaded = torch.load(tmp_path / "saved.pt")["graph"]
    assert torch.equal(sw.spmm(loaded, EYE, DENSE.new_tensor([4, 3, 2])), DENSE)


@pytest.mark.parametrize("rows, columns", [(7, 5), (0, 3), (3, 0)])
def test_a_mask_is_read_some_rows_at_a_time(place, rows, columns, monkeypatch):
    monkeypatch.setattr(sw.graph, "_MASK_AT_ONCE", 10)
    documents = torch.tensor([0, 0, 1, 1, 1, 2, 2], device=place)

    def mask_mod(b, h, q, kv):
        return (documents[q] == documents[kv]) & (q + b + h >= kv)

    graph = sw.Graph.from_mask(mask_mod, rows, columns, place)
    q, kv = (torch.arange(count, device=place) for count in (rows, columns))
    expected = mask_mod(0, 0, q[:, None], kv).nonzero().T.flip(0)
    assert graph.shape == (rows, columns)
    assert torch.equal(edges_of(handle_of(graph)).edge_index(q.device), expected)


def test_a_mask_must_be_boolean():
    with pytest.raises(ValueError, match="must return one boolean"):
        sw.Graph.from_mask(lambda b, h, q, kv: q - kv, 2, 2)


@pytest.mark.parametrize(
    "make, is_whole",
    [
        (lambda edges, x: sw.Graph.from_edge_index(edges, (x.size(0), 3)), True),
        (lambda edges, x: sw.Graph.from_csr(torch.arange(4), edges[0], (3, 2)), True),
        (lambda edges, x: sw.Graph.from_edge_index(edges, (edges[0].max() + 1, 3)), False),
        (lambda edges, x: sw.Graph(edges[1], edges[0], (3, 2)), False),
        (lambda edges, x: sw.Graph.from_mask(lambda b, h, q, kv: edges[0][q] == kv, 3, 2), False),
    ],
)
def test_a_graph_can_be_made_in_compiled_code(make, is_whole):
    torch.compiler.reset()
    compiled = torch.compile(
        lambda edges, x: sw.spmm(make(edges, x), 2 * x), fullgraph=is_whole, backend="aot_eager"
    )
    for sources in ([0, 1, 1], [1, 0, 1]):
        x = EYE.clone().requires_grad_()
        y = compiled(torch.tensor([sources, [0, 1, 2]]), x)
        gc.collect()
        y.sum().backward()
        assert torch.equal(y, 2 * EYE[sources])
        assert x.grad.tolist() == [[2, 2], [4, 4]]


@pytest.mark.parametrize("layout", [*LAYOUTS, None])
def test_the_operators_take_a_matrix_with_its_values(layout):
    dense = DENSE.clone().requires_grad_()
    if layout is None:
        A, values = sparse.upload(DENSE.to_sparse(), device="emulator"), DENSE[DENSE != 0]
    else:
        A = dense.to_sparse(layout=layout)
        values = A.values()
    graph, ones = sw.Graph.from_sparse(DENSE.to_sparse(layout=layout or LAYOUTS[0])), 1 + 0 * DENSE
    assert torch.equal(y := sw.spmm(A, EYE), DENSE)
    assert torch.equal(sw.aggregate(A, lambda e, x: e.value * x[e.col], EYE), DENSE)
    assert torch.equal(sw.sddmm(A, ones, ones[:2]), 2 * values)
    assert torch.equal(sw.softmax(A), sw.softmax(graph, values))
    assert torch.equal(sw.attention(A, ones, EYE, EYE), sw.attention(graph, ones, EYE, EYE))
    if layout in (torch.sparse_coo, torch.sparse_csr):  # PyTorch has no gradient for CSC's values.
        assert torch.equal(torch.autograd.grad(y.square().sum(), dense)[0], 2 * DENSE)


def test_a_sparse_tensor_adds_its_duplicates_and_is_never_stale():
    A = torch.sparse_coo_tensor([[1, 1], [0, 0]], [2.0, 3.0], (2, 2), dtype=torch.float64)
    assert sw.spmm(A, EYE, reduce="max")[1, 0] == 5
    A._indices()[1, 1] = 1
    assert sw.spmm(A, EYE)[1].tolist() == [2, 3]
