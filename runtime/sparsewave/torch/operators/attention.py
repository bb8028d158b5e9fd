"""Fused attention of tokens x (heads x) features. Neither pass stores anything for an entry."""

from typing import Any

from sparsewave.runtime.operations import autograd
from sparsewave.torch.call import compute, matrix_of
from sparsewave.torch.operands import refuse_second_derivative
from sparsewave.torch.operators.library import define
from torch import Tensor


def _attention(graph: Tensor, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    matrix = matrix_of(graph, query.device)
    return compute(matrix, autograd.attention, [query, key, value], [float(scale)])[0]


def _traced(_: Tensor, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    return query.new_empty((*query.shape[:-1], value.shape[-1]))


def _gradients(
    graph: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    gradient: Tensor,
    scale: float,
) -> tuple[Tensor, Tensor, Tensor]:
    matrix, inputs, numbers = matrix_of(graph, query.device), [query, key, value], [float(scale)]
    gradient = gradient.contiguous()  # Otherwise each launch would copy it.
    of_query, *statistics = compute(
        matrix, autograd.query_gradient, [*inputs, output, gradient], numbers
    )
    of_key, of_value = compute(
        matrix.transposed(), autograd.key_value_gradient, [*inputs, gradient, *statistics], numbers
    )
    return of_query, of_key, of_value


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.scale = inputs
    ctx.save_for_backward(*tensors, output)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return None, *attention_backward(*ctx.saved_tensors, gradient, ctx.scale), None


attention = define("attention", _attention)
attention.register_fake(_traced)
attention.register_autograd(_backward, setup_context=_keep)

attention_backward = define("attention_backward", _gradients)
attention_backward.register_fake(
    lambda _, *operands: tuple(tensor.new_empty(tensor.shape) for tensor in operands[:3])
)
refuse_second_derivative(attention_backward, "attention")
