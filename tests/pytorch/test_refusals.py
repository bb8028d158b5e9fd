"""What the operators cannot do ends in an error for their user, and leaves them usable."""

import pytest

torch = pytest.importorskip("torch")

import sparsewave.torch as sw
from sparsewave.runtime.operations import reductions
from sparsewave.sparse import SparseWaveError
from tests.support.interrupts import check_survives_interrupts

GRAPH = sw.Graph.from_edge_index(torch.tensor([[0, 1], [0, 0]]), 2)
OPERATORS = {
    "softmax": lambda x: sw.softmax(GRAPH, x[0]),
    "attention": lambda x: sw.attention(GRAPH, x, x, x),
    "max": lambda x: sw.spmm(GRAPH, x, x[0], reduce="max"),
    "sum": lambda x: sw.spmm(GRAPH, x),
    "sddmm": lambda x: sw.sddmm(GRAPH, x, x),
}


@pytest.mark.parametrize("name", ["softmax", "attention", "max"])
def test_a_missing_second_derivative_names_the_operator(name):
    x = torch.ones(2, 2, requires_grad=True)
    (gradient,) = torch.autograd.grad(OPERATORS[name](x).sum(), x, create_graph=True)
    with pytest.raises(RuntimeError, match=f"{name}.? has no second derivative") as raised:
        gradient.square().sum().backward()
    assert isinstance(raised.value, SparseWaveError)


@pytest.mark.parametrize("name", OPERATORS)
def test_functional_gradients_say_what_to_use(name):
    operator, x, func = OPERATORS[name], torch.ones(2, 2), torch.func
    for transformed in (
        func.jacrev(operator),
        func.grad(lambda x: func.vmap(operator)(x[None]).sum()),
    ):
        with pytest.raises(SparseWaveError, match=r"use torch\.autograd\.grad"):
            transformed(x)


def test_a_constant_operand_is_allowed_in_a_functional_gradient():
    gradient = torch.func.grad(lambda scale: scale * sw.spmm(GRAPH, torch.ones(2, 2)).sum())
    assert gradient(torch.tensor(1.0)) == 4


def test_a_graph_with_too_many_nodes_is_refused():
    with pytest.raises(SparseWaveError, match="this one has 2,147,483,648"):
        sw.Graph.from_edge_index(torch.tensor([[0], [1]]), 2**31)


def test_products_are_right_after_ctrl_c():
    sources = torch.arange(6000)
    graph = sw.Graph.from_edge_index(torch.stack([sources, 0 * sources]), (6000, 1))
    x = torch.ones(6000, 2)
    check_survives_interrupts(
        lambda: sw.spmm(graph, x.add_(1)), lambda y: torch.equal(y, 6000 * x[:1])
    )


def test_a_new_reduction_is_not_differentiated_as_a_sum(monkeypatch):
    def product(tracer, term):
        return tracer.reduce("product", [term], [1], lambda left, right: [left * right])[0]

    monkeypatch.setitem(reductions.REDUCTIONS, "product", product)
    graph, x = sw.Graph.from_edge_index(torch.tensor([[0, 1], [0, 0]]), 2), torch.tensor([2.0, 3.0])
    assert sw.aggregate(graph, lambda e, x: x[e.col], x, reduce="product").tolist() == [6, 1]
    with pytest.raises(ValueError, match='reduce="product" has no gradient'):
        sw.aggregate(graph, lambda e, x: x[e.col], x.requires_grad_(), reduce="product")
    assert sw.aggregate(graph, lambda e, x: x[e.col], x, reduce="any").tolist() == [True, False]
