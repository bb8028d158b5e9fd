"""SpMM under the maximum. Its gradient goes to the entry that won."""

from typing import Any

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.operations import autograd, reductions
from sparsewave.torch.call import apply, check_floats
from sparsewave.torch.operands import refuse_second_derivative
from sparsewave.torch.operators.library import Operator
from sparsewave.torch.operators.products import traced_spmm
from sparsewave.torch.patterns import edges_of
from torch import Tensor


def _spmm_max(graph: Tensor, values: Tensor, x: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    check_floats(x=x, values=values)
    if edges_of(graph).nnz >= reductions.NO_ENTRY:
        raise InputError("the maximum needs fewer than 2**31 - 1 entries")
    largest, argmax = apply(autograd.maximum, graph, [x, values], is_columnwise=True)
    return largest, argmax


def _traced(graph: Tensor, values: Tensor, x: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    result = traced_spmm(graph, values, x, rows)
    return result, torch.empty_like(result, dtype=torch.int32)


def _x_gradient(
    graph: Tensor, values: Tensor, x: Tensor, argmax: Tensor, gradient: Tensor
) -> Tensor:
    [of_x] = apply(
        autograd.maximum_x_gradient,
        graph,
        [gradient, argmax, values],
        transposed=True,
        is_columnwise=True,
    )
    return of_x.sum_to_size(x.shape)


def _values_gradient(
    graph: Tensor, values: Tensor, x: Tensor, argmax: Tensor, gradient: Tensor
) -> Tensor:
    [of_values] = apply(autograd.maximum_values_gradient, graph, [gradient, argmax, x])
    return of_values.sum_to_size(values.shape)


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs[:3], output[1])


def _backward(ctx: Any, gradient: Tensor, _: Tensor) -> tuple[Tensor | None, ...]:
    of_values, of_x = (
        operator(*ctx.saved_tensors, gradient) if is_needed else None
        for operator, is_needed in zip(
            (values_gradient, x_gradient), ctx.needs_input_grad[1:3], strict=True
        )
    )
    return None, of_values, of_x, None


spmm_max = Operator("spmm_max", _spmm_max)
spmm_max.register_fake(_traced)
spmm_max.register_autograd(_backward, setup_context=_keep)

x_gradient = Operator("spmm_max_x_gradient", _x_gradient)
x_gradient.register_fake(lambda _, values, x, *__: x.new_empty(x.shape))
values_gradient = Operator("spmm_max_values_gradient", _values_gradient)
values_gradient.register_fake(lambda _, values, *__: values.new_empty(values.shape))
for _operator in (x_gradient, values_gradient):
    refuse_second_derivative(_operator, 'spmm with reduce="max"')
