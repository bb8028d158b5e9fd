"""SpMM under the maximum. Its gradient goes to the entry that won."""

from typing import Any

import torch
from sparsewave.runtime.planning import learning
from sparsewave.torch.call import Call, accumulator_of
from sparsewave.torch.operands import refuse_second_derivative
from sparsewave.torch.operators.products import traced_spmm
from sparsewave.torch.patterns import pattern_of
from torch import Tensor


def _spmm_max(graph: Tensor, values: Tensor, x: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    call = Call(pattern_of(graph), x=(x, "columns width"), values=(values, "entries"))
    result, winners = call.empty("rows width"), call.empty("rows width", torch.int32)
    call.run(
        learning.plan_maximum,
        call.sizes["width"],
        inputs={"values": call["values"], "b": call["x"]},
        outputs={"c": result, "winners": winners},
    )
    return result, winners


def _traced(graph: Tensor, values: Tensor, x: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    result = traced_spmm(graph, values, x, rows)
    return result, torch.empty_like(result, dtype=torch.int32)


def _gradients(
    graph: Tensor, values: Tensor, x: Tensor, winners: Tensor, gradient: Tensor
) -> tuple[Tensor, Tensor]:
    call = Call(
        pattern_of(graph),
        x=(x, "columns width"),
        values=(values, "entries"),
        gradient=(gradient, "rows width"),
    )
    of_values, of_x = (
        call.empty(axes, accumulator_of(x.dtype)).zero_() for axes in ("entries", "columns width")
    )
    operands = {"values": call["values"], "b": call["x"], "gradient": call["gradient"]}
    call.run(
        learning.plan_maximum_gradient,
        inputs={**operands, "winners": winners.contiguous()},
        outputs={"values_gradient": of_values, "b_gradient": of_x},
    )
    return of_values.sum_to_size(values.shape).to(x.dtype), of_x.sum_to_size(x.shape).to(x.dtype)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:3], output[1])


def _backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    return None, *spmm_max_backward(*ctx.saved_tensors, gradient), None


spmm_max = torch.library.custom_op("sparsewave::spmm_max", _spmm_max, mutates_args=())
spmm_max.register_fake(_traced)
spmm_max.register_autograd(_backward, setup_context=_keep)

spmm_max_backward = torch.library.custom_op(
    "sparsewave::spmm_max_backward", _gradients, mutates_args=()
)
spmm_max_backward.register_fake(
    lambda _, values, x, *__: (values.new_empty(values.shape), x.new_empty(x.shape))
)
refuse_second_derivative(spmm_max_backward, 'spmm with reduce="max"')
