"""The layers that add up their neighbours' features."""

from typing import Any

from torch_geometric import nn
from torch_geometric.utils import add_remaining_self_loops

import torch
from sparsewave.bundle.errors import InputError
from sparsewave.torch.call import accumulator_of
from sparsewave.torch.functions import aggregate
from sparsewave.torch.geometric.layer import (
    UNKNOWN,
    FusedLayer,
    Nodes,
    Size,
    edge_index_of,
    pair_of,
)
from sparsewave.torch.graph import Graph, handle_of
from sparsewave.torch.operators import products
from torch import Tensor
from torch.nn import modules


class GCNConv(FusedLayer, nn.GCNConv):  # type: ignore[misc]
    """PyG's `GCNConv`, with its arguments. `edge_index` may be a `Graph`.

    y = GCNConv(64, 16)(x, edge_index, edge_weight)
    """

    _cached_edge_index: Any

    def forward(
        self, x: Tensor, edge_index: Tensor | Graph, edge_weight: Tensor | None = None
    ) -> Tensor:
        self._check_options()
        if not isinstance(x, Tensor):
            raise InputError("GCNConv takes no bipartite input: x must be one tensor")
        weighted = self._cached_edge_index or self._weighted(x, edge_index, edge_weight)
        if self.cached and self.normalize:
            self._cached_edge_index = weighted
        out = _convolved(self, self.lin(x), *weighted)
        return out if self.bias is None else out + self.bias

    def _weighted(self, x: Tensor, edges: Any, weight: Any) -> tuple[Graph, Any, Any]:
        """Returns the graph, its entries' weights, and each node's factor for normalizing them."""
        shape, weight = (
            self._shape_of(edges, (x, x)),
            None if weight is None else weight.reshape(-1),
        )
        loops = shape[0] if self.add_self_loops else None
        if weight is not None and loops is not None:
            fill = 2.0 if self.improved else 1.0
            _, weight = add_remaining_self_loops(edge_index_of(edges, x), weight, fill, loops)
        graph = self._graph_for(
            edges, x, shape, loops, UNKNOWN if weight is None else weight.size(0)
        )
        if not self.normalize:
            return graph, weight, None
        if weight is None:  # Summing ones would build a format of its own.
            degree = products.row_lengths(handle_of(graph), shape[0], x.device)
        else:
            degree = aggregate(graph, _weight, weight)
        factor = degree.to(accumulator_of(x.dtype)).rsqrt()
        if weight is None and loops is not None:  # No degree is 0.
            return graph, weight, factor
        return graph, weight, factor.masked_fill(factor == torch.inf, 0)


class SAGEConv(FusedLayer, nn.SAGEConv):  # type: ignore[misc]
    """PyG's `SAGEConv`, with its arguments. `edge_index` may be a `Graph`.

    y = SAGEConv(64, 16, aggr="max")((x, x[:batch_size]), edge_index)
    """

    def forward(self, x: Nodes, edge_index: Tensor | Graph, size: Size = None) -> Tensor:
        self._check_options()
        sources, targets = pair_of(x)
        shape = self._shape_of(edge_index, (sources, targets), size)
        graph = self._graph_for(edge_index, sources, shape)
        sources = self.lin(sources).relu() if self.project else sources
        has_root = self.root_weight and targets is not None
        if has_root and sources.dim() == targets.dim() == 2 and _is_bare(self.lin_l):
            # In this order, neither pass holds more than three tensors of the result's size.
            weight, bias = self.lin_l.weight, self.lin_l.bias
            out = torch.addmm(self.lin_r(targets), _convolved(self, sources, graph), weight.T)
            out = out if bias is None else out.add_(bias)
        else:
            out = self.lin_l(_convolved(self, sources, graph))
            out = out + self.lin_r(targets) if has_root else out
        return torch.nn.functional.normalize(out, dim=-1) if self.normalize else out


def _is_bare(linear: torch.nn.Module) -> bool:
    """Returns whether calling the module would do no more than apply a dense weight and a bias."""
    has_hooks = any(
        getattr(linear, f"_{kind}_hooks") or getattr(modules.module, f"_global_{kind}_hooks")
        for kind in ("forward_pre", "forward", "backward_pre", "backward")
    )
    is_pygs = type(linear) is nn.Linear and "forward" not in vars(linear)
    return is_pygs and not has_hooks and linear.weight.layout == torch.strided


def _convolved(
    layer: FusedLayer, x: Tensor, graph: Graph, weight: Any = None, factor: Any = None
) -> Tensor:
    """Aggregates x, whose axes other than the nodes' are all taken for features."""
    # Each of the views below takes the host as long as a launch does.
    if x.dim() == 2 and layer.node_dim in (0, -2):
        return layer._gathered(graph, _message, x, weight, factor)
    nodes_first = x.movedim(layer.node_dim, 0)
    out = layer._gathered(graph, _message, nodes_first[..., None].flatten(1), weight, factor)
    return out.view(out.size(0), *nodes_first.shape[1:]).movedim(0, layer.node_dim).contiguous()


def _weight(e: Any, weight: Any) -> Any:
    return 1 if weight is None else weight[e.index]


def _message(e: Any, x: Any, weight: Any, factor: Any) -> Any:
    if factor is None:
        return x[e.col] if weight is None else weight[e.index] * x[e.col]
    return factor[e.row] * _weight(e, weight) * factor[e.col] * x[e.col]
