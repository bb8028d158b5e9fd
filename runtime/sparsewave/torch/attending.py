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
from sparsewave.torch.call import ELEMENTS, as_batch, as_heads, check_floats, common_batch
from sparsewave.torch.evaluation import evaluate
from sparsewave.torch.graph import Graph, handle_of
from sparsewave.torch.matrices import Sparse, graph_and_values
from sparsewave.torch.operands import check_operand, check_same_device, checked_operands
from sparsewave.torch.operators import attention as operators
from sparsewave.torch.tracing import Evaluation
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
    if enable_gqa:
        key, value = _for_each_head("key", key, query), _for_each_head("value", value, query)
    if not (score_mod is None or callable(score_mod)):
        raise InputError(f"score_mod must be callable, not a {type(score_mod).__name__}")
    batch = _checked_batch((*graph.shape, graph.nnz), query, key, value, bias)
    # They are put in the kernels' order here, so that the backward pass need not copy them again.
    dense = [as_heads(each, batch, each.dim() - 2).contiguous() for each in (query, key, value)]
    if bias is not None or score_mod is not None or dropout_p != 0:
        result = _with_options(graph, dense, batch, float(scale), bias, score_mod, dropout_p)
    elif math.prod(batch) == 1:
        query, key, value = (each.squeeze(1) for each in dense)
        result = operators.attention(handle_of(graph), query, key, value, scale).unsqueeze(1)
    else:
        result = operators.attention(handle_of(graph), *dense, scale)
    return as_batch(result, batch)


def _with_options(
    graph: Graph,
    dense: list[Tensor],
    batch: tuple[int, ...],
    scale: float,
    bias: Tensor | None,
    score_mod: Callable[..., Any] | None,
    dropout_p: float,
) -> Tensor:
    """`dense` has the query, the key and the value, as tokens x heads x features."""
    sizes, device, element = (*graph.shape, graph.nnz), dense[0].device, ELEMENTS[dense[0].dtype]
    evaluation = Evaluation(handle_of(graph), sizes, device, ROWS, "softmax", element=element)
    count, extents = math.prod(batch), (math.prod(batch[:-1]), math.prod(batch[-1:]))
    if bias is not None and bias.dim() > 1:
        bias = as_heads(bias, batch, bias.dim() - 1).contiguous()
    items = None if score_mod is None else torch.arange(count, device=device)
    b, h = (None, None) if items is None else (items // extents[1], items % extents[1])

    def term(e: Any, query: Any, key: Any, value: Any, *options: Any) -> Any:
        scale, bias, b, h, *drop = options
        scores = (query[e.row] * key[e.col]).sum(-1) * scale
        scores = scores if bias is None else scores + bias[e.index]
        if score_mod is not None:
            score = score_mod(*score_mods.one_head(scores, b, h, extents), e.row, e.col)
            scores = score_mods.all_heads(score, scores)
        message = dropout.dropped(value[e.col], e, *drop)
        if message.dtype.itemsize == 2:
            # The scores stay f32. A result and a cotangent of 16 bits suit the matrix units.
            scores = scores.to_type(message.type)
        return scores, message

    operands = (*dense, scale, bias, b, h, *dropout.draw(dropout_p, count, device))
    return evaluate(evaluation, term, operands, identity=("attention", score_mod, extents))


def _checked_batch(
    sizes: tuple[int, int, int], query: Tensor, key: Tensor, value: Tensor, bias: Tensor | None
) -> tuple[int, ...]:
    check_floats(query=query, key=key, value=value)
    named = {"query": query, "key": key, "value": value}
    needed = (sizes[0], *query.shape[-1:]), (sizes[1], *query.shape[-1:]), sizes[1:2]
    if (query.shape[-2:], key.shape[-2:], value.shape[-2:-1]) != needed:
        shapes = [tuple(tensor.shape) for tensor in named.values()]
        autograd.attention.batch_of([*shapes, ()], sizes, is_batched=True)  # It names the fault.
    batches = {name: tensor.shape[:-2] for name, tensor in named.items()}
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


def _for_each_head(name: str, shared: Tensor, query: Tensor) -> Tensor:
    if (
        min(shared.dim(), query.dim()) < 3
        or not shared.size(-3)
        or query.size(-3) % shared.size(-3)
    ):
        raise InputError(
            f"with enable_gqa, the heads of {name} must divide those of query, but the shapes are "
            f"{tuple(shared.shape)} and {tuple(query.shape)}"
        )
    # The copy is made in the order in which the kernel reads it, so that it is the only one.
    repeats = query.size(-3) // shared.size(-3)
    return shared.movedim(-2, 0).repeat_interleave(repeats, -2).movedim(0, -2)
