"""Attention's options, beside dense attention in plain PyTorch."""

import math

import pytest

torch = pytest.importorskip("torch")

import sparsewave.torch as sw
from sparsewave.bundle.chips import Target
from sparsewave.compiler import compile_request
from sparsewave.runtime.calls import call
from sparsewave.runtime.formats import planner
from sparsewave.torch.evaluation import _CAN_COMPILE

MASK = torch.tensor([[1, 0, 0, 1, 0], [0, 0, 0, 0, 0], [1, 1, 1, 0, 1], [0, 1, 1, 1, 0]]).bool()
ROWS, COLUMNS = MASK.nonzero().T.flip(1)
GRAPH = sw.Graph.from_edge_index(torch.stack([COLUMNS, ROWS]), (5, 4))


def tensors(*shapes, place="cpu"):
    random = torch.Generator().manual_seed(0)
    drawn = (torch.randn(shape, generator=random, dtype=torch.float64) for shape in shapes)
    return [tensor.to(place).requires_grad_() for tensor in drawn]


def dense(query, key, value, bias=None, score_mod=None):
    """Takes batch x heads x tokens x features. A row with no weight gives zeros."""
    repeats = query.size(1) // key.size(1)
    key, value = (tensor.repeat_interleave(repeats, 1) for tensor in (key, value))
    scores = (query @ key.mT / math.sqrt(query.size(-1)))[..., ROWS, COLUMNS]
    scores = scores if bias is None else scores + bias
    if score_mod:
        b, h = (torch.arange(size).to(query.device) for size in query.shape[:2])
        scores = score_mod(scores, b[:, None, None], h[:, None], ROWS.to(b), COLUMNS.to(b))
    whole = scores.new_full((*scores.shape[:2], *MASK.shape), -math.inf)
    whole[..., ROWS, COLUMNS] = scores
    has_weight = (whole > -math.inf).any(-1, keepdim=True)
    return (torch.where(has_weight, whole, 0).softmax(-1) * has_weight) @ value


def assert_alike(found, expected, inputs):
    assert found.is_contiguous()
    results = ([y, *torch.autograd.grad(y.sin().sum(), inputs)] for y in (found, expected))
    torch.testing.assert_close(*results)


@pytest.mark.parametrize("batch", [(4,), ()])
def test_a_bias_with_grouped_queries(place, batch):
    inputs = tensors((2, 4, 4, 2), (2, 2, 5, 2), (2, 2, 5, 2), (*batch, GRAPH.nnz), place=place)
    with torch.no_grad():
        inputs[-1][..., ROWS == 0] = inputs[-1][..., 0] = -math.inf
    found = sw.attention(GRAPH, *inputs[:3], bias=inputs[3], enable_gqa=True)
    assert not found[..., :2, :].any()
    assert_alike(found, dense(*inputs), inputs)


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_score_mod_with_tables(place, is_compiled):
    inputs = tensors((2, 3, 4, 2), (2, 3, 5, 2), (2, 3, 5, 2), (3,), (3, 9), (7,), place=place)
    *dense_operands, slopes, relative, of_key = inputs
    documents = torch.tensor([0, 0, 1, 1, 1], device=place)

    def score_mod(score, b, h, q, kv):
        score = torch.tanh(score) + slopes[h] * (kv - q) + relative[h, q - kv] + of_key[kv] * b
        return torch.where(documents[q] == documents[kv], score, -math.inf)

    def ours(*operands):
        return sw.attention(GRAPH, *operands, score_mod=score_mod)

    ours = torch.compile(ours, fullgraph=_CAN_COMPILE, backend="aot_eager") if is_compiled else ours
    assert_alike(ours(*dense_operands), dense(*dense_operands, score_mod=score_mod), inputs)


def test_an_index_out_of_range_gives_nan():
    table = torch.zeros(4, dtype=torch.int64)
    operands = tensors((4, 2), (5, 2), (5, 2))
    y = sw.attention(GRAPH, *operands, score_mod=lambda s, b, h, q, kv: s + table[kv])
    assert y[:, 0].isnan().tolist() == [False, False, True, False]


def test_a_kept_trace_follows_the_batch():
    def score_mod(score, b, h, q, kv):
        return score * (b + 2 * h)

    for batch in ((2, 3), (3, 2)):
        operands = tensors((*batch, 4, 2), (*batch, 5, 2), (*batch, 5, 2))
        found = sw.attention(GRAPH, *operands, score_mod=score_mod)
        torch.testing.assert_close(found, dense(*operands, score_mod=score_mod))


