"""Fused attention. Neither pass stores anything for an entry."""

from typing import Any

import torch
from sparsewave.bundle.layouts.learning import STATISTICS
from sparsewave.runtime import planning
from sparsewave.runtime.planning import learning
from sparsewave.torch.call import Call, accumulator_of
from sparsewave.torch.operands import refuse_second_derivative
from sparsewave.torch.patterns import pattern_of
from torch import Tensor

_AXES = {
    "query": "rows depth",
    "key": "columns depth",
    "value": "columns width",
    "output": "rows width",
    "gradient": "rows width",
}


def _call(graph: Tensor, *tensors: Tensor) -> tuple[Call, dict[str, Tensor]]:
    """For tensors in the order of `_AXES`."""
    operands = {name: (one, _AXES[name]) for name, one in zip(_AXES, tensors, strict=False)}
    call = Call(pattern_of(graph), **operands)
    return call, {name: call[name] for name in operands}


def _attention(graph: Tensor, query: Tensor, key: Tensor, value: Tensor, scale: float) -> Tensor:
    call, inputs = _call(graph, query, key, value)
    result, heads = call.empty(_AXES["output"]), 1  # The kernel's own heads come after the rows.
    call.run(
        planning.plan_attention,
        heads,
        call.sizes["depth"],
        call.sizes["width"],
        inputs={name: tensor.unsqueeze(-2) for name, tensor in inputs.items()},
        outputs={"output": result.unsqueeze(-2)},
        scale=scale,
    )
    return result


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
    call, inputs = _call(graph, query, key, value, output, gradient)
    call.sizes["statistics"] = STATISTICS
    statistics = call.empty("rows statistics", accumulator_of(query.dtype))
    of_query, of_key, of_value = (call.empty(_AXES[name]) for name in ("query", "key", "value"))
    halves = (
        {"query_gradient": of_query, "statistics": statistics},
        {"key_gradient": of_key, "value_gradient": of_value},
    )
    for keys, outputs in zip((False, True), halves, strict=True):
        call.run(
            learning.plan_attention_gradient,
            call.sizes["depth"],
            call.sizes["width"],
            keys,
            inputs={**inputs, "statistics": statistics},
            outputs=outputs,
            scale=scale,
            transposed=keys,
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
