"""SpMM and SDDMM. Each one's gradients are products again, so they differentiate to any order.

Under `is_column_major` there is no batch, and dense matrices are read and written column-major.
"""

from typing import Any

import torch
from sparsewave.runtime.operations import autograd
from sparsewave.torch.call import apply, apply_column_major, check_floats
from sparsewave.torch.operators.library import Operator
from sparsewave.torch.patterns import edges_of
from sparsewave.torch.views import readable
from torch import Tensor


def _spmm(
    graph: Tensor,
    values: Tensor | None,
    x: Tensor,
    rows: int,
    transposed: bool,
    is_column_major: bool,
) -> Tensor:
    tensors = {"x": x} if values is None else {"x": x, "values": values}
    check_floats(**tensors)
    operation = autograd.neighbour_sum if values is None else autograd.weighted_sum
    if is_column_major:
        return apply_column_major(operation, graph, [*tensors.values()], transposed=transposed)[0]
    [y] = apply(operation, graph, [*tensors.values()], transposed=transposed, is_columnwise=True)
    return y


def traced_spmm(
    _: Tensor,
    values: Tensor | None,
    x: Tensor,
    rows: int,
    transposed: bool = False,
    is_column_major: bool = False,
) -> Tensor:
    if is_column_major:
        return x.new_empty((x.shape[-1], rows)).t()
    batch = torch.broadcast_shapes(x.shape[:-2], () if values is None else values.shape[:-1])
    return x.new_empty((*batch, rows, x.shape[-1]))


def _keep_for_spmm(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    graph, values, x, _, ctx.transposed, ctx.is_column_major = inputs
    ctx.x_shape = x.shape
    ctx.save_for_backward(graph, values, x if values is not None and values.requires_grad else None)


def _spmm_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    (graph, values, x), of_values, of_x = ctx.saved_tensors, None, None
    # Otherwise each launch might copy it.
    gradient = readable(gradient.t()).t() if ctx.is_column_major else readable(gradient)
    if x is not None:
        sides = (x, gradient) if ctx.transposed else (gradient, x)
        of_values = sddmm(graph, *sides, values.shape[-1], ctx.is_column_major)
        of_values = of_values.sum_to_size(values.shape)
    if ctx.needs_input_grad[2]:
        of_x = spmm(
            graph, values, gradient, ctx.x_shape[-2], not ctx.transposed, ctx.is_column_major
        )
        of_x = of_x.sum_to_size(ctx.x_shape)
    return None, of_values, of_x, None, None, None


def _sddmm(
    graph: Tensor, left: Tensor, right: Tensor, entries: int, is_column_major: bool
) -> Tensor:
    check_floats(left=left, right=right)
    run = apply_column_major if is_column_major else apply
    return run(autograd.dot_products, graph, [left, right])[0]


def _traced_sddmm(_: Tensor, left: Tensor, right: Tensor, entries: int, __: bool) -> Tensor:
    return left.new_empty((*torch.broadcast_shapes(left.shape[:-2], right.shape[:-2]), entries))


def _keep_for_sddmm(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    *tensors, _, ctx.is_column_major = inputs
    ctx.save_for_backward(*tensors)


def _sddmm_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    graph, left, right = ctx.saved_tensors

    def gradient_of(side: Tensor, other: Tensor, transposed: bool) -> Tensor:
        whole = spmm(graph, gradient, other, side.shape[-2], transposed, ctx.is_column_major)
        return whole.sum_to_size(side.shape)

    of_left = gradient_of(left, right, False) if ctx.needs_input_grad[1] else None
    of_right = gradient_of(right, left, True) if ctx.needs_input_grad[2] else None
    return None, of_left, of_right, None, None


def _row_lengths(graph: Tensor, rows: int, device: torch.device) -> Tensor:
    return edges_of(graph).row_lengths(device)


spmm = Operator("spmm", _spmm)
spmm.register_fake(traced_spmm)
spmm.register_autograd(_spmm_backward, setup_context=_keep_for_spmm)

sddmm = Operator("sddmm", _sddmm)
sddmm.register_fake(_traced_sddmm)
sddmm.register_autograd(_sddmm_backward, setup_context=_keep_for_sddmm)

row_lengths = Operator("row_lengths", _row_lengths)
row_lengths.register_fake(
    lambda _, rows, device: torch.empty(rows, dtype=torch.int64, device=device)
)
