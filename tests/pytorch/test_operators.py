from functools import partial

import pytest

torch = pytest.importorskip("torch")

import sparsewave.torch as sw
from sparsewave.torch import call as calls
from sparsewave.torch.graph import handle_of
from tests.support.torch_cases import CASES, check, edges, skewed, tiny

OPERATORS = ["sum", "mean", "max", "sddmm", "softmax", "attention"]
TINY = tiny()


@pytest.mark.parametrize("name", CASES)
def test_result_and_gradients_on_skewed_rows(name, place, size):
    e, case = skewed(), CASES[name]
    check(case, e, case.operands(e.graph, 24, 32, dtype=torch.float32), place)


@pytest.mark.parametrize(
    "name, depth, width", [("max", 0, 133), ("attention", 133, 3), ("attention", 3, 133)]
)
def test_rows_of_several_panels(name, depth, width):
    e, case = skewed(longest=40), CASES[name]
    check(case, e, case.operands(e.graph, depth, width, dtype=torch.float32))


@pytest.mark.parametrize("name", OPERATORS)
def test_batches_broadcast(name):
    case = CASES[name]
    first, *others = case.operands(TINY.graph, 2, 2, batch=(2,))
    check(case, TINY, [first, *(other[0] for other in others)])
    if others:
        check(case, TINY, [first[0], *others])


@pytest.mark.parametrize("name", OPERATORS)
def test_a_batch_is_one_launch(name, monkeypatch):
    runs, run = [], calls.run
    monkeypatch.setattr(calls, "run", lambda *given: runs.append(given) or run(*given))
    operands = CASES[name].operands(TINY.graph, 2, 2, batch=(2, 3))
    assert CASES[name].ours(TINY.graph, *operands).is_contiguous()
    assert len(runs) == 1


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize(
    "lengths, columns, width", [([0, 0], 3, 2), ([], 0, 2), ([0], 0, 2), ([], 2, 2), ([2], 2, 0)]
)
def test_empty_sizes(name, lengths, columns, width):
    e = edges(lengths, columns)
    check(CASES[name], e, CASES[name].operands(e.graph, width, width))


def test_strided_and_misaligned_operands():
    x, values = CASES["sum"].operands(TINY.graph, 2, 2)
    shifted = torch.cat([x.new_zeros(1), x.flatten()])[1:].view_as(x)
    for dense in (x.T, shifted):
        check(CASES["sum"], TINY, [dense, values.repeat_interleave(2)[::2]])


@pytest.mark.parametrize("name", OPERATORS)
def test_gradcheck(name):
    case = CASES[name]
    operands = case.operands(TINY.graph, 2, 2)
    assert torch.autograd.gradcheck(lambda *given: case.ours(TINY.graph, *given), operands)


def test_products_have_second_derivatives():
    operands = CASES["sum"].operands(TINY.graph, 2, 2)
    assert torch.autograd.gradgradcheck(
        lambda *given: sw.spmm(TINY.graph, *given), operands, fast_mode=True
    )


def opcheck_arguments():
    rows, entries = TINY.graph.shape[0], TINY.graph.nnz
    query, key, value = CASES["attention"].operands(TINY.graph, 2, 2)
    (values,) = CASES["softmax"].operands(TINY.graph, 2, 2)
    q, k, v, e = (tensor.detach() for tensor in (query, key, value, values))
    return {
        "spmm": (values, value, rows, False, False),
        "sddmm": (query, key, entries, False),
        "spmm_max": (values, value, rows),
        "spmm_max_x_gradient": (e, v, torch.zeros_like(q, dtype=torch.int32), q),
        "spmm_max_values_gradient": (e, v, torch.zeros_like(q, dtype=torch.int32), q),
        "softmax": (values,),
        "softmax_backward": (e, e),
        "attention": (query, key, value, 0.5),
        "attention_backward": (q, k, v, q, q, 0.5),
        "row_lengths": (rows, torch.device("cpu")),
    }


