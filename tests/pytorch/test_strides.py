"""Kernels read and write tensors where they lie."""

import pytest

torch = pytest.importorskip("torch")

import sparsewave.torch as sw
from tests.support.torch_cases import (
    CASES,
    check,
    fused_projection,
    grouped_attention,
    in_place,
    tiny,
)

TINY = tiny()


@pytest.mark.parametrize("name", ["sum", "sddmm", "softmax"])
def test_a_batch_whose_heads_lie_inside_its_tokens(place, name):
    case = CASES[name]
    given = case.operands(TINY.graph, 4, 4, batch=(2, 3))
    operands = [t.to(place).transpose(1, 2).contiguous().transpose(1, 2) for t in given]
    with in_place() as tensors:
        tensors += [*operands, case.ours(TINY.graph, *operands)]
    check(case, TINY, operands, place)


@pytest.mark.parametrize("options", [{}, {"score_mod": lambda score, *_: score}], ids=["", "mod"])
def test_grouped_queries_of_a_fused_projection(place, options):
    operands, case = (
        fused_projection(TINY.graph, 2, torch.float64, place),
        grouped_attention(**options),
    )
    with in_place() as tensors:
        y, cotangent = case.ours(TINY.graph, *operands), torch.ones_like(operands[0])
        tensors += [*operands, y, cotangent, torch.autograd.grad(y, operands, cotangent)[0]]
    check(case, TINY, operands, place)


def test_compiled_code_takes_operands_that_share_memory():
    case = grouped_attention(score_mod=lambda score, *_: score)
    compiled = torch.compile(case.ours, fullgraph=True, backend="aot_eager")
    check(case, TINY, fused_projection(TINY.graph, 2, torch.float64, "cpu"), ours=compiled)


def test_attentions_gradients_lie_as_their_operands_do():
    given = CASES["attention"].operands(TINY.graph, 2, 2, batch=(2, 3))
    operands = [t.transpose(1, 2).contiguous().transpose(1, 2) for t in given]
    gradients = torch.autograd.grad(sw.attention(TINY.graph, *operands).sum(), operands)
    assert [t.stride() for t in gradients] == [t.stride() for t in operands]


def aggregated(graph, x, values):
    return sw.aggregate(graph, lambda e, x, w: w[e.index] * x[e.col], x, values)


@pytest.mark.parametrize("ours, pitch", [(sw.spmm, 8), (aggregated, 7)])
def test_a_slice_of_wider_rows(place, ours, pitch):
    """With the odd pitch, only the first row is aligned."""
    wide, values = CASES["sum"].operands(TINY.graph, pitch, pitch)
    x = wide.to(place)[:, 2:6]
    with in_place() as tensors:
        tensors += [x, ours(TINY.graph, x, values.to(place))]
    check(CASES["sum"], TINY, [x, values], place, ours)


def test_what_no_kernel_can_follow_is_copied():
    """The values' batch takes four axes, and the features of x are apart."""
    x, _ = CASES["sum"].operands(TINY.graph, 4, 4, batch=(2, 2, 2, 2))
    _, values = CASES["sum"].operands(TINY.graph, 4, 4, batch=(2, 1, 2, 1))
    check(CASES["sum"], TINY, [x.mT.contiguous().mT, values])
