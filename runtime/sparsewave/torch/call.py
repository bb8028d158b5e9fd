"""Runs an operation on tensors. A batch of them is one launch, in which each item is a head."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache, partial
from itertools import repeat
from typing import Any, NamedTuple

import torch
from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.bundle.formats.csr import MatrixTypes
from sparsewave.bundle.formats.windows import VECTOR
from sparsewave.runtime.arrays.torch_formats import host_array
from sparsewave.runtime.calls.call import DEFAULT, run
from sparsewave.runtime.operations.operation import ArrayType, SparseOperation
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.runtime.tracing import Trace
from sparsewave.runtime.tracing.axes import Shape
from sparsewave.torch.operands import check_same_device, refuse_forward_mode
from sparsewave.torch.patterns import edges_of
from sparsewave.torch.views import as_heads, readable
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

_SECTOR = 32
"""The fewest bytes that a GPU fetches. A batch of narrower rows is better copied side by side."""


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


def transpose_for(trace: Trace, matrix: Matrix) -> Matrix:
    """Returns the matrix on which to run `trace` over the graph's transpose.

    A symmetric graph differs from its transpose only in its entries' numbers, so it serves as it is
    if the computation needs none.
    """
    if trace.workloads[0].computation.needs_entry_numbers or not matrix.pattern.is_known_symmetric:
        return matrix.transposed()
    return matrix


def launch(
    matrix: Matrix,
    operation: SparseOperation,
    tensors: Sequence[Tensor],
    numbers: Sequence[Any],
    arranged: Callable[[list[Tensor]], Iterable[Tensor]] = iter,
) -> None:
    """Runs the operation on its results and then its operands.

    `arranged` gives the views of them that kernels take, by their shapes and strides alone.
    """
    arrays = [t.resolve_neg() if t.is_neg() else t for t in tensors]
    arrays = [t.detach() if t.requires_grad else t for t in arrays]

    def views() -> tuple[Any, ...]:
        placed = (t if t.is_cuda else host_array(t) for t in arranged(arrays))
        return *placed, *numbers, 1.0, 0.0

    run(matrix, operation, (*arrays, *numbers, 1.0, 0.0), DEFAULT, None, views)


class _Shapes(NamedTuple):
    """What follows from the shapes and types of a call's tensors."""

    batch: Shape
    results: list[tuple[Shape, torch.dtype]]
    ranks: list[int]
    """For each result and then each operand, how many of its axes are the batch's."""
    has_features: list[bool]
    """For each operand."""
    trace: Trace


def apply(
    operation: SparseOperation,
    graph: Tensor,
    tensors: list[Tensor],
    *numbers: float,
    transposed: bool = False,
    is_columnwise: bool = False,
    batch: Shape | None = None,
    out: Sequence[Tensor] = (),
) -> list[Tensor]:
    """Returns the operation's results over the graph, or over its transpose.

    A tensor's axes before those that the operation declares are a batch. They broadcast, or else
    divide `batch` if that is given. The results are those in `out`, and then new contiguous ones.
    An operation `is_columnwise` if a result's column depends on only that column of the operands.
    """
    matrix, shapes = _checked(operation, graph, tensors, len(numbers), transposed, batch)
    batch, models, ranks, has_features, _ = shapes
    model, count = tensors[0], math.prod(batch)
    if count > 1 and is_columnwise and model.size(-1) * model.element_size() < _SECTOR:
        own = zip(ranks[len(models) :], has_features, strict=True)
        if not any(rank for rank, is_dense in own if not is_dense):
            wide = [_side_by_side(t, batch) if t.dim() > 1 else t for t in tensors]
            results = apply(operation, graph, wide, *numbers, transposed=transposed)
            return [_as_batch(result, batch, model.size(-1)) for result in results]
    results = [*out, *(model.new_empty(shape, dtype=dtype) for shape, dtype in models[len(out) :])]
    arrays = results + [readable(t) if f else t for t, f in zip(tensors, has_features, strict=True)]
    if count:
        launch(matrix, operation, arrays, numbers, partial(_arranged, batch, ranks))
    return results


def _arranged(batch: Shape, ranks: list[int], tensors: list[Tensor]) -> Iterable[Tensor]:
    """One contiguous item takes the kernels that know no heads and no strides."""
    if math.prod(batch) == 1 and all(tensor.is_contiguous() for tensor in tensors):
        return [t.view(t.shape[rank:]) for t, rank in zip(tensors, ranks, strict=True)]
    return map(as_heads, tensors, repeat(batch), ranks)


