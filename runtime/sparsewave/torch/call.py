"""Runs an operation on tensors, once for each item of their batch."""

import itertools

import numpy as np

import torch
from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.arrays.torch_formats import host_array
from sparsewave.runtime.calls.call import run
from sparsewave.runtime.operations.operation import ArrayType, SparseOperation
from sparsewave.torch.operands import check_same_device, refuse_forward_mode
from sparsewave.torch.patterns import edges_of
from torch import Tensor

_DTYPES = {
    torch.float16: dtype_of("f16"),
    torch.bfloat16: dtype_of("bf16"),
    torch.float32: dtype_of("f32"),
    torch.float64: dtype_of("f64"),
    torch.int32: dtype_of("i32"),
}
_TORCH_DTYPES = {ours: theirs for theirs, ours in _DTYPES.items()}


def check_floats(**tensors: Tensor) -> None:
    """Checks that a user's tensors hold floats, all of one type."""
    first, model = next(iter(tensors.items()))
    for name, tensor in tensors.items():
        if tensor.dtype not in _DTYPES or not tensor.is_floating_point():
            raise InputError(f"{name} must hold 16-, 32- or 64-bit floats, not {tensor.dtype}")
        if tensor.dtype != model.dtype:
            raise InputError(f"{name} has type {tensor.dtype}, but {first} has {model.dtype}")


def apply(
    operation: SparseOperation,
    graph: Tensor,
    tensors: list[Tensor],
    *numbers: float,
    transposed: bool = False,
) -> list[Tensor]:
    """Returns the operation's results over the graph, or over its transpose.

    A tensor's axes before those that the operation declares are a batch, which broadcasts.
    """
    refuse_forward_mode()  # Again, since a backward pass comes straight here.
    model = tensors[0]
    named = dict(zip((p.name for p in operation.parameters), tensors, strict=False))
    check_same_device(**named)
    matrix = edges_of(graph).on(model.device)
    matrix = matrix.transposed() if transposed else matrix
    shapes = [tuple(tensor.shape) for tensor in tensors]
    batches = operation.batch_of([*shapes, *[()] * len(numbers)], matrix.sizes, is_batched=True)
    try:
        batch = np.broadcast_shapes(*batches) if any(batches) else ()
    except ValueError:
        listed = ", ".join(f"{name} has {own}" for name, own in zip(named, batches, strict=True))
        raise InputError(f"the batch dimensions do not broadcast: {listed}") from None

    items = [
        ArrayType(s[len(b) :], _DTYPES[t.dtype])
        for t, s, b in zip(tensors, shapes, batches, strict=True)
    ]
    results = [
        model.new_empty((*batch, matrix.sizes[coordinate], *row_shape), dtype=_TORCH_DTYPES[dtype])
        for _, coordinate, row_shape, dtype in operation.trace(
            matrix.types, matrix.sizes, [*items, *numbers]
        ).results
    ]
    arrays = [*results, *(tensor.detach().resolve_neg().contiguous() for tensor in tensors)]
    if batch:
        arrays[len(results) :] = (
            a.expand(*batch, *i.shape) for a, i in zip(arrays[len(results) :], items, strict=True)
        )
    for item in itertools.product(*map(range, batch)):
        parts = [array[item] for array in arrays] if item else arrays
        run(
            matrix,
            operation,
            (*(parts if model.is_cuda else map(host_array, parts)), *numbers, 1.0, 0.0),
        )
    return results


def accumulator_of(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)
