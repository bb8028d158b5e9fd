"""`sw.aggregate` and `sw.map_entries`, and the gradients that are derived for them."""

import math
from functools import partial
from types import SimpleNamespace

import pytest

torch = pytest.importorskip("torch")
F = torch.nn.functional

import sparsewave.torch as sw
from sparsewave.torch.graph import handle_of
from sparsewave.torch.patterns import edges_of
from tests.support.function_cases import (
    check_like_a_loop,
    computed,
    looped,
    operands_for,
    random_case,
)
from tests.support.scale import SCALE
from tests.support.torch_cases import edges

SQUARE, OBLONG = edges([2, 0, 4, 1], 4), edges([2, 0, 3], 5)
HOLDER = SimpleNamespace(factor=torch.ones((), dtype=torch.float64), numbers=[0])


def weighted(e, x, w):
    return w[e.index] * x[e.col]


def graph_attention(e, left, right, x):
    return F.leaky_relu(left[e.col] + right[e.row], 0.2), x[e.col]


@pytest.mark.parametrize("seed", range(6 * SCALE))
def test_random_functions(place, seed):
    function, shapes, reduce = random_case(seed)
    operands = operands_for(SQUARE, shapes, seed=seed)
    check_like_a_loop(SQUARE, function, operands, place, reduce=reduce, empty=0.0)
    operands = [operand.to(place).requires_grad_() for operand in operands]
    ours = partial(computed, SQUARE, function, reduce=reduce, empty=0.0)
    assert torch.autograd.gradcheck(ours, operands, fast_mode=True)


def test_each_derivative_is_pytorchs_even_at_a_kink_or_an_overflow(place):
    functions = [
        *(F.relu, F.relu6, F.elu, F.selu, F.silu, F.mish, F.gelu, F.softplus, F.logsigmoid),
        *(F.hardtanh, F.leaky_relu, torch.sigmoid, torch.abs, torch.floor, torch.sign),
        lambda x: x.clamp(-1, 2) + torch.maximum(x, -x) + torch.copysign(x, x - 1),
        lambda x: sum(f(abs(x) + 1) for f in (torch.log2, torch.log10, torch.log1p, torch.rsqrt)),
        lambda x: torch.exp2(-abs(x)) + torch.expm1(-abs(x)) + abs(x) ** 1.5 + 1.5 ** -abs(x),
    ]
    x = torch.tensor([-800, -3.5, -1, 0, 0.4, 1, 2, 6, 800], dtype=torch.float64)
    graph = sw.Graph.from_edge_index(torch.arange(len(x)).expand(2, -1), len(x))

    def mixed(x):
        return sum(function(x) * (at + 3) for at, function in enumerate(functions))

    given = x.to(place).requires_grad_()
    (found,) = torch.autograd.grad(
        sw.map_entries(graph, lambda e, x: mixed(x[e.col]), given).sum(), given
    )
    (expected,) = torch.autograd.grad(mixed(x.requires_grad_()).sum(), x)
    torch.testing.assert_close(found.cpu(), expected)


def test_graph_attention_takes_narrow_heads_side_by_side_on_split_rows(place, size):
    e = edges([0, 1, 3000, 3], 9)
    operands = operands_for(e, "n4 m4 n48", torch.float32)
    check_like_a_loop(e, graph_attention, operands, place, reduce="softmax")
    [matrix] = edges_of(handle_of(e.graph))._matrices.values()
    forward = next(iter(matrix.history.plans.values())).plan.steps[0].request
    assert forward.name == {"small": "merge_path", "large": "segments"}[size]
    assert forward.attributes["heads_per_group"] == 4


def test_more_gradients_than_workgroup_memory_holds(place):
    def products(e, *factors):
        return math.prod(x[e.col] for x in factors[:4]) + math.prod(x[e.col] for x in factors[4:])

    e = edges([1] * 3000, 1)
    check_like_a_loop(e, products, operands_for(e, "n48 " * 8, torch.float32), place)


def test_an_epilogue_a_matrix_and_an_operand_that_row_and_col_share(place):
    check_like_a_loop(
        OBLONG,
        lambda e, x, W, b: (x[e.col] - x[e.row]) @ W,
        operands_for(OBLONG, "n3 32 m2"),
        place,
        empty=1.5,
        epilogue=lambda total, row, x, W, b: torch.tanh(total) * b[row],
    )


