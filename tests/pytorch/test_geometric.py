"""The layers beside PyG's own, from the same `state_dict`."""

import copy
import gc

import pytest

torch = pytest.importorskip("torch")
pyg = pytest.importorskip("torch_geometric")

import sparsewave.torch as sw
from sparsewave.torch import geometric, snapshots
from sparsewave.torch.operators import graphs

# It has a repeated edge, a repeated self-loop, a node that only sends, and a lone node.
EDGES = torch.tensor([[0, 1, 1, 2, 2, 3, 0, 4, 2], [1, 0, 0, 2, 2, 0, 0, 1, 3]])
SOURCES, TARGETS = 6, 4
ATTENTION = {"heads": 2, "edge_dim": 3}
REVERSED = {"flow": "target_to_source"}

CASES = [
    ("GCNConv", {}, ""),
    ("GCNConv", {}, "undirected"),
    ("GCNConv", {"improved": True, "cached": True, **REVERSED}, "weights"),
    ("GCNConv", {"add_self_loops": False, "bias": False}, "weights graph"),
    ("GCNConv", {"improved": True}, "graph"),
    ("GCNConv", {"normalize": False, "aggr": "mean"}, "weights"),
    ("SAGEConv", {}, "batch"),
    ("SAGEConv", {"aggr": "max", "project": True, "normalize": True}, "pair"),
    ("SAGEConv", {"root_weight": False}, "sources size"),
    ("SAGEConv", {"aggr": "min", **REVERSED}, ""),
    ("GATConv", {"heads": 2}, ""),
    ("GATConv", {"heads": 2}, "undirected"),
    ("GATConv", {"heads": 2, "concat": False, "residual": True, **REVERSED}, ""),
    ("GATConv", {"heads": 2, "add_self_loops": False, "negative_slope": 0.5}, "pair graph"),
    ("GATConv", {"heads": 2, "bias": False}, "sources size"),
    ("GATConv", ATTENTION, "attributes graph"),
    ("GATConv", {"heads": 2, "aggr": "mean"}, ""),
    ("GATConv", {**ATTENTION, "fill_value": 0.5}, "attributes pair returned"),
    ("GATv2Conv", {"heads": 2, "share_weights": True, "residual": True, **REVERSED}, ""),
    ("GATv2Conv", {**ATTENTION, "fill_value": "max", "concat": False}, "attributes pair"),
    ("TransformerConv", {"heads": 2, "beta": True}, "graph"),
    ("TransformerConv", {"heads": 2, "root_weight": False, "concat": False, **REVERSED}, ""),
    ("TransformerConv", ATTENTION, "attributes pair returned"),
]


def layers(name, channels=3, **options):
    torch.manual_seed(0)
    theirs, ours = (getattr(m, name)(channels, 2, **options).double() for m in (pyg.nn, geometric))
    for parameter in theirs.parameters():
        torch.nn.init.normal_(parameter)
    ours.load_state_dict(theirs.state_dict())
    return ours, theirs


def drawn(*shape, place="cpu"):
    return torch.randn(shape, dtype=torch.float64, device=place, requires_grad=True)


def outcome(layer, inputs, *arguments, **options):
    out = layer(*arguments, **options)
    out, (edge_index, weights) = out if isinstance(out, tuple) else (out, (None, out))
    loss = out.sin().sum() + weights.square().sum()
    wanted = [*inputs, *layer.parameters()]
    return out, edge_index, weights, torch.autograd.grad(loss, wanted, materialize_grads=True)


