"""Runs an operation on tensors. A batch of them is one launch, in which each item is a head."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays.torch_formats import host_array
from sparsewave.runtime.calls.call import run
from sparsewave.runtime.operations.operation import ArrayType, SparseOperation
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.torch.operands import check_same_device, refuse_forward_mode
from sparsewave.torch.patterns import edges_of
from torch import Tensor

ELEMENTS = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.bool: "i1",
}
TORCH_DTYPES = {dtype_of(element): dtype for dtype, element in ELEMENTS.items()}


def check_floats(**tensors: Tensor) -> None:
    """Checks that a user's tensors hold floats, all of one type."""
    first, model = next(iter(tensors.items()))
    for name, tensor in tensors.items():
        if tensor.dtype not in ELEMENTS or not tensor.is_floating_point():
            raise InputError(f"{name} must hold 16-, 32- or 64-bit floats, not {tensor.dtype}")
        if tensor.dtype != model.dtype:
            raise InputError(f"{name} has type {tensor.dtype}, but {first} has {model.dtype}")


def matrix_of(graph: Tensor, device: torch.device) -> Matrix:
    refuse_forward_mode()  # Again, since a backward pass comes straight here.
    return edges_of(graph).on(device)


def launch(
    matrix: Matrix,
    operation: SparseOperation,
    results: Sequence[Tensor],
    tensors: Sequence[Tensor],
    numbers: Sequence[Any],
) -> None:
    arrays = [*results, *(tensor.detach().resolve_neg().contiguous() for tensor in tensors)]
    placed = arrays if results[0].is_cuda else map(host_array, arrays)
    run(matrix, operation, (*placed, *numbers, 1.0, 0.0))


def apply(
    operation: SparseOperation,
    graph: Tensor,
    tensors: list[Tensor],
    *numbers: float,
    transposed: bool = False,
    is_columnwise: bool = False,
) -> list[Tensor]:
    """Returns the operation's results over the graph, or over its transpose.

    A tensor's axes before those that the operation declares are a batch, which broadcasts. An
    operation `is_columnwise` if a result's column depends on only that column of the operands.
    """
    model = tensors[0]
    named = dict(zip((p.name for p in operation.parameters), tensors, strict=False))
    check_same_device(**named)
    matrix = matrix_of(graph, model.device)
    matrix = matrix.transposed() if transposed else matrix
    shapes = [tuple(tensor.shape) for tensor in tensors]
    batches = operation.batch_of([*shapes, *[()] * len(numbers)], matrix.sizes, is_batched=True)
    batch = common_batch(dict(zip(named, batches, strict=True)))
    if not batch:
        return compute(matrix, operation, tensors, numbers)
    pairs, count = list(zip(tensors, batches, strict=True)), math.prod(batch)
    if count == 1:
        results = compute(matrix, operation, [t[(0,) * len(own)] for t, own in pairs], numbers)
        return [result.view(*batch, *result.shape) for result in results]
    if is_columnwise and not any(own for t, own in pairs if t.dim() == len(own) + 1):
        # The items share the entries' values, so they lie side by side in one wide matrix.
        wide = [as_heads(t, batch, len(own)).flatten(1) if t.dim() > 1 else t for t, own in pairs]
        results = compute(matrix, operation, wide, numbers)
        return [as_batch(r.unflatten(1, (count, model.shape[-1])), batch) for r in results]
    headed = [as_heads(tensor, batch, len(own)) for tensor, own in pairs]
    return [as_batch(result, batch) for result in compute(matrix, operation, headed, numbers)]


def compute(
    matrix: Matrix, operation: SparseOperation, tensors: list[Tensor], numbers: Sequence[float]
) -> list[Tensor]:
    """Returns the operation's results, for tensors that have just the axes that it declares."""
    types = [ArrayType(tuple(t.shape), dtype_of(ELEMENTS[t.dtype])) for t in tensors]
    trace = operation.trace(matrix.types, matrix.sizes, [*types, *numbers])
    results = [
        tensors[0].new_empty((matrix.sizes[coordinate], *row_shape), dtype=TORCH_DTYPES[dtype])
        for _, coordinate, row_shape, dtype in trace.results
    ]
    launch(matrix, operation, results, tensors, numbers)
    return results


def common_batch(batches: dict[str, Sequence[int]]) -> tuple[int, ...]:
    first, *others = batches.values()
    if all(other == first for other in others):  # `broadcast_shapes` takes longer than a launch.
        return tuple(first)
    try:
        return tuple(torch.broadcast_shapes(*batches.values()))
    except RuntimeError:
        listed = ", ".join(f"{name} has {tuple(own)}" for name, own in batches.items())
        raise InputError(f"the batch dimensions do not broadcast: {listed}") from None


def as_heads(tensor: Tensor, batch: Sequence[int], rank: int) -> Tensor:
    """Broadcasts the first `rank` axes to `batch`, and makes them one axis, which comes second."""
    first, *others = item = tensor.shape[rank:]
    moved = tensor.expand(*batch, *item).movedim(len(batch), 0)
    return moved.reshape(first, math.prod(batch), *others)


def as_batch(tensor: Tensor, batch: Sequence[int]) -> Tensor:
    """Undoes `as_heads`."""
    return tensor.transpose(0, 1).contiguous().view(*batch, tensor.size(0), *tensor.shape[2:])


def accumulator_of(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)
