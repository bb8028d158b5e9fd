"""Evaluates a traced function. Its gradients are equations again, so one operator serves all."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.operations import reductions
from sparsewave.runtime.operations.equations import operation_of, trace_of
from sparsewave.runtime.operations.gradients import BackwardPass, backward_passes
from sparsewave.runtime.operations.strides import merged
from sparsewave.runtime.tracing.equation import COLUMNS, Equation
from sparsewave.torch.call import ELEMENTS, TORCH_DTYPES, launch, matrix_of, transpose_for
from sparsewave.torch.operands import NoDerivativeError
from sparsewave.torch.operators.library import Operator
from sparsewave.torch.views import as_heads, readable
from torch import Tensor
from torch.types import Number


def _evaluate(
    graph: Tensor,
    text: str,
    arrays: Sequence[Tensor],
    numbers: Sequence[Number],
    sizes: Sequence[int],
    device: torch.device,
) -> list[Tensor]:
    equation, matrix = Equation.parse(text), matrix_of(graph, device)
    ranks = [len(argument.shape) for argument in equation.arguments[: len(arrays)]]
    arrays = list(map(_as_heads, arrays, ranks) if equation.batch else map(readable, arrays))
    shapes = [array.shape for array in arrays]
    shapes = list(map(merged, shapes, ranks)) if equation.batch else shapes
    equation.check_shapes(shapes, matrix.sizes)
    for argument, array in zip(equation.arguments, arrays, strict=False):
        if ELEMENTS.get(array.dtype) != argument.element:
            raise InputError(
                f"{argument.name} holds {array.dtype}, but was traced with another type"
            )
    if equation.reduce in ("max", "min") and matrix.nnz >= reductions.NO_ENTRY:
        raise InputError(f"the {equation.reduce} needs fewer than 2**31 - 1 entries")
    results = _allocate(graph, text, arrays, numbers, matrix.sizes, device)
    matrix = transpose_for(trace_of(equation), matrix) if equation.over == COLUMNS else matrix
    written = [_as_heads(each, 3) if each.dim() > 3 else each for each in results]
    launch(matrix, operation_of(equation), [*written, *arrays], numbers)
    return results


def _as_heads(array: Tensor, rank: int) -> Tensor:
    """Returns an array as kernels take it, if they see `rank` axes and the rest are its heads'."""
    if rank < 2 or array.dim() <= rank:
        return readable(array)
    count = array.dim() - rank + 1
    batch_first = (readable(array) if rank > 2 else array).movedim(0, count)
    return as_heads(batch_first, batch_first.shape[:count], count)


def _allocate(
    _: Tensor, text: str, __: Any, ___: Any, sizes: Sequence[int], device: torch.device
) -> list[Tensor]:
    equation = Equation.parse(text)
    count, batch, results = sizes[equation.over], equation.batch, []
    for _, _, row_shape, dtype in trace_of(equation).results:
        options = {"dtype": TORCH_DTYPES[dtype], "device": device}
        if batch and row_shape[:-1] == (math.prod(batch),):
            order = *range(1, len(batch) + 1), 0, len(batch) + 1
            results.append(torch.empty_permuted((count, *batch, row_shape[-1]), order, **options))
        else:
            results.append(torch.empty((count, *row_shape), **options))
    return results


def _keep(ctx: Any, inputs: tuple[Any, ...], output: list[Tensor]) -> None:
    """Keeps only what the backward passes read."""
    graph, text, arrays, ctx.numbers, ctx.sizes, ctx.device = inputs
    equation = ctx.equation = Equation.parse(text)
    needed = tuple(place for place, array in enumerate(arrays) if array.requires_grad)
    ctx.passes = backward_passes(equation, needed)
    ctx.models = [(array.shape, array.dtype) if array.requires_grad else None for array in arrays]
    read = {place for each in ctx.passes for place in each.places}
    first_output = len(equation.arguments) + len(output)
    if equation.reduce == "softmax":
        read.add(first_output)
    kept = [*enumerate(arrays), *enumerate(output, first_output)]
    ctx.save_for_backward(graph, *(tensor if at in read else None for at, tensor in kept))
    if equation.reduce not in (None, "sum"):
        ctx.mark_non_differentiable(*output[1:])
        ctx.set_materialize_grads(False)  # Otherwise each would get a cotangent of zeros.


def _backward(ctx: Any, cotangents: list[Tensor]) -> tuple[Any, ...]:
    if not ctx.equation.has_derivative:
        raise NoDerivativeError('attention, and reduce="softmax", have no second derivative')
    (graph, *saved), count = ctx.saved_tensors, len(ctx.models)
    no_numbers: Any = None if ctx.numbers else []  # PyTorch takes an empty list for one of tensors.
    gradients: list[Tensor | None] = [None] * count
    if cotangents[0] is None:
        return None, None, gradients, no_numbers, None, None
    values = [*saved[:count], *ctx.numbers, *cotangents, *saved[count:]]
    if ctx.equation.reduce == "softmax":
        result, _, inverse = saved[count:]
        products = cotangents[0].to(inverse.dtype) * result
        values.append(
            products.sum(-1).reshape(inverse.shape) if inverse.dim() < result.dim() else products
        )
        del products
    for each in ctx.passes:
        given = [values[place] for place in each.places]
        arrays = [value for value in given if isinstance(value, Tensor)]
        numbers = given[len(arrays) :]
        results = evaluate(graph, each.equation.text, arrays, numbers, ctx.sizes, ctx.device)
        for at, (place, _) in enumerate(each.destinations):
            part, so_far = _finished(each, results, at, *ctx.models[place]), gradients[place]
            gradients[place] = part if so_far is None else so_far + part
    for place, model in enumerate(ctx.models):
        if model and gradients[place] is None:  # The function only compares or rounds it.
            gradients[place] = torch.zeros(model[0], dtype=model[1], device=ctx.device)
    return None, None, gradients, no_numbers, None, None


def _finished(
    each: BackwardPass, results: list[Tensor], at: int, shape: torch.Size, dtype: torch.dtype
) -> Tensor:
    """Returns a pass's result in the shape and type of the array whose gradient it adds to."""
    part = results[at]
    if each.destinations[at].is_whole:
        return part.sum(0).to(dtype)
    if len(results) > len(each.destinations):
        return part.new_zeros(shape).index_put((results[-1],), part, accumulate=True).to(dtype)
    if part.size(0) < shape[0]:  # A longer coordinate indexes the array too.
        return torch.cat([part, part.new_zeros((shape[0] - part.size(0), *shape[1:]))])
    return part if part.shape == shape else part.view(shape)  # Its heads are several axes.


def _each_item(
    info: Any, dims: tuple[Any, ...], graph: Tensor, text: str, arrays: list[Tensor], *others: Any
) -> tuple[list[Tensor], list[int]]:
    """Serves `vmap`, for which PyTorch has no fallback if an operator takes a list."""

    def item(at: int) -> list[Tensor]:
        return [a if d is None else a.select(d, at) for a, d in zip(arrays, dims[2], strict=True)]

    results = [evaluate(graph, text, item(at), *others) for at in range(info.batch_size)]
    stacked = [torch.stack(parts) for parts in zip(*results, strict=True)]
    return stacked, [0] * len(stacked)


evaluate = Operator("evaluate", _evaluate)
evaluate.register_fake(_allocate)
evaluate.register_vmap(_each_item)
evaluate.register_autograd(_backward, setup_context=_keep)