@pytest.mark.parametrize("name", opcheck_arguments())
def test_opcheck(name):
    arguments = (handle_of(TINY.graph), *opcheck_arguments()[name])
    outcomes = torch.library.opcheck(getattr(torch.ops.sparsewave, name), arguments)
    assert set(outcomes.values()) == {"SUCCESS"}


def test_inductor_is_told_to_capture_no_operator():
    """Its CUDA graph would replay the first pattern for every later one."""
    names = [n for n in torch._C._dispatch_get_all_op_names() if n.startswith("sparsewave::")]
    assert len(names) > len(opcheck_arguments())
    for name in names:
        operator = getattr(torch.ops.sparsewave, name.removeprefix("sparsewave::"))
        assert torch.Tag.cudagraph_unsafe in operator.default.tags, name


@pytest.mark.parametrize("name", OPERATORS)
def test_compiled_code_serves_any_pattern(name):
    case = CASES[name]
    torch.compiler.reset()
    compiled = torch.compile(case.ours, fullgraph=True, backend="aot_eager")
    for e, width, stance in (
        (TINY, 2, "default"),
        (edges([1, 3, 1], 2), 2, "fail_on_recompile"),
        (edges([4, 1, 0, 2], 3), 4, "default"),
    ):
        with torch.compiler.set_stance(stance):
            check(case, e, case.operands(e.graph, width, width), ours=compiled)


@pytest.mark.parametrize("name", OPERATORS)
def test_autocast(name):
    case = CASES[name]
    operands = case.operands(TINY.graph, 8, 8, dtype=torch.float32)
    with torch.autocast("cpu", torch.bfloat16):
        found = case.ours(TINY.graph, operands[0].bfloat16(), *operands[1:])
    assert found.dtype == (torch.float32 if name == "softmax" else torch.bfloat16)
    expected = case.plain(TINY, *operands)
    torch.testing.assert_close(found.float(), expected, rtol=0.03, atol=0.03)
    gradients = (torch.autograd.grad(y.square().sum(), operands) for y in (found, expected))
    torch.testing.assert_close(*gradients, rtol=0.1, atol=0.2)


def test_a_float16_mean_does_not_overflow():
    x = torch.full((2, 2), 60000.0, dtype=torch.float16)
    assert sw.spmm(TINY.graph, x, reduce="mean")[:, 0].tolist() == [60000, 0, 60000]


def test_the_maximum_takes_nan_and_the_first_of_equals():
    graph = sw.Graph.from_edge_index(torch.tensor([[2, 0, 1], [0, 0, 0]]), (3, 1))
    x = torch.tensor([[-torch.inf, 1], [-torch.inf, torch.nan], [-torch.inf, 5]]).double()
    y = sw.spmm(graph, x.requires_grad_(), reduce="max")
    y.sum().backward()
    assert y[0, 0] == -torch.inf
    assert y[0, 1].isnan()
    assert x.grad.tolist() == [[0, 0], [0, 1], [1, 0]]


def test_softmax_takes_large_and_masked_scores():
    values = torch.tensor([1e4, -torch.inf, 1e4 + 1], dtype=torch.float64)
    torch.testing.assert_close(sw.softmax(edges([3], 3).graph, values), values.softmax(0))


@pytest.mark.parametrize("size", [300.0, 1000.0, 3000.0])
def test_attention_s_gradient_at_large_tied_scores(size):
    """Each weight is 1/8, though the scores reach 7e7 and would swallow the logarithm of 8."""
    graph = sw.Graph.from_edge_index(torch.cartesian_prod(torch.arange(8), torch.arange(8)).T, 8)
    query, key = (torch.full((8, 64), size, requires_grad=True) for _ in range(2))
    value = torch.ones(8, 4, requires_grad=True)
    sw.attention(graph, query, key, value).sum().backward()
    torch.testing.assert_close(value.grad, torch.ones(8, 4))
    assert not query.grad.any()
    assert not key.grad.any()