@pytest.mark.parametrize("name, options, words", CASES)
def test_results_and_gradients_are_pygs(place, name, options, words):
    is_bipartite = "pair" in words or "sources" in words
    ours, theirs = (m.to(place) for m in layers(name, (3, 5) if is_bipartite else 3, **options))
    edges = (torch.cat([EDGES, EDGES.flip(0)], 1) if "undirected" in words else EDGES).to(place)
    count = edges.size(1)
    x = drawn(*[2] * ("batch" in words), SOURCES, 3, place=place)
    inputs, given = [x], {}
    if is_bipartite:
        inputs += [drawn(TARGETS, 5, place=place)] * ("pair" in words)
        x = (*inputs, None)[:2]
    if "weights" in words:
        inputs.append(given.setdefault("edge_weight", drawn(count, place=place).exp()))
    if "attributes" in words:
        inputs.append(given.setdefault("edge_attr", drawn(count, 3, place=place)))
    given |= {"size": (SOURCES, TARGETS)} if "size" in words else {}
    given |= {"return_attention_weights": True} if "returned" in words else {}
    graph = sw.Graph.from_edge_index(edges, (SOURCES, TARGETS if is_bipartite else SOURCES))
    torch.testing.assert_close(
        outcome(ours, inputs, x, graph if "graph" in words else edges, **given),
        outcome(theirs, inputs, x, edges, **given),
    )


@pytest.mark.parametrize("name", geometric.__all__)
def test_sixteen_bits_are_as_near_to_float64_as_their_digits_allow(place, name):
    dtype = torch.float16 if geometric.__all__.index(name) % 2 else torch.bfloat16
    ours, theirs = (m.to(place, dtype) for m in layers(name))
    x, edges = drawn(SOURCES, 3, place=place).to(dtype), EDGES.to(place)
    found, expected = ours(x, edges), theirs.double()(x.double(), edges)
    assert found.dtype == dtype
    for pair in (found, expected), [torch.autograd.grad(y.sum(), x)[0] for y in (found, expected)]:
        allowed = 8 * torch.finfo(dtype).eps * pair[1].abs().max().item()
        torch.testing.assert_close(*pair, rtol=0, atol=allowed, check_dtype=False)


def test_dropout_is_unbiased_and_only_for_training(place):
    ours, theirs = (m.to(place) for m in layers("GATConv", heads=2, dropout=0.5))
    x, edges, copies = drawn(SOURCES, 3, place=place), EDGES.to(place), 200
    expected = theirs.eval()(x, edges)
    torch.testing.assert_close(ours.eval()(x, edges), expected)
    offsets = SOURCES * torch.arange(copies, device=place)
    many = x.repeat(copies, 1), (edges[:, None] + offsets[:, None]).flatten(1)
    found, spread = (m.train()(*many).view(copies, SOURCES, -1) for m in (ours, theirs))
    assert ((found.mean(0) - expected).abs() <= 4 * spread.std(0) / copies**0.5).all()
    torch.testing.assert_close(found.std(0), spread.std(0), rtol=0.25, atol=0)


def test_an_edge_index_reuses_its_graph_until_it_changes(place, monkeypatch):
    monkeypatch.setattr(snapshots, "_MOST_COPIED", 0)  # A GPU then keeps a digest.
    built, build = [], graphs.edges_from_edge_index
    monkeypatch.setattr(
        graphs, "edges_from_edge_index", lambda *given: built.append(1) or build(*given)
    )
    ours, theirs = (m.to(place) for m in layers("GCNConv"))
    x, edges = drawn(SOURCES, 3, place=place), EDGES.T.contiguous().to(place).T
    ours(x, edges), copy.deepcopy(ours)(x, edges)
    assert len(built) == 1
    edges.data[0, 0] = 5  # PyTorch's version counter does not see this.
    torch.testing.assert_close(ours(x, edges), theirs(x, edges))
    before = len(graphs._seen)
    del edges
    gc.collect()
    assert len(graphs._seen) == before - 1


@pytest.mark.parametrize("way", ["hook", "global hook", "patch"])
def test_a_linear_layer_that_is_hooked_or_patched_is_called(way, request):
    (ours, theirs), x = layers("SAGEConv"), drawn(SOURCES, 3)
    linears = ours.lin_l, theirs.lin_l

    def hook(module, _, out):
        return out.tanh() if module in linears else None

    if way == "global hook":
        request.addfinalizer(torch.nn.modules.module.register_module_forward_hook(hook).remove)
    for linear in linears:
        if way == "hook":
            linear.register_forward_hook(hook)
        elif way == "patch":
            linear.forward = lambda x, forward=linear.forward: forward(x).tanh()
    torch.testing.assert_close(outcome(ours, [x], x, EDGES), outcome(theirs, [x], x, EDGES))


