"""The operators as users call them. Dimensions before those named are a batch, and broadcast."""

import torch
from sparsewave.torch.call import accumulator_of
from sparsewave.torch.graph import Graph, handle_of
from sparsewave.torch.operands import checked_operands, checked_reduction
from sparsewave.torch.operators import maximum, products
from sparsewave.torch.operators import softmax as softmax_operators
from torch import Tensor


def spmm(graph: Graph, x: Tensor, values: Tensor | None = None, *, reduce: str = "sum") -> Tensor:
    """For each row i, the sum, mean, max or min of `values[e] * x[j]` over its entries e = (i, j).

    `x` is columns x width, and `values` default to ones. An empty row gives zeros.
    """
    handle, rows = handle_of(graph), graph.shape[0]
    reduce = checked_reduction(reduce, ("sum", "mean", "max", "min"))
    if values is None:
        (x,) = checked_operands(x=x)
    else:
        x, values = checked_operands(x=x, values=values)
    if reduce == "sum":
        return products.spmm(handle, values, x, rows, False)
    if reduce == "mean":
        return _mean(handle, values, x, rows)
    values = x.new_ones(graph.nnz) if values is None else values
    if reduce == "max":
        return maximum.spmm_max(handle, values, x, rows)[0]
    return 0 - maximum.spmm_max(handle, -values, x, rows)[0]


def sddmm(graph: Graph, left: Tensor, right: Tensor) -> Tensor:
    """For each entry (i, j), the dot product of `left[i]` and `right[j]`."""
    return products.sddmm(handle_of(graph), *checked_operands(left=left, right=right), graph.nnz)


def softmax(graph: Graph, values: Tensor) -> Tensor:
    """The softmax of `values`, one for each entry, over each row."""
    handle = handle_of(graph)
    return softmax_operators.softmax(handle, *checked_operands(torch.float32, values=values))


def _mean(handle: Tensor, values: Tensor | None, x: Tensor, rows: int) -> Tensor:
    dtype = x.dtype
    if dtype == torch.float16 and (values is None or values.dtype == dtype):
        # The sum could overflow where the mean does not.
        values, x = None if values is None else values.float(), x.float()
    lengths = products.row_lengths(handle, rows, x.device).clamp(min=1).to(accumulator_of(dtype))
    return (products.spmm(handle, values, x, rows, False) / lengths[:, None]).to(dtype)
