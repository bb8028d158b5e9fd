"""Computations that users write themselves, as a function of one entry. They have gradients."""

import numbers
from collections.abc import Callable
from typing import Any

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.operations import user
from sparsewave.runtime.operations.reductions import REDUCTIONS
from sparsewave.runtime.tracing.equation import ENTRIES, ROWS
from sparsewave.torch.evaluation import evaluate
from sparsewave.torch.graph import handle_of, home_of
from sparsewave.torch.matrices import Sparse, graph_and_values
from sparsewave.torch.operands import checked_reduction
from sparsewave.torch.recipes import TRACED
from sparsewave.torch.tracing import Evaluation
from torch import Tensor


def aggregate(
    graph: Sparse,
    function: Callable[..., Any],
    *operands: Any,
    reduce: str = "sum",
    empty: float | None = None,
    epilogue: Callable[..., Any] | None = None,
) -> Tensor:
    """Returns, for each row, the reduction of `function(entry, *operands)` over its entries.

    The function is traced and compiled, and means what a loop that calls it would give. An entry
    has `row`, `col` and `index`, which counts in the order of the edges, and a matrix's has a
    `value`. An operand is a number, or a tensor that is used whole or is indexed on its first axis
    by one of those three. Every float tensor that the function reads, or captures, gets a gradient.

    `reduce` is "sum", "mean", "max", "min", "any" or "softmax". For the last, the function returns
    a score and a message. An empty row gives the reduction's identity, or `empty` if that is given.
    `epilogue(total, row, *operands)` then gives the row's result.

        y = sw.aggregate(graph, lambda e, x: torch.tanh(x[e.col] - x[e.row]), x, reduce="mean")
    """
    return aggregate_by(evaluate, graph, function, operands, reduce, empty, epilogue)


def aggregate_by(
    evaluate: Callable[..., Tensor],
    graph: Sparse,
    function: Callable[..., Any],
    operands: tuple[Any, ...],
    reduce: str,
    empty: float | None,
    epilogue: Callable[..., Any] | None,
) -> Tensor:
    """Is `aggregate`, given what evaluates a function."""
    reduce = checked_reduction(reduce, tuple(REDUCTIONS))
    if not (empty is None or isinstance(empty, numbers.Real)):
        raise InputError(f"empty must be a real number or a boolean, not {empty!r}")
    empty = empty if empty is None or isinstance(empty, int) else float(empty)
    evaluation = _evaluation_of(graph, operands, ROWS, reduce, empty)
    total = evaluate(evaluation, function, operands)
    if epilogue is None:
        return total
    if not torch.compiler.is_compiling():
        user.check_epilogue(epilogue, len(operands))

    def finish(entry: Any, total: Any, *operands: Any) -> Any:
        return epilogue(total[entry.row], entry.row, *operands)

    return evaluate(Evaluation(*evaluation[:3]), finish, (total, *operands))


def map_entries(graph: Sparse, function: Callable[..., Any], *operands: Any) -> Tensor:
    """Returns `function(entry, *operands)` for each entry, in the order of the edges.

    The function and the operands are as in `aggregate`.

        squares = sw.map_entries(graph, lambda e, p: ((p[e.row] - p[e.col]) ** 2).sum(-1), points)
    """
    return evaluate(_evaluation_of(graph, operands, ENTRIES), function, operands)


def _evaluation_of(
    graph: Sparse,
    operands: tuple[Any, ...],
    over: int,
    reduce: str | None = None,
    empty: float | None = None,
) -> Evaluation:
    graph, values = graph_and_values(graph)
    handle, device = handle_of(graph), home_of(graph) if values is None else values.device
    for at, operand in enumerate(operands):
        if isinstance(operand, Tensor):
            device = device if operand.is_cpu else operand.device
        elif operand is not None and not isinstance(operand, TRACED):
            kind = type(operand).__name__
            raise InputError(f"operands[{at}] must be a tensor, a number or None, not a {kind}")
    return Evaluation(handle, (*graph.shape, graph.nnz), device, over, reduce, empty, values)
