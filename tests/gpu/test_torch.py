"""`sparsewave.torch` on a GPU. The tests in tests/pytorch that take a `place` run there too."""

import gc

import pytest

torch = pytest.importorskip("torch")

import sparsewave.torch as sw
from sparsewave import sparse
from sparsewave.torch.evaluation import _CAN_COMPILE
from sparsewave.torch.setup import TorchSetup
from tests.support.torch_cases import (
    CASES,
    Edges,
    check,
    check_pruned_layer,
    edges,
    fused_projection,
    grouped_attention,
    in_place,
    skewed,
)

SKEWED = skewed()


@pytest.fixture
def place():
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch sees no GPU")
    return "cuda"


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("depth, width", [(64, 64), (5, 3), (16, 300)])
def test_result_and_gradients(place, name, dtype, depth, width):
    case = CASES[name]
    check(case, SKEWED, case.operands(SKEWED.graph, depth, width, (2,), dtype), place)


@pytest.mark.parametrize("name", ["sum", "sddmm", "attention"])
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_sixteen_bits(place, name, dtype):
    e, case = skewed(longest=40), CASES[name]
    check(case, e, case.operands(e.graph, 64, 64, (2,), dtype), place)


@pytest.mark.parametrize("options", [{}, {"score_mod": lambda score, *_: score}], ids=["", "mod"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("depth", [64, 20])
def test_grouped_queries_of_a_fused_projection(place, options, dtype, depth):
    """The mask is full enough for row windows. The last round takes the cached launches."""
    columns, rows = edge_index = torch.ones(200, 200).triu().nonzero().T
    e, case = (
        Edges(sw.Graph.from_edge_index(edge_index, 200), rows, columns),
        grouped_attention(**options),
    )
    for _ in range(3):
        operands = fused_projection(e.graph, depth, dtype, place)
        with in_place() as tensors:
            tensors += [*operands, case.ours(e.graph, *operands)]
        check(case, e, operands, place)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.bfloat16])
@pytest.mark.parametrize("tokens", [2, 16, 128, 301])
@pytest.mark.parametrize("kept", [0.5, 0.05])
def test_a_pruned_layer(place, dtype, tokens, kept):
    check_pruned_layer((1000, 2000), tokens, dtype, place, kept)


@pytest.mark.parametrize("name", ["mean", "attention"])
def test_compiled(place, name):
    case = CASES[name]
    compiled = torch.compile(case.ours, fullgraph=True, backend="aot_eager")
    check(case, SKEWED, case.operands(SKEWED.graph, 64, 64, dtype=torch.float32), place, compiled)


def tanh_sum(graph, x):
    return sw.aggregate(graph, lambda e, x: x[e.col].tanh(), 2 * x) + sw.spmm(graph, x)


@pytest.mark.filterwarnings("ignore:SparseWave's traced functions")
def test_inductors_cuda_graphs_follow_the_pattern(place):
    compiled = torch.compile(tanh_sum, fullgraph=_CAN_COMPILE, mode="reduce-overhead")
    x = torch.randn(4, 8, device=place)
    graphs = [edges(lengths, 4).graph for lengths in ([3, 0, 2], [1, 4, 0])]
    for graph in (*[graphs[0]] * 4, graphs[1]):  # The first calls warm up, record and replay.
        torch.testing.assert_close(compiled(graph, x).clone(), tanh_sum(graph, x))


def test_a_cuda_graph_replays_both_passes(place):
    x = torch.randn(SKEWED.graph.shape[1], 64, device=place, requires_grad=True)

    def step():
        y = tanh_sum(SKEWED.graph, x)
        return y.detach(), *torch.autograd.grad(y.square().sum(), x)

    step()
    with torch.cuda.graph(captured := torch.cuda.CUDAGraph()):
        found = step()
    x.detach().normal_()
    captured.replay()
    torch.testing.assert_close(found, step())


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_cuda_graph_refuses_an_edge_index(place):
    pytest.importorskip("torch_geometric")
    from sparsewave.torch.geometric import SAGEConv

    layer, x = SAGEConv(4, 4).to(place), torch.ones(2, 4, device=place)
    layer(x, edge_index := torch.tensor([[0], [1]], device=place))
    with pytest.raises(ValueError, match="Pass a Graph"), torch.cuda.graph(torch.cuda.CUDAGraph()):
        layer(x, edge_index)


def test_a_graphs_memory_is_pytorchs_and_goes_with_the_graph(place):
    edge_index = torch.randint(1000, (2, 100_000), device=place)
    x = torch.ones(1000, 64, device=place)
    gc.collect()
    before = torch.cuda.memory_allocated()
    graph = sw.Graph.from_edge_index(edge_index, 1000)
    assert sw.spmm(graph, x, reduce="mean").allclose(x)
    assert torch.cuda.memory_allocated() - before >= 4 * graph.nnz
    del graph
    assert torch.cuda.memory_allocated() == before


def test_work_goes_on_the_current_stream(place):
    ones = torch.ones(SKEWED.graph.shape[1], 64, device=place)
    expected, x = sw.spmm(SKEWED.graph, ones), torch.zeros_like(ones)
    side = torch.cuda.Stream()
    with torch.cuda.stream(side):
        sw.spmm(SKEWED.graph, x)  # A stream's first call may wait.
        torch.cuda.synchronize()
        torch.cuda._sleep(100_000_000)
        found = sw.spmm(SKEWED.graph, x.fill_(1))
    side.synchronize()
    assert torch.equal(found, expected)


def test_a_graph_that_is_planned_on_one_stream_is_ready_for_another(place, monkeypatch):
    monkeypatch.setattr("sparsewave.runtime.formats.planner._BRIEF_STEPS", -1)
    x, side = torch.ones(SKEWED.graph.shape[1], 64, device=place), torch.cuda.Stream()
    expected = sw.spmm(skewed().graph, x)
    with torch.cuda.stream(side):
        sw.spmm(skewed().graph, x)  # A stream's first call may wait.
    run = TorchSetup.run
    monkeypatch.setattr(
        TorchSetup,
        "run",
        lambda *given, **operands: (torch.cuda._sleep(10**7), run(*given, **operands)),
    )
    sw.spmm(graph := skewed().graph, x)
    with torch.cuda.stream(side):
        found = sw.spmm(graph, x)
    side.synchronize()
    assert torch.equal(found, expected)


def test_mixed_devices_are_named(place):
    x, values = CASES["sum"].operands(SKEWED.graph, 4, 4)
    with pytest.raises(ValueError, match="values is on cpu, but x on cuda:0"):
        sw.spmm(SKEWED.graph, x.to(place), values)


def test_a_sparse_tensor_stays_on_its_gpu(place, gpu):
    A = sparse.upload(torch.eye(3, device=place).to_sparse_csr() * 7)
    assert A.device == gpu
    assert sparse.softmax(A).diagonal().tolist() == pytest.approx([1, 1, 1])


def test_a_sharded_graph_on_nccl(place):
    torch.cuda.set_device(0)
    torch.distributed.init_process_group(
        "nccl", store=torch.distributed.HashStore(), rank=0, world_size=1
    )
    try:
        shard, case = sw.ShardedGraph(SKEWED.graph), CASES["sum"]
        for ours in (
            lambda _, x, w: shard.spmm(x, w),
            lambda _, x, w: shard.aggregate(lambda e, x, w: w[e.index] * x[e.col], x, w),
        ):
            check(case, SKEWED, case.operands(SKEWED.graph, 64, 64), place, ours)
    finally:
        torch.distributed.destroy_process_group()
