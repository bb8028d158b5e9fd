"""Functions of an entry for `sparsewave.torch`, and the plain loop that gives their meaning."""

import math
import random
from types import SimpleNamespace

import torch
import torch.nn.functional as F

import sparsewave.torch as sw


def looped(e, function, *operands, reduce="sum", empty=None, epilogue=None):
    """Calls the function for each entry. With `reduce=None` it stacks the results."""
    numbers = torch.arange(len(e.rows))
    entries = (
        SimpleNamespace(row=row, col=col, index=index)
        for row, col, index in zip(e.rows, e.columns, numbers, strict=True)
    )
    terms = [function(entry, *operands) for entry in entries]
    if reduce is None:
        return torch.stack(terms)
    model, totals = _reduced(terms[:1], reduce), []
    for row in torch.arange(e.graph.shape[0]):
        own = [terms[at] for at in numbers[e.rows == row]]
        neutral = {"max": -math.inf, "min": math.inf}.get(reduce, 0) if empty is None else empty
        total = _reduced(own, reduce) if own else torch.full_like(model, neutral)
        totals.append(epilogue(total, row, *operands) if epilogue else total)
    return torch.stack(totals)


def _reduced(terms, reduce):
    if reduce == "softmax":
        scores, messages = (torch.stack(parts) for parts in zip(*terms, strict=True))
        weights = scores.softmax(0)[(..., *[None] * (messages.dim() - scores.dim()))]
        return (weights * messages).sum(0)
    if reduce in ("max", "min"):
        return getattr(torch.stack(terms), reduce)(0).values
    return getattr(torch.stack(terms), reduce)(0)


def computed(e, function, *operands, reduce="sum", **options):
    if reduce is None:
        return sw.map_entries(e.graph, function, *operands)
    return sw.aggregate(e.graph, function, *operands, reduce=reduce, **options)


def operands_for(e, shapes, dtype=torch.float64, seed=0):
    """Each shape has a letter or digit for each axis: m rows, n columns, e entries."""
    sizes = dict(zip("mne", (*e.graph.shape, e.graph.nnz), strict=True))
    generator = torch.Generator().manual_seed(seed)
    extents = ([int(sizes.get(a, a)) for a in axes.strip(".")] for axes in shapes.split())
    return [torch.randn(shape, generator=generator, dtype=dtype) for shape in extents]


def check_like_a_loop(e, function, operands, place="cpu", ours=computed, **options):
    """That the result and each gradient are the loop's."""
    results = []
    for evaluate, device in ((ours, place), (looped, "cpu")):
        given = [operand.detach().to(device).requires_grad_() for operand in operands]
        result = evaluate(e, function, *given, **options).cpu()
        seed = torch.randn(result.shape, generator=torch.Generator().manual_seed(1)).to(result)
        gradients = torch.autograd.grad(result, given, seed, materialize_grads=True)
        results.append([result, *(gradient.cpu() for gradient in gradients)])
    tolerance = 1e-10 if operands[0].dtype == torch.float64 else 1e-4
    torch.testing.assert_close(*results, rtol=tolerance, atol=tolerance)


_UNARY = [
    *(torch.tanh, torch.sigmoid, torch.abs, torch.neg, torch.square),
    *(F.relu, F.leaky_relu, F.elu, F.silu, F.softplus, F.logsigmoid, F.hardtanh),
    lambda x: torch.exp(-x * x),
    lambda x: torch.log(x * x + 1),
    lambda x: torch.sqrt(x * x + 0.3),
    lambda x: x.clamp(min=-0.4),
    lambda x: x.sum(-1, keepdim=True) if x.ndim else x,
    lambda x: x.mean(0) if x.ndim == 2 else x,
]
_BINARY = [
    *(torch.add, torch.sub, torch.mul, torch.mul, torch.maximum, torch.minimum),
    lambda a, b: a / (b * b + 1),
    lambda a, b: torch.where(a > 0.1, a, b),
    lambda a, b: (a * a + 0.5) ** torch.tanh(b),
]


def random_case(seed):
    """Returns a function, its operands' shapes, and a reduction. It needs a square graph."""
    choose = random.Random(seed).choice
    uses = [choose(["row", "col", "col", "index", "whole"]) for _ in range(3)]
    first = {"row": "m", "col": "n", "index": "e", "whole": "."}
    shapes = [first[use] + choose(["23", "23", "21", "13", "3", "1", ""]) for use in uses]

    def tree(depth, leaves):
        if not depth:
            at = leaves.pop() if leaves else choose(range(3))
            use = choose(["row", "col"]) if uses[at] in ("row", "col") else uses[at]
            return lambda e, given: given[at] if use == "whole" else given[at][getattr(e, use)]
        unary, binary = choose(_UNARY), choose(_BINARY)
        left, right = tree(depth - 1, leaves), tree(depth - 1, leaves)
        return lambda e, given: binary(unary(left(e, given)), right(e, given))

    term, score = tree(2, [0, 1, 2]), tree(1, [])
    reduce = ["softmax", "sum", None, "mean", "max", "min"][seed % 6]

    def function(e, *given):
        message = term(e, given)
        if reduce != "softmax":
            return message
        whole = score(e, given) + 0.1 * message
        return (whole.sum(-1) if whole.ndim and seed % 12 == 0 else whole), message + 0 * whole

    return function, " ".join(shapes), reduce
