"""Fused attention. Neither pass stores anything for an entry.

The query has the whole batch. Each item of a key or a value may serve a run of its items.
"""

from typing import Any

import torch
from sparsewave.runtime.operations import autograd
from sparsewave.runtime.operations.strides import HEAD_AXES
from sparsewave.torch.call import apply
from sparsewave.torch.operands import refuse_second_derivative
from sparsewave.torch.operators.library import Operator
from sparsewave.torch.views import readable
from torch import Tensor


def _attention(graph: Tensor, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    inputs = [query, key, value]
    return apply(autograd.attention, graph, inputs, float(scale), batch=query.shape[:-2])[0]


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
    """Returns gradients that have the query's batch."""
    results = of_query, *of_columns = _empty_gradients(graph, query, key, value)
    *inputs, gradient = map(readable, (query, key, value, gradient))  # Both launches read them.
    batch = query.shape[:-2]
    _, *statistics = apply(
        autograd.query_gradient,
        graph,
        [*inputs, output, gradient],
        float(scale),
        batch=batch,
        out=[of_query],
    )
    apply(
        autograd.key_value_gradient,
        graph,
        [*inputs, gradient, *statistics],
        float(scale),
        transposed=True,
        batch=batch,
        out=of_columns,
    )
    return results


def _empty_gradients(
    _: Tensor, query: Tensor, key: Tensor, value: Tensor, *__: Any
) -> tuple[Tensor, Tensor, Tensor]:
    """Their axes lie in their operands' order where they can, so that autograd copies none."""

    def empty(operand: Tensor) -> Tensor:
        shape = (*query.shape[:-2], *operand.shape[-2:])
        is_plain = operand.stride(-1) == 1 and all(stride > 0 for stride in operand.stride())
        if is_plain and operand.shape == shape and len(shape) <= HEAD_AXES + 2:
            return torch.empty_like(operand)
        return operand.new_empty(shape)

    return empty(query), empty(key), empty(value)


def _summed(gradient: Tensor, operand: Tensor) -> Tensor:
    """Adds up the gradients of the items that share one of the operand's."""
    if gradient.shape == operand.shape:
        return gradient
    own = [1] * (gradient.dim() - operand.dim()) + list(operand.shape[:-2])
    runs = [
        n for at, extent in enumerate(own) for n in (extent, gradient.size(at) // max(extent, 1))
    ]
    return (
        gradient.view(*runs, *operand.shape[-2:]).sum([*range(1, len(runs), 2)]).view(operand.shape)
    )


def _keep(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, ctx.scale = inputs
    ctx.save_for_backward(*tensors, output)


def _backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    saved = ctx.saved_tensors
    return None, *map(_summed, attention_backward(*saved, gradient, ctx.scale), saved[1:]), None


attention = Operator("attention", _attention)
attention.register_fake(_traced)
attention.register_autograd(_backward, setup_context=_keep)

attention_backward = Operator("attention_backward", _gradients)
attention_backward.register_fake(_empty_gradients)
refuse_second_derivative(attention_backward, "attention")
