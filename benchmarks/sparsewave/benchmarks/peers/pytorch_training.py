"""Sparse training in PyTorch alone, with what can be prepared for a fixed pattern prepared."""

from typing import Any

import torch
from torch import Tensor

from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.structure import expand_offsets


def csr_tensor(csr: Csr, place: torch.device) -> Tensor:
    arrays = (torch.tensor(array, device=place) for array in (csr.offsets, csr.columns, csr.values))
    return torch.sparse_csr_tensor(*arrays, csr.shape, check_invariants=False)


class Prepared:
    """A matrix and its transpose, which `torch.sparse` would make again in each backward pass."""

    def __init__(self, csr: Csr, place: torch.device) -> None:
        self.matrix = csr_tensor(csr, place)
        self.rows = torch.tensor(expand_offsets(csr.offsets), device=place)
        columns, order = self.matrix.col_indices().sort(stable=True)
        self._order = order.to(columns.dtype)
        starts = torch.arange(csr.shape[1] + 1, dtype=columns.dtype, device=place)
        self._transpose = (
            torch.searchsorted(columns, starts).to(columns.dtype),
            self.rows[order].to(columns.dtype),
        )

    def times(self, values: Tensor, x: Tensor, transposed: bool = False) -> Tensor:
        pattern = (self.matrix.crow_indices(), self.matrix.col_indices())
        shape = self.matrix.shape
        if transposed:
            pattern, shape = self._transpose, shape[::-1]
            values = values.index_select(0, self._order)
        return torch.sparse_csr_tensor(*pattern, values, shape, check_invariants=False) @ x

    def sampled(self, left: Tensor, right: Tensor) -> Tensor:
        return torch.sparse.sampled_addmm(self.matrix, left, right.T, beta=0).values()

    def spmm(self, x: Tensor, values: Tensor) -> Tensor:
        return _Spmm.apply(self, values, x)

    def attention(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        scores = _Sddmm.apply(self, query, key) * query.size(1) ** -0.5
        zeros = scores.new_zeros(len(query))
        peaks = zeros.scatter_reduce(0, self.rows, scores.detach(), "amax", include_self=False)
        weights = (scores - peaks.index_select(0, self.rows)).exp()
        totals = zeros.index_add(0, self.rows, weights)
        return self.spmm(value, weights / totals.index_select(0, self.rows))


class _Spmm(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, a: Prepared, values: Tensor, x: Tensor) -> Tensor:
        ctx.a = a
        ctx.save_for_backward(values, x)
        return a.times(values.detach(), x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor | None, Tensor]:
        a, (values, x) = ctx.a, ctx.saved_tensors
        of_values = a.sampled(gradient, x) if ctx.needs_input_grad[1] else None
        return None, of_values, a.times(values, gradient, transposed=True)


class _Sddmm(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(ctx: Any, a: Prepared, left: Tensor, right: Tensor) -> Tensor:
        ctx.a = a
        ctx.save_for_backward(left, right)
        return a.sampled(left, right).clone()  # A view would keep the sparse result's indices.

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        a, (left, right) = ctx.a, ctx.saved_tensors
        return None, a.times(gradient, right), a.times(gradient, left, transposed=True)