def test_edges_that_know_their_size_count_the_targets():
    (ours, theirs), x = layers("SAGEConv", (3, 5), root_weight=False), (drawn(SOURCES, 3), None)
    edges = pyg.EdgeIndex(EDGES, sparse_size=(SOURCES, TARGETS))
    for sized in (edges, sw.Graph.from_edge_index(EDGES, (SOURCES, TARGETS))):
        torch.testing.assert_close(ours(x, sized), theirs(x, edges))


def test_saved_tensors_may_be_copied():
    """`save_on_cpu` copies them all into pinned memory, the graph's handle too."""
    (ours, theirs), x = layers("SAGEConv"), drawn(SOURCES, 3)
    with torch.autograd.graph.saved_tensors_hooks(torch.clone, lambda tensor: tensor):
        found = outcome(ours, [x], x, EDGES)
    torch.testing.assert_close(found, outcome(theirs, [x], x, EDGES))


@pytest.mark.parametrize("name", ["GCNConv", "SAGEConv", "GATConv"])
def test_a_compiled_layer_takes_any_edge_index(name):
    ours, theirs = layers(name, **{"heads": 2} if name == "GATConv" else {})
    compiled = torch.compile(ours, fullgraph=True, backend="aot_eager")
    for nodes, edges in ((SOURCES, EDGES), (SOURCES, EDGES.flip(0)), (8, EDGES[:, 2:] + 1)):
        x = drawn(nodes, 3)
        torch.testing.assert_close(outcome(compiled, [x], x, edges), outcome(theirs, [x], x, edges))


class Custom(geometric.SAGEConv):
    def message(self, x_j):
        return -x_j


class Propagating(geometric.GATConv):
    def propagate(self, *arguments, **options):
        return -super().propagate(*arguments, **options)


def hooked():
    layer = geometric.SAGEConv(3, 2)
    layer.register_message_forward_hook(print)
    return layer


X = torch.ones(SOURCES, 3)


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: geometric.SAGEConv(3, 2, aggr="lstm"), "aggr must be .* not 'lstm'"),
        (lambda: geometric.SAGEConv(3, 2, aggr=["sum", "max"]), "aggr must be"),
        (lambda: Custom(3, 2), "Custom overrides message"),
        (lambda: Propagating(3, 2), "Propagating overrides propagate"),
        (lambda: geometric.SAGEConv(3, 2)(X.numpy(), EDGES), "x must be a tensor or a pair"),
        (lambda: hooked()(X, EDGES), "message_forward_hooks"),
        (lambda: geometric.GCNConv(3, 2)((X, X), EDGES), "no bipartite"),
        (lambda: geometric.GCNConv(3, 2)(X, X.to_sparse()), "not a torch.sparse_coo tensor"),
        (lambda: geometric.GCNConv(3, 2)(X[:4], EDGES), "is 4, which is not below"),
        (lambda: geometric.GCNConv(3, 2)(X, torch.tensor([[9], [9]])), "is 9, which is not below"),
        (lambda: geometric.SAGEConv(3, 2)(X, EDGES, size=(5, 6)), r"x\[0\] has 6 nodes"),
        (lambda: geometric.SAGEConv(3, 2)(X, sw.Graph.from_edge_index(EDGES, 5)), r"\(5, 5\)"),
        (lambda: geometric.GATConv(3, 2)(X[None], EDGES[:, :0]), "two dimensions"),
        (lambda: geometric.GATv2Conv(3, 2)(X, EDGES, X), "edge_dim"),
        (lambda: geometric.TransformerConv(3, 2, edge_dim=1)(X, EDGES), "needs edge_attr"),
    ],
)
def test_what_cannot_be_served_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