def test_second_derivatives():
    operands = [operand.requires_grad_() for operand in operands_for(SQUARE, "n2 e")]
    assert torch.autograd.gradgradcheck(
        partial(sw.aggregate, SQUARE.graph, weighted), operands, fast_mode=True
    )
    operands = operands_for(SQUARE, "n2 m2 n24", torch.float32)
    y = sw.aggregate(
        SQUARE.graph, graph_attention, *(o.requires_grad_() for o in operands), reduce="softmax"
    )
    (gradient,) = torch.autograd.grad(y.square().sum(), operands[0], create_graph=True)
    with pytest.raises(RuntimeError, match="no second derivative"):
        gradient.sum().backward()


def test_the_backward_pass_keeps_only_what_it_reads():
    x, w = operands_for(SQUARE, "n2 e")
    kept = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.shape), lambda t: t):
        sw.aggregate(SQUARE.graph, weighted, x.requires_grad_(), w, reduce="add")
    assert kept == [(1,), w.shape]  # The first is the graph's handle.


@pytest.mark.parametrize("lengths, columns, width", [([0, 0], 3, 2), ([], 0, 2), ([2], 2, 0)])
def test_empty_sizes(lengths, columns, width):
    e = edges(lengths, columns)
    operands = [operand.requires_grad_() for operand in operands_for(e, f"n{width} e")]
    y = sw.aggregate(e.graph, weighted, *operands)
    assert y.shape == (len(lengths), width)
    for found, operand in zip(torch.autograd.grad(y.sum(), operands), operands, strict=True):
        assert torch.equal(found, torch.zeros_like(operand))


def test_types_follow_pytorch_and_autocast_changes_none():
    x, w = operands_for(SQUARE, "n2 e", torch.float32)
    for function, operands, reduce in [
        (lambda e, x: x[e.col] * abs(e.row - e.col), [x], "sum"),
        (weighted, [x.bfloat16(), w], "sum"),
        (lambda e: (e.row >> 1) / 4, [], None),
        (lambda e, w: w[e.index] > 0, [w], "any"),
    ]:
        with torch.autocast("cpu", torch.float16):
            found = computed(SQUARE, function, *operands, reduce=reduce)
        torch.testing.assert_close(found, looped(SQUARE, function, *operands, reduce=reduce))


class Layer(torch.nn.Module):
    """Its function captures a parameter and a number."""

    def __init__(self):
        super().__init__()
        self.weight, self.slope = torch.nn.Parameter(torch.randn(2).double()), 0.3

    def message(self, e, x):
        hidden = F.leaky_relu(x[e.col] - self.weight, self.slope)[None]
        return (1 - hidden).sum(0) * ~(e.row == e.col)

    def forward(self, graph, x):
        return sw.aggregate(graph, self.message, x, reduce="mean")


@pytest.mark.parametrize("is_compiled", [False, True])
def test_captured_values_get_gradients_and_are_never_stale(is_compiled):
    layer = Layer()
    ours = torch.compile(layer, fullgraph=True, backend="aot_eager") if is_compiled else layer
    for e, layer.slope in ((SQUARE, 0.3), (SQUARE, 0.7), (OBLONG, 0.7)):
        (x,) = operands_for(e, "n2")
        results = ours(e.graph, x.requires_grad_()), looped(e, layer.message, x, reduce="mean")
        found, expected = ([y, *torch.autograd.grad(y.sum(), (x, layer.weight))] for y in results)
        torch.testing.assert_close(found, expected)


def test_a_compiled_function_serves_any_sizes():
    def layer(graph, *operands):
        return sw.aggregate(graph, graph_attention, *operands, reduce="softmax")

    compiled = torch.compile(layer, fullgraph=True, dynamic=True, backend="aot_eager")
    for e, stance in ((edges([4, 3, 0], 5), "default"), (edges([1] * 6, 9), "fail_on_recompile")):
        with torch.compiler.set_stance(stance):
            operands = operands_for(e, "n2 m2 n24", torch.float32)
            check_like_a_loop(
                e,
                graph_attention,
                operands,
                ours=lambda e, _, *given, **__: compiled(e.graph, *given),
                reduce="softmax",
            )


def test_compiled_code_names_a_fault_too():
    function = lambda e, x: x[e.col] if e.row > 0 else 0  # noqa: E731
    with pytest.raises(ValueError, match="Python's if"):
        torch.compile(partial(sw.aggregate, SQUARE.graph, function), backend="eager")(X)


def test_vmap():
    x, w = operands_for(SQUARE, "n2 3e")
    found = torch.func.vmap(partial(sw.aggregate, SQUARE.graph, weighted, x))(w)
    torch.testing.assert_close(
        found, torch.stack([looped(SQUARE, weighted, x, each) for each in w])
    )


