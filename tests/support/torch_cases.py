"""Graphs, and each operator beside its definition in plain PyTorch. For the CPU and GPUs alike."""

import contextlib
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest import mock

import numpy as np
import torch

import sparsewave.torch as sw
from sparsewave.runtime.patterns.matrix import Matrix
from sparsewave.torch import call


class Edges(NamedTuple):
    graph: sw.Graph
    rows: torch.Tensor
    columns: torch.Tensor


def edges(row_lengths, columns):
    """Shuffled, and with duplicates."""
    random = torch.Generator().manual_seed(0)
    rows = torch.repeat_interleave(torch.tensor(row_lengths, dtype=torch.int64))
    rows = rows[torch.randperm(len(rows), generator=random)]
    sources = (torch.rand(len(rows), generator=random) ** 3 * columns).long()
    graph = sw.Graph.from_edge_index(torch.stack([sources, rows]), (columns, len(row_lengths)))
    return Edges(graph, rows, sources)


def tiny():
    return edges([2, 0, 3], 2)


def skewed(longest=9000):
    """Rows for each way in which segments meet: shuffles, a block and, both ways, the grid."""
    return edges([0, 1, 3, longest, 0, 17, 300, 2, 70], 11)


def reduced(e, terms, how):
    """Over each row's entries, which are the second last dimension of `terms`."""
    result = terms.new_zeros(*terms.shape[:-2], e.graph.shape[0], terms.shape[-1])
    rows = e.rows[:, None].expand_as(terms)
    return result.scatter_reduce(-2, rows, terms, how, include_self=False)


def plain_spmm(e, x, values=None, how="sum"):
    terms = x[..., e.columns, :]
    return reduced(e, terms if values is None else terms * values[..., None], how)


def plain_sddmm(e, left, right):
    return (left[..., e.rows, :] * right[..., e.columns, :]).sum(-1)


def plain_softmax(e, values):
    weights = (values - reduced(e, values.detach()[..., None], "amax")[..., e.rows, 0]).exp()
    return weights / reduced(e, weights[..., None], "sum")[..., e.rows, 0]


def plain_attention(e, query, key, value):
    scores = plain_sddmm(e, query, key) / max(query.shape[-1], 1) ** 0.5
    return plain_spmm(e, value, plain_softmax(e, scores))


class Case(NamedTuple):
    ours: Callable
    plain: Callable
    axes: str
    """Of each operand: m rows, n columns, e entries, d depth and w width."""

    def operands(self, graph, depth, width, batch=(), dtype=torch.float64):
        sizes = dict(zip("mnedw", (*graph.shape, graph.nnz, depth, width), strict=True))
        random = torch.Generator().manual_seed(1)
        shapes = [(*batch, *map(sizes.get, axes)) for axes in self.axes.split()]
        return [torch.randn(shape, generator=random).to(dtype).requires_grad_() for shape in shapes]


def _spmm(reduce, how, axes):
    return Case(
        lambda graph, *operands: sw.spmm(graph, *operands, reduce=reduce),
        lambda e, *operands: plain_spmm(e, *operands, how=how),
        axes,
    )


CASES = {
    "sum": _spmm("sum", "sum", "nw e"),
    "mean": _spmm("mean", "mean", "nw e"),
    "max": _spmm("max", "amax", "nw e"),
    "min": _spmm("amin", "amin", "nw e"),
    "unweighted-mean": _spmm("mean", "mean", "nw"),
    "unweighted-max": _spmm("max", "amax", "nw"),
    "sddmm": Case(sw.sddmm, plain_sddmm, "md nd"),
    "softmax": Case(sw.softmax, plain_softmax, "e"),
    "attention": Case(sw.attention, plain_attention, "md nd nw"),
}
_TOLERANCES = {torch.float64: 1e-11, torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


def check(case, e, operands, device="cpu", ours=None):
    """That the result and each gradient are the definition's, in float64 on the CPU."""
    exact = [operand.detach().cpu().double().requires_grad_() for operand in operands]
    expected = case.plain(e, *exact)
    placed = [operand.to(device) for operand in operands]
    found = (ours or case.ours)(e.graph, *placed)
    assert (found.dtype, found.device) == (placed[0].dtype, placed[0].device)
    seed = torch.randn(found.shape, generator=torch.Generator().manual_seed(2)).to(found)
    for mine, theirs in zip(
        (found, *torch.autograd.grad(found, placed, seed)),
        (expected, *torch.autograd.grad(expected, exact, seed.to(expected))),
        strict=True,
    ):
        _assert_close(mine, theirs)


def _assert_close(found, exact):
    largest = exact.detach().abs().max().item() if exact.numel() else 0
    tolerance = _TOLERANCES[found.dtype] * max(largest, 1e-3)
    torch.testing.assert_close(found.to(exact), exact, rtol=0, atol=tolerance)


def check_pruned_layer(shape, tokens, dtype, place, kept=0.6):
    """That both passes give the dense products and copy nothing. Returns their schedules' names."""
    torch.manual_seed(0)
    weight = (torch.randn(shape) * (torch.rand(shape) < kept)).to(place, dtype)
    seed, x = (torch.randn(tokens, size + 1).to(weight)[:, :size] for size in shape)
    layer, load = sw.nn.SparseLinear(weight.requires_grad_()), Matrix.loaded
    schedules = set()

    def loaded(*given):
        schedules.add((found := load(*given)).plan.schedule)
        return found

    with in_place() as tensors, mock.patch.object(Matrix, "loaded", loaded):
        y = layer(x.requires_grad_())
        found = y, *torch.autograd.grad(y, (x, layer.values), seed)
        tensors += [x, seed, *found]
    weight, seed, x = weight.double(), seed.double(), x.double()
    for pair in zip(found, (x @ weight.T, seed @ weight, (seed.T @ x)[weight != 0]), strict=True):
        _assert_close(*pair)
    return schedules


def grouped_attention(**options):
    def plain(e, query, *shared):
        return plain_attention(e, query, *(each.repeat_interleave(2, 1) for each in shared))

    return Case(partial(sw.attention, enable_gqa=True, **options), plain, "md nd nw")


def fused_projection(graph, depth, dtype, place):
    """Returns 4 heads of queries, 2 of keys and 2 of values: slices of batch x tokens x heads."""
    random, (rows, columns) = torch.Generator().manual_seed(1), graph.shape
    whole = torch.randn(2, max(rows, columns), 8, depth, generator=random).to(place, dtype)
    query, key, value = whole.requires_grad_().transpose(1, 2).split([4, 2, 2], 1)
    return [query[:, :, :rows], key[:, :, :columns], value[:, :, :columns]]


@contextlib.contextmanager
def in_place():
    """Yields a list. The launches in the body must take the very memory of each tensor in it."""
    tensors = []
    with mock.patch.object(call, "run", wraps=call.run) as run:
        yield tensors
    arrays = [each for given in run.call_args_list for each in given.args[-1]()]
    taken = {a.data_ptr() for a in arrays if isinstance(a, torch.Tensor)}
    taken |= {a.ctypes.data for a in arrays if isinstance(a, np.ndarray)}
    assert [at for at, tensor in enumerate(tensors) if tensor.data_ptr() not in taken] == []