def apply_column_major(
    operation: SparseOperation, graph: Tensor, tensors: list[Tensor], *, transposed: bool = False
) -> list[Tensor]:
    """Is `apply` with no batch, for matrices that are column-major, as its results then are.

    An operation that is no map must be columnwise.
    """
    matrix, shapes = _checked(operation, graph, tensors, 0, transposed, ())
    model, width = tensors[0], tensors[0].size(1)
    results = [model.new_empty(shape[::-1], dtype=dtype).t() for shape, dtype in shapes.results]
    arrays = results + [readable(tensor.t()).t() for tensor in tensors]
    if operation.is_map or model.element_size() > 2 or width < VECTOR or width % VECTOR == 0:
        launch(matrix, operation, arrays, ())
        return results
    # The matrix units take whole vectors of columns, so the last one overlaps the others.
    for columns in (slice(width - width % VECTOR), slice(-VECTOR, None)):
        launch(matrix, operation, [a[:, columns] if a.dim() > 1 else a for a in arrays], ())
    return results


def _checked(
    operation: SparseOperation,
    graph: Tensor,
    tensors: list[Tensor],
    numbers: int,
    transposed: bool,
    batch: Shape | None,
) -> tuple[Matrix, _Shapes]:
    check_same_device(**dict(zip((p.name for p in operation.parameters), tensors, strict=False)))
    matrix = matrix_of(graph, tensors[0].device)
    sizes = (*matrix.shape[::-1], matrix.nnz) if transposed else matrix.sizes
    kinds = tuple([(tensor.shape, tensor.dtype) for tensor in tensors])
    shapes = _shapes_of(operation, matrix.types, sizes, kinds, numbers, batch)
    return transpose_for(shapes.trace, matrix) if transposed else matrix, shapes


@lru_cache(1024)
def _shapes_of(
    operation: SparseOperation,
    types: MatrixTypes,
    sizes: Shape,
    kinds: tuple[tuple[Shape, torch.dtype], ...],
    numbers: int,
    batch: Shape | None,
) -> _Shapes:
    """Checks the shapes too, which takes longer than a launch."""
    shapes = [tuple(shape) for shape, _ in kinds]
    batches = operation.batch_of([*shapes, *[()] * numbers], sizes, is_batched=True)
    named = dict(zip((p.name for p in operation.parameters), batches, strict=False))
    batch = common_batch(named) if batch is None else tuple(batch)
    for name, own in named.items():
        pairs = zip(own[::-1], batch[::-1], strict=False)
        if len(own) > len(batch) or any(wanted % n if n else wanted for n, wanted in pairs):
            raise InputError(f"{name} has the batch dimensions {own}, which do not divide {batch}")
    items = [
        ArrayType(tuple(shape[len(own) :]), dtype_of(ELEMENTS[dtype]))
        for (shape, dtype), own in zip(kinds, batches, strict=True)
    ]
    trace = operation.trace(types, sizes, [*items, *[1.0] * numbers])
    results = [
        ((*batch, sizes[coordinate], *row_shape), TORCH_DTYPES[dtype])
        for _, coordinate, row_shape, dtype in trace.results
    ]
    ranks = [len(batch)] * len(results) + list(map(len, batches))
    return _Shapes(batch, results, ranks, [len(item.shape) > 1 for item in items], trace)


def _side_by_side(tensor: Tensor, batch: Shape) -> Tensor:
    """Returns a batch of matrices as one wide matrix."""
    return tensor.expand(*batch, *tensor.shape[-2:]).movedim(-2, 0).flatten(1)


def _as_batch(wide: Tensor, batch: Shape, width: int) -> Tensor:
    return wide.unflatten(1, (*batch, width)).movedim(0, -2).contiguous()


def common_batch(batches: Mapping[str, Sequence[int]]) -> tuple[int, ...]:
    first, *others = batches.values()
    if all(other == first for other in others):  # `broadcast_shapes` takes longer than a launch.
        return tuple(first)
    try:
        return tuple(torch.broadcast_shapes(*batches.values()))
    except RuntimeError:
        listed = ", ".join(f"{name} has {tuple(own)}" for name, own in batches.items())
        raise InputError(f"the batch dimensions do not broadcast: {listed}") from None


def accumulator_of(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)
