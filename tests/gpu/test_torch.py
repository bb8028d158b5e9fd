"""`sparsewave.torch` on a GPU. The tests in tests/pytorch that take a `place` run there too."""

import pytest

torch = pytest.importorskip("torch")

import sparsewave.torch as sw
from sparsewave import sparse
from tests.support.torch_cases import CASES, check, skewed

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


@pytest.mark.parametrize("name", ["mean", "attention"])
def test_compiled(place, name):
    case = CASES[name]
    compiled = torch.compile(case.ours, fullgraph=True, backend="aot_eager")
    check(case, SKEWED, case.operands(SKEWED.graph, 64, 64, dtype=torch.float32), place, compiled)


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