def test_a_function_is_traced_again_only_if_it_changes(traces):
    x, _ = operands_for(SQUARE, "n2 e")
    for factor, number in ((3.0, 0.0), (3.0, 7.0), (4.0, 7.0)):
        function = lambda e, x, number, factor=factor: x[e.col] * factor + number  # noqa: E731
        found = sw.aggregate(SQUARE.graph, function, x, number)
        torch.testing.assert_close(found, looped(SQUARE, function, x, number))
    assert len(traces) == 2


def test_a_kept_trace_reads_the_tensors_that_are_captured_now(traces):
    (x,) = operands_for(SQUARE, "n2")
    for layer in (Layer(), Layer()):
        results = layer(SQUARE.graph, x), looped(SQUARE, layer.message, x, reduce="mean")
        found, expected = ([y, *torch.autograd.grad(y.sum(), layer.weight)] for y in results)
        torch.testing.assert_close(found, expected)
    assert len(traces) == 1


def test_a_kept_trace_tells_tensors_apart_that_once_were_one():
    x, y, z = operands_for(SQUARE, "n2 n2 n2")
    for first, second, operand in ((x, x, x), (x, x, y), (x, y, x), (y, z, x)):
        function = lambda e, x, a=first, b=second: x[e.col] + a[e.col] * b[e.row]  # noqa: E731
        found = sw.aggregate(SQUARE.graph, function, operand)
        torch.testing.assert_close(found, looped(SQUARE, function, operand))


def factor_of(holder):
    return holder.factor


@pytest.mark.parametrize(
    "function",
    [
        lambda e, x: x[e.col] * HOLDER.factor.item(),
        lambda e, x: x[e.col] * (3 if HOLDER.factor > 3 else 4),
        lambda e, x: x[e.col] * HOLDER.factor.neg().neg(),
        lambda e, x: x[e.col] * HOLDER.factor.noted,
        lambda e, x: x[e.col] * factor_of(HOLDER).noted,
        lambda e, x: x[e.col] * (HOLDER if x.ndim else None).number,
        lambda e, x: x[e.col] * HOLDER.numbers[0],
    ],
)
def test_what_python_reads_of_a_captured_object_is_never_stale(function):
    (x,) = operands_for(SQUARE, "n2")
    for HOLDER.number in (3.0, 5.0):
        HOLDER.factor.fill_(HOLDER.number)
        HOLDER.numbers[0] = HOLDER.number
        if "noted" in function.__code__.co_names:
            HOLDER.factor.noted = HOLDER.number
        found = sw.aggregate(SQUARE.graph, function, x)
        torch.testing.assert_close(found, looped(SQUARE, function, x))


X = torch.ones(4, 2)


@pytest.mark.parametrize(
    "function, operands, options, message",
    [
        (lambda e, x: x[e.col] if e.row else 0, [X], {}, r"Python's if(.|\n)*test_functions.py"),
        (lambda e, x: torch.sin(x[e.col]), [X], {}, "'sin' is not supported"),
        (lambda e, x: x[e.col + 1], [X], {}, "this kind of index"),
        (lambda e: e.value, [], {}, "no 'value'"),
        (lambda e, x: x[e.index], [X], {}, r"x has shape \(4, 2\).* needs \(7, 2\)"),
        (lambda e, x: x[e.col], [X.numpy()], {}, r"operands\[0\] must be a tensor"),
        (lambda e, x: x[e.col], [X.byte()], {}, "x holds torch.uint8"),
        (lambda e, x: x[e.col], [X.to_sparse()], {}, "x must be dense"),
        (lambda e, x, y: x[e.col] + y[e.row], [X, X.to("meta")], {}, "y is on meta, but x on cpu"),
        (lambda e, x: x[e.col], [X, X], {}, "2 operands"),
        (lambda e, x: x[e.col], [X], {"epilogue": lambda total: total}, "epilogue is called with"),
        (lambda e, x: x[e.col], [X], {"reduce": "mul"}, "not 'mul'"),
        (lambda e, x: x[e.col], [X], {"reduce": "softmax"}, "a score and a message"),
        (lambda e, x: x[e.col], [X], {"empty": "0"}, "empty must be"),
        (lambda e, x: x[e.col][None, None], [X], {"empty": math.nan}, "two axes"),
    ],
)
def test_errors_name_their_cause(function, operands, options, message):
    with pytest.raises(ValueError, match=message):
        sw.aggregate(SQUARE.graph, function, *operands, **options)
