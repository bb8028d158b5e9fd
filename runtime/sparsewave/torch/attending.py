"""Attention over a graph's entries, with the options of PyTorch's dense attention."""

import math
import numbers
from collections.abc import Callable
from typing import Any

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.operations import autograd
from sparsewave.runtime.tracing.equation import ROWS
from sparsewave.torch import dropout, score_mods
from sparsewave.torch.call import ELEMENTS, check_floats, common_batch
from sparsewave.torch.evaluation import evaluate
from sparsewave.torch.graph import Graph, handle_of
from sparsewave.torch.matrices import Sparse, graph_and_values
from sparsewave.torch.operands import check_operand, check_same_device, checked_operands
from sparsewave.torch.operators import attention as operators
from sparsewave.torch.tracing import Evaluation, heads_at
from torch import Tensor


def attention(
    graph: Sparse,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    *,
    scale: float | None = None,
    bias: Tensor | None = None,
    score_mod: Callable[..., Any] | None = None,
    dropout_p: float = 0.0,
    enable_gqa: bool = False,
) -> Tensor:
    """Returns `spmm(graph, value, softmax(graph, scale * sddmm(graph, query, key)))`, fused.

    The operands are tokens x features, after any batch dimensions, of which the last is the heads.
    `scale` defaults to one over the square root of the length of a query. `bias` has an element for
    each entry, which is added to its score. `score_mod(score, b, h, q, kv)` then replaces that,
    as in FlexAttention. `dropout_p` is the probability that a weight is dropped. With `enable_gqa`,
    each head of the keys and the values serves a run of the queries' heads.

        y = sw.attention(graph, q, k, v, score_mod=lambda s, b, h, i, j: s - slopes[h] * (i - j))
    """
    graph, _ = graph_and_values(graph)
    query, key, value = checked_operands(query=query, key=key, value=value)
    if scale is None:
        scale = max(query.size(-1) if query.dim() else 1, 1) ** -0.5
    elif not isinstance(scale, numbers.Real):
        raise InputError(f"scale must be a real number, not a {type(scale).__name__}")
    if not (score_mod is None or callable(score_mod)):
        raise InputError(f"score_mod must be callable, not a {type(score_mod).__name__}")
    batch = _checked_batch((*graph.shape, graph.nnz), query, key, value, bias, enable_gqa)
    if bias is not None or score_mod is not None or dropout_p != 0:
        dense = [_tokens_first(each, batch, 2) for each in (query, key, value)]
        return _with_options(graph, dense, batch, float(scale), bias, score_mod, dropout_p)
    if query.shape[:-2] != batch:
        query = query.expand(*batch, -1, -1)
    return operators.attention(handle_of(graph), query, key, value, scale)


def _with_options(
    graph: Graph,
    dense: list[Tensor],
    batch: tuple[int, ...],
    scale: float,
    bias: Tensor | None,
    score_mod: Callable[..., Any] | None,
    dropout_p: float,
) -> Tensor:
    """`dense` has the query, the key and the value, as tokens x batch x features."""
    sizes, device, element = (*graph.shape, graph.nnz), dense[0].device, ELEMENTS[dense[0].dtype]
    evaluation = Evaluation(
        handle_of(graph), sizes, device, ROWS, "softmax", element=element, batch=batch or (1,)
    )
    count, extents = math.prod(batch), (math.prod(batch[:-1]), math.prod(batch[-1:]))
    bias_has_heads = bias is not None and bias.dim() > 1
    # With a single axis, a bias's heads would be taken for features, which must be adjacent.
    bias = _tokens_first(bias, (1, *batch), 1) if bias_has_heads else bias
    items = None if score_mod is None else torch.arange(count, device=device)
    b, h = (None, None) if items is None else (items // extents[1], items % extents[1])

    def term(e: Any, query: Any, key: Any, value: Any, *options: Any) -> Any:
        scale, bias, b, h, *drop = options
        scores = (heads_at(query, e.row, 1) * heads_at(key, e.col, 1)).sum(-1) * scale
        if bias is not None:
            scores = scores + (heads_at(bias, e.index, 0) if bias_has_heads else bias[e.index])
        if score_mod is not None:
            score = score_mod(*score_mods.one_head(scores, b, h, extents), e.row, e.col)
            scores = score_mods.all_heads(score, scores)
        message = dropout.dropped(heads_at(value, e.col, 1), e, *drop)
        if message.dtype.itemsize == 2:
            # The scores stay f32. A result and a cotangent of 16 bits suit the matrix units.
            scores = scores.to_type(message.type)
        return scores, message

    operands = (*dense, scale, bias, b, h, *dropout.draw(dropout_p, count, device))
    result = evaluate(evaluation, term, operands, identity=("attention", score_mod, extents))
    return result.movedim(0, -2) if batch else result.squeeze(1)


def _tokens_first(tensor: Tensor, batch: tuple[int, ...], rank: int) -> Tensor:
    """Returns a view whose batch follows its tokens or entries. An item has `rank` axes.

    Heads that several share get a further axis, so the batch has as many items in another shape.
    """
    item, batch = tensor.shape[-rank:], batch or (1,)
    heads = tensor.size(-rank - 1) if tensor.dim() > rank else 1
    if heads not in (1, batch[-1]):
        tensor, batch = tensor.unsqueeze(-rank - 1), (*batch[:-1], heads, batch[-1] // heads)
    return tensor.expand(*batch, *item).movedim(-rank, 0)


def _checked_batch(
    sizes: tuple[int, int, int],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor | None,
    has_groups: bool,
) -> tuple[int, ...]:
    check_floats(query=query, key=key, value=value)
    named = {"query": query, "key": key, "value": value}
    needed = (sizes[0], *query.shape[-1:]), (sizes[1], *query.shape[-1:]), sizes[1:2]
    if (query.shape[-2:], key.shape[-2:], value.shape[-2:-1]) != needed:
        shapes = [tuple(tensor.shape) for tensor in named.values()]
        autograd.attention.batch_of([*shapes, ()], sizes, is_batched=True)  # It names the fault.
    batches = {name: tensor.shape[:-2] for name, tensor in named.items()}
    for name in ("key", "value") if has_groups else ():
        _check_groups(name, named[name], query)
        batches[name] = (*batches[name][:-1], query.size(-3))
    if bias is not None:
        check_operand("bias", bias)
        check_floats(bias=bias)
        check_same_device(query=query, bias=bias)
        if bias.shape[-1:] != sizes[2:]:
            raise InputError(
                f"bias has shape {tuple(bias.shape)}, but its last dimension must have an element "
                f"for each of the {sizes[2]} entries"
            )
        batches["bias"] = bias.shape[:-1]
    return common_batch(batches)


def _check_groups(name: str, shared: Tensor, query: Tensor) -> None:
    if (
        min(shared.dim(), query.dim()) < 3
        or not shared.size(-3)
        or query.size(-3) % shared.size(-3)
    ):
        raise InputError(
            f"with enable_gqa, the heads of {name} must divide those of query, but the shapes are "
            f"{tuple(shared.shape)} and {tuple(query.shape)}"
        )
