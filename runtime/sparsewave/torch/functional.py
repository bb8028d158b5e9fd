"""The operators as users call them. Dimensions before those named are a batch, and broadcast."""

import torch
from sparsewave.torch.call import accumulator_of, check_floats
from sparsewave.torch.graph import handle_of
from sparsewave.torch.matrices import Sparse, graph_and_values
from sparsewave.torch.operands import checked_operands, checked_reduction
from sparsewave.torch.operators import maximum, products
from sparsewave.torch.operators import softmax as softmax_operators
from torch import Tensor


def spmm(graph: Sparse, x: Tensor, values: Tensor | None = None, *, reduce: str = "sum") -> Tensor:
    """For each row i, the sum, mean, max or min of `values[e] * x[j]` over its entries e = (i, j).

    `x` is columns x width. `values` default to a matrix's own, and for a graph to ones. An empty
    row gives zeros.
    """
    graph, own = graph_and_values(graph)
    handle, rows, values = handle_of(graph), graph.shape[0], own if values is None else values
    reduce = checked_reduction(reduce, ("sum", "mean", "max", "min"))
    if values is None:
        (x,) = checked_operands(x=x)
    else:
        x, values = checked_operands(x=x, values=values)
    if reduce == "sum":
        return products.spmm(handle, values, x, rows, False, False)
    if reduce == "mean":
        return _mean(handle, values, x, rows)
    values = x.new_ones(graph.nnz) if values is None else values
    if reduce == "max":
        return maximum.spmm_max(handle, values, x, rows)[0]
    return 0 - maximum.spmm_max(handle, -values, x, rows)[0]


def sddmm(graph: Sparse, left: Tensor, right: Tensor) -> Tensor:
    """For each entry (i, j), the dot product `left[i] @ right[j]`, times a matrix's value."""
    graph, values = graph_and_values(graph)
    dots = products.sddmm(
        handle_of(graph), *checked_operands(left=left, right=right), graph.nnz, False
    )
    if values is None:
        return dots
    dots, values = checked_operands(left=dots, values=values)
    check_floats(left=dots, values=values)
    return dots * values


def softmax(graph: Sparse, values: Tensor | None = None) -> Tensor:
    """The softmax over each row of `values`, one for each entry, which default to a matrix's."""
    graph, own = graph_and_values(graph)
    operands = checked_operands(torch.float32, values=own if values is None else values)
    return softmax_operators.softmax(handle_of(graph), *operands)


def _mean(handle: Tensor, values: Tensor | None, x: Tensor, rows: int) -> Tensor:
    dtype = x.dtype
    if dtype == torch.float16 and (values is None or values.dtype == dtype):
        # The sum could overflow where the mean does not.
        values, x = None if values is None else values.float(), x.float()
    lengths = products.row_lengths(handle, rows, x.device).clamp(min=1).to(accumulator_of(dtype))
    return (products.spmm(handle, values, x, rows, False, False) / lengths[:, None]).to(dtype)