def test_a_kept_trace_follows_a_modules_tables(traces):
    module = torch.nn.Module()
    operands = tensors((2, 3, 4, 2), (2, 3, 5, 2), (2, 3, 5, 2))

    def score_mod(score, b, h, q, kv):
        return score + module.slopes[h] * (kv - q) + module.relative[h, q - kv]

    for factor in (1, 2):
        tables = [torch.nn.Parameter(factor * each) for each in tensors((3,), (3, 9))]
        module.slopes, module.relative = tables
        found = sw.attention(GRAPH, *operands, score_mod=score_mod)
        assert_alike(found, dense(*operands, score_mod=score_mod), tables)
    assert len(traces) == 1


def test_autocast_leaves_the_bias_in_float32():
    *operands, bias = (t.float() for t in tensors((1, 1, 4, 8), (1, 1, 5, 8), (1, 1, 5, 8), (9,)))
    with torch.autocast("cpu", torch.bfloat16):
        found = sw.attention(GRAPH, *operands, bias=bias + 1000)
    assert found.dtype == torch.bfloat16
    torch.testing.assert_close(found.float(), dense(*operands, bias), rtol=0.03, atol=0.03)


def test_dropout(place):
    """With values of the identity, the result is the weights, so it shows the mask."""
    size, heads, p = 16, 8, 0.3
    graph = sw.Graph.from_edge_index(torch.cartesian_prod(*[torch.arange(size)] * 2).T, size)
    inputs = tensors((heads, size, 2), (heads, size, 2), place=place)
    inputs.append(torch.eye(size).to(inputs[0]).repeat(heads, 1, 1).requires_grad_())
    query, key, value = inputs
    torch.manual_seed(0)
    found, other = (sw.attention(graph, *inputs, dropout_p=p) for _ in range(2))
    torch.manual_seed(0)
    assert torch.equal(found, sw.attention(graph, *inputs, dropout_p=p))
    kept = found != 0
    weights = (query @ key.mT / math.sqrt(2)).softmax(-1) * kept / (1 - p)
    assert_alike(found, weights @ value, inputs)
    assert kept.double().mean().item() == pytest.approx(1 - p, abs=0.04)
    for independent in (other != 0, *(kept.roll(1, axis) for axis in range(3))):
        assert (kept & independent).double().mean().item() == pytest.approx((1 - p) ** 2, abs=0.05)
    assert not sw.attention(graph, *inputs, dropout_p=1.0).any()


def test_both_passes_compile_for_other_chips(monkeypatch):
    workloads, load = [], call.load
    monkeypatch.setattr(call, "load", lambda *given: workloads.append(given[3]) or load(*given))
    *operands, table = tensors((2, 4, 2), (2, 5, 2), (2, 5, 2), (2, 9))
    y = sw.attention(
        GRAPH, *operands, score_mod=lambda s, b, h, q, kv: s + table[h, q - kv], dropout_p=0.5
    )
    y.sum().backward()
    chips = ["spirv", "gfx942", "sm_90", "sm_90"]
    for workload, chip in zip(workloads, chips, strict=True):
        assert compile_request(next(planner.catalog(workload, Target.of(chip)))).kernels


Q, K = torch.ones(2, 4, 2), torch.ones(2, 5, 2)


@pytest.mark.parametrize(
    "operands, options, message",
    [
        ((Q, K, K), {"bias": torch.ones(4, 5)}, r"bias has shape \(4, 5\).* 9 entries"),
        ((Q, K, K), {"bias": torch.ones(9).bool()}, "bias must hold .* floats"),
        ((Q, K, K), {"bias": torch.ones(3, 9)}, r"bias has \(3,\)"),
        ((Q, K[..., :1], K), {"dropout_p": 0.5}, r"key has shape \(2, 5, 1\)"),
        ((K, K, K), {"dropout_p": 0.5}, r"query has shape \(2, 5, 2\)"),
        ((Q, K, K), {"dropout_p": 1.5}, "from 0 to 1"),
        ((Q[:1], K, K), {"enable_gqa": True}, "heads of key must divide"),
        ((Q, K, K), {"score_mod": 1}, "must be callable"),
        ((Q, K, K), {"score_mod": lambda s, b, h, q, kv: s + Q[q]}, "must return one number"),
        ((Q, K, K), {"score_mod": lambda s, b, h, q, kv: Q[0, :1, 0][h]}, r"b and h need \(2,\)"),
        ((Q, K, K), {"score_mod": lambda s, b, h, q, kv: Q[0, 0][s]}, "one integer as an index"),
    ],
)
def test_errors_name_their_cause(operands, options, message):
    with pytest.raises(ValueError, match=message):
        sw.attention(GRAPH, *operands, **options)
