"""Both passes of each operator of `sparsewave.torch`, whose kernels are in stored/gfx1101.pack."""

import torch
from matrices import COLUMNS, ROWS, close, dense, matrix

import sparsewave.torch as sw

rows, columns = (torch.from_numpy(each).long() for each in matrix().nonzero())
graph = sw.Graph.from_edge_index(torch.stack([columns, rows]), (COLUMNS, ROWS))
q, k, v = dense(ROWS, 16), dense(COLUMNS, 16, phase=1), dense(COLUMNS, 16, phase=2)
w = dense(graph.nnz, phase=3)


def reduced(terms, how):
    zeros, index = torch.zeros(ROWS, terms.size(1)), rows[:, None].expand_as(terms)
    return zeros.scatter_reduce(0, index, terms, how, include_self=False)


def sddmm(q, k):
    return (q[rows] * k[columns]).sum(1)


def softmax(scores):
    return scores.exp() / reduced(scores.exp()[:, None], "sum")[rows, 0]


def check(ours, plain, *arrays):
    results = []
    for function in (ours, plain):
        operands = [torch.tensor(array, requires_grad=True) for array in arrays]
        result = function(*operands)
        results.append([result.detach(), *torch.autograd.grad(result.sin().sum(), operands)])
    for actual, expected in zip(*results, strict=True):
        close(actual, expected)


check(lambda v: sw.spmm(graph, v), lambda v: reduced(v[columns], "sum"), v)
for ours, theirs in {"sum": "sum", "mean": "mean", "max": "amax"}.items():
    check(
        lambda v, w, how=ours: sw.spmm(graph, v, w, reduce=how),
        lambda v, w, how=theirs: reduced(w[:, None] * v[columns], how),
        v,
        w,
    )
check(lambda q, k: sw.sddmm(graph, q, k), sddmm, q, k)
check(lambda w: sw.softmax(graph, w), softmax, w)
check(
    lambda q, k, v: sw.attention(graph, q, k, v),
    lambda q, k, v: reduced(softmax(sddmm(q, k) / 4)[:, None] * v[columns], "sum"),
    q,
    k,
    v,
)