@pytest.mark.parametrize("masked", ["query", "key"])
def test_a_row_of_only_minus_infinity_gives_zeros_and_zero_gradients(masked):
    """Row 0 attends to columns 0 and 1. The other row must be as if row 0 had no entries."""
    edge_index = torch.tensor([[0, 1, 2, 3], [0, 0, 1, 1]])
    whole, without = (sw.Graph.from_edge_index(e, (4, 2)) for e in (edge_index, edge_index[:, 2:]))
    finite = [operand.detach().abs() for operand in CASES["attention"].operands(whole, 4, 4)]
    query, key, value = (operand.clone() for operand in finite)
    (query[:1] if masked == "query" else key[:2])[:, 0] = -torch.inf

    def result_and_gradients(graph, *operands):
        y = sw.attention(graph, *(operand.requires_grad_() for operand in operands))
        return y, *torch.autograd.grad(y.sum(), operands)

    found = result_and_gradients(whole, query, key, value)
    torch.testing.assert_close(found, result_and_gradients(without, *finite))
    assert not any(tensor[0].any() for tensor in found)


def test_a_softmax_of_only_minus_infinity_gives_zeros_and_zero_gradients():
    values = torch.full((3,), -torch.inf, requires_grad=True)
    weights = sw.softmax(edges([3], 3).graph, values)
    weights.backward(torch.arange(3.0))
    assert weights.tolist() == values.grad.tolist() == [0, 0, 0]


def test_a_backward_pass_refuses_a_tangent_too():
    x = torch.ones(2, 2, requires_grad=True)
    y, forward = sw.spmm(TINY.graph, x), torch.autograd.forward_ad
    with forward.dual_level(), pytest.raises(ValueError, match="no forward-mode"):
        y.backward(forward.make_dual(y.detach(), y.detach()))


X = torch.ones(2, 4)


def inner_jvp(graph, x):
    """Here `x` has no tangent of its own."""
    return torch.func.jvp(lambda scale: scale * sw.spmm(graph, x), (X[0],), (X[0],))[1]


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda g: sw.spmm(g, X.T), r"x has shape \(4, 2\).*of shape \(3, 2\) needs \(2, 2\)"),
        (lambda g: sw.spmm(g, X[0]), r"x must have at least 2 dimensions, but has shape \(4,\)"),
        (lambda g: sw.spmm(g, X, torch.ones(4)), r"values has shape \(4,\).* needs \(5,\)"),
        (lambda g: sw.spmm(g, X, torch.ones(5).double()), "float64, but x has torch.float32"),
        (lambda g: sw.spmm(g, X.long()), "floats, not torch.int64"),
        (lambda g: sw.spmm(g, X.numpy()), "x must be a tensor, not a ndarray"),
        (lambda g: sw.spmm(g, X.to_sparse()), "x must be dense"),
        (lambda g: sw.spmm(g, X, reduce="mul"), "not 'mul'"),
        (lambda g: sw.spmm(X, X), "Graph.from_edge_index"),
        (lambda g: sw.spmm(g, X.expand(2, 2, 4), torch.ones(3, 5)), r"\(2,\), values has \(3,\)"),
        (lambda g: sw.sddmm(g, torch.ones(3, 3), X), r"\(2, 4\).*left of shape \(3, 3\).*\(2, 3\)"),
        (lambda g: sw.spmm(g, X, torch.ones(5, device="meta")), "values is on meta, but x on cpu"),
        (lambda g: sw.sddmm(g, X, X.to("meta")), "right is on meta, but left on cpu"),
        (lambda g: sw.attention(g, X, X, X.to("meta")), "value is on meta, but query on cpu"),
        (lambda g: torch.func.jvp(lambda x: sw.spmm(g, x), (X,), (X,)), "no forward-mode"),
        (lambda g: torch.func.jvp(partial(inner_jvp, g), (X,), (X,)), "no forward-mode"),
        (lambda g: sw.attention(g, X, X, X, scale="1"), "scale must be a real number"),
    ],
)
def test_errors_name_both_sides(call, message):
    with pytest.raises(ValueError, match=message):
        call(TINY.graph)
