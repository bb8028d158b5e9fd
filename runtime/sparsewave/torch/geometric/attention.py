"""The layers that weight their neighbours by a softmax of scores."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

from torch_geometric import nn
from torch_geometric.utils import add_self_loops, remove_self_loops

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.torch.dropout import draw, dropped
from sparsewave.torch.functional import softmax
from sparsewave.torch.functions import aggregate, map_entries
from sparsewave.torch.geometric.layer import FusedLayer, Nodes, Size, edge_index_of, pair_of
from sparsewave.torch.graph import Graph
from torch import Tensor
from torch.nn import functional as F

Attended: TypeAlias = Tensor | tuple[Tensor, tuple[Tensor, Tensor]]
"""The result, and on request the edges with their attention weights."""


class _Edges(NamedTuple):
    graph: Graph
    attributes: Tensor | None
    """They are projected to heads x features."""
    edge_index: Tensor | None
    """It is there only if the attention weights are wanted."""


class _AttentionLayer(FusedLayer):
    def _heads(self, linear: Any, x: Tensor | None) -> Any:
        if x is not None and x.dim() != 2:
            raise InputError(f"features must have two dimensions, not the shape {tuple(x.shape)}")
        return None if x is None else linear(x).view(x.size(0), self.heads, self.out_channels)

    def _edges(
        self, edges: Any, attributes: Any, pair: tuple[Any, Any], size: Size, has_weights: bool
    ) -> _Edges:
        self._check_options()
        shape, edge_index = self._shape_of(edges, pair, size), None
        loops = min(shape) if getattr(self, "add_self_loops", False) else None
        if has_weights or self._reduce != "sum" or (attributes is not None and loops is not None):
            edge_index = edge_index_of(edges, pair[0])
        if edge_index is None or loops is None:
            graph = self._graph_for(edges, pair[0], shape, loops)
        else:
            edge_index, attributes = remove_self_loops(edge_index, attributes)
            edge_index, attributes = add_self_loops(edge_index, attributes, self.fill_value, loops)
            graph = self._graph_for(edges, pair[0], shape, loops, edge_index.size(1))
        if attributes is not None and attributes.dim() == 1:
            attributes = attributes[:, None]
        projected = self._heads(self.lin_edge, attributes)
        return _Edges(graph, projected, edge_index if has_weights else None)

    def _attend(
        self, edges: _Edges, term: Callable[..., Any], *operands: Any
    ) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """Returns the heads' results, joined, and perhaps the weights before and after dropout.

        `term` gives an entry's score and message. The weights are stored only if they must be.
        """
        graph, p, weights, kept = edges.graph, self.dropout if self.training else 0.0, None, None

        def fused(e: Any, seeds: Any, threshold: Any, scale: Any, *operands: Any) -> Any:
            score, message = term(e, *operands)
            return score, dropped(message, e, seeds, threshold, scale)

        def weighted(e: Any, weights: Any, *operands: Any) -> Any:
            return weights[e.index][..., None] * term(e, *operands)[1]

        if edges.edge_index is None and self._reduce == "sum":
            dropout = draw(p, self.heads, operands[0].device)
            out = aggregate(graph, fused, *dropout, *operands, reduce="softmax")
        else:
            scores = map_entries(graph, lambda e, *operands: term(e, *operands)[0], *operands)
            weights = softmax(graph, scores.T).T.contiguous()
            kept = F.dropout(weights, p)
            out = self._gathered(graph, weighted, kept, *operands)
        return out.flatten(1) if self.concat else out.mean(1), weights, kept

    def _finished(self, edges: _Edges, targets: Any, out: Tensor, _: Any, kept: Any) -> Attended:
        """Adds the residual and the bias of a graph attention layer."""
        if self.res is not None and targets is not None:
            out = out + self.res(targets)
        out = out if self.bias is None else out + self.bias
        return out if edges.edge_index is None else (out, (edges.edge_index, kept))


class GATConv(_AttentionLayer, nn.GATConv):  # type: ignore[misc]
    """PyG's `GATConv`, with its arguments. `edge_index` may be a `Graph`.

    y = GATConv(64, 16, heads=8, dropout=0.6)(x, edge_index)
    """

    def forward(
        self,
        x: Nodes,
        edge_index: Tensor | Graph,
        edge_attr: Tensor | None = None,
        size: Size = None,
        return_attention_weights: bool | None = None,
    ) -> Attended:
        pair, edge_attr = pair_of(x), None if self.lin_edge is None else edge_attr
        edges = self._edges(edge_index, edge_attr, pair, size, bool(return_attention_weights))
        sources = self._heads(self.lin_src if self.lin is None else self.lin, pair[0])
        if self.lin is not None and pair[0] is pair[1]:
            targets = sources
        else:
            targets = self._heads(self.lin_dst if self.lin is None else self.lin, pair[1])
        scores = _dots(sources, self.att_src), _dots(targets, self.att_dst)
        operands = sources, *scores, _dots(edges.attributes, self.att_edge), self.negative_slope
        return self._finished(edges, pair[1], *self._attend(edges, _gat, *operands))


class GATv2Conv(_AttentionLayer, nn.GATv2Conv):  # type: ignore[misc]
    """PyG's `GATv2Conv`, with its arguments. `edge_index` may be a `Graph`.

    y = GATv2Conv(64, 16, heads=8, edge_dim=4)(x, edge_index, edge_attr)
    """

    def forward(
        self,
        x: Nodes,
        edge_index: Tensor | Graph,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Attended:
        pair = _both_sides(x)
        if edge_attr is not None and self.lin_edge is None:
            raise InputError("edge_attr needs a layer that was made with edge_dim")
        edges = self._edges(edge_index, edge_attr, pair, None, bool(return_attention_weights))
        left = self._heads(self.lin_l, pair[0])
        is_shared = self.share_weights and pair[0] is pair[1]
        right = left if is_shared else self._heads(self.lin_r, pair[1])
        operands = left, right, edges.attributes, self.att[0], self.negative_slope
        return self._finished(edges, pair[1], *self._attend(edges, _gatv2, *operands))


class TransformerConv(_AttentionLayer, nn.TransformerConv):  # type: ignore[misc]
    """PyG's `TransformerConv`, with its arguments. `edge_index` may be a `Graph`.

    y = TransformerConv(64, 16, heads=8, beta=True)(x, edge_index)
    """

    def forward(
        self,
        x: Nodes,
        edge_index: Tensor | Graph,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
    ) -> Attended:
        sources, targets = _both_sides(x)
        if edge_attr is None and self.lin_edge is not None:
            raise InputError("a layer that was made with edge_dim needs edge_attr")
        if edge_attr is not None and self.lin_edge is None:
            raise InputError("edge_attr needs a layer that was made with edge_dim")
        has_weights = return_attention_weights is not None
        edges = self._edges(edge_index, edge_attr, (sources, targets), None, has_weights)
        query = self._heads(self.lin_query, targets)
        key, value = self._heads(self.lin_key, sources), self._heads(self.lin_value, sources)
        operands = query, key, value, edges.attributes, 1 / math.sqrt(self.out_channels)
        out, weights, _ = self._attend(edges, _transformer, *operands)
        if self.lin_beta is not None:
            root = self.lin_skip(targets)
            beta = self.lin_beta(torch.cat([out, root, out - root], dim=-1)).sigmoid()
            out = beta * root + (1 - beta) * out
        elif self.root_weight:
            out = out + self.lin_skip(targets)
        return out if edges.edge_index is None else (out, (edges.edge_index, weights))


def _both_sides(x: Nodes) -> tuple[Tensor, Tensor]:
    sources, targets = pair_of(x)
    if sources is None or targets is None:
        raise InputError("x must have the features of both the sources and the targets")
    return sources, targets


def _dots(x: Tensor | None, attention: Tensor) -> Tensor | None:
    return None if x is None else (x * attention).sum(-1)


def _gat(e: Any, x: Any, senders: Any, receivers: Any, edges: Any, slope: Any) -> Any:
    score = senders[e.col] if receivers is None else senders[e.col] + receivers[e.row]
    return F.leaky_relu(_plus(score, edges, e), slope), x[e.col]


def _gatv2(e: Any, senders: Any, receivers: Any, edges: Any, attention: Any, slope: Any) -> Any:
    hidden = F.leaky_relu(_plus(senders[e.col] + receivers[e.row], edges, e), slope)
    return (hidden * attention).sum(-1), senders[e.col]


def _transformer(e: Any, query: Any, key: Any, value: Any, edges: Any, scale: Any) -> Any:
    score = (query[e.row] * _plus(key[e.col], edges, e)).sum(-1) * scale
    return score, _plus(value[e.col], edges, e)


def _plus(value: Any, edges: Any, e: Any) -> Any:
    return value if edges is None else value + edges[e.index]
