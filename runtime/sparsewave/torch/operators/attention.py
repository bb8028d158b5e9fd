"""Fused attention. Neither pass stores anything for an entry."""

from typing import Any

import torch
from sparsewave.runtime.operations import autograd
from sparsewave.torch.call import apply, check_floats
from sparsewave.torch.operands import refuse_second_derivative
from torch import Tensor


def _attention(graph: Tensor, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    check_floats(query=query, key=key, value=value)
    return apply(autograd.attention, graph, [query, key, value], float(scale))[0]


def _traced(_: Tensor, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    batch = torch.broadcast_shapes(query.shape[:-2], key.shape[:-2], value.shape[:-2])
    return query.new_empty((*batch, query.shape[-2], value.shape[-1]))


def _gradients(
    graph: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    output: Tensor,
    gradient: Tensor,
    scale: float,
) -> tuple[Tensor, Tensor, Tensor]:
    inputs, scale = [query, key, value], float(scale)
    of_query, *statistics = apply(
        autograd.query_gradient, graph, [*inputs, output, gradient], scale
    )
    of_key, of_value = apply(
        autograd.key_value_gradient, graph, [*inputs, gradient, *statistics], scale, transposed=True
    )
    return (
        of_query.sum_to_size(query.shape),
        of_key.sum_to_size(key.shape),
        of_value.sum_to_size(value.shape),
    )


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.scale = inputs
    ctx.save_for_backward(*tensors, output)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    return None, *attention_backward(*ctx.saved_tensors, gradient, ctx.scale), None


attention = torch.library.custom_op("sparsewave::attention", _attention, mutates_args=())
attention.register_fake(_traced)
attention.register_autograd(_backward, setup_context=_keep)

attention_backward = torch.library.custom_op(
    "sparsewave::attention_backward", _gradients, mutates_args=()
)
attention_backward.register_fake(
    lambda _, *operands: tuple(tensor.new_empty(tensor.shape) for tensor in operands[:3])
)
refuse_second_derivative(attention_backward, "attention")
