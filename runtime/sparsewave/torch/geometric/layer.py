"""What the layers share: their direction, their sizes, and the options that they cannot serve."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from torch_geometric import EdgeIndex
from torch_geometric.nn import MessagePassing, aggr

from sparsewave.bundle.errors import InputError
from sparsewave.torch.functions import aggregate
from sparsewave.torch.graph import Graph, check_edge_index, graph_of, handle_of
from sparsewave.torch.operators import graphs
from torch import Tensor

Nodes: TypeAlias = Tensor | tuple[Tensor, Tensor | None]
"""The features of all nodes, or those of the sources and of the targets."""
Size = tuple[int, int] | None

UNKNOWN = -1
"""Stands for a number of entries that depends on the data, if no tensor has that length."""

_REDUCTIONS = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MaxAggregation: "max",
    aggr.MinAggregation: "min",
}
_FUSED_METHODS = (
    *("propagate", "message", "aggregate", "message_and_aggregate", "update"),
    *("edge_updater", "edge_update"),
)
_HOOKS = tuple(
    f"_{stage}_forward_{when}hooks"
    for stage in ("propagate", "message", "aggregate", "message_and_aggregate", "edge_update")
    for when in ("pre_", "")
)


class FusedLayer(MessagePassing):  # type: ignore[misc]
    """Takes the place of `propagate`. A layer lists it ahead of the PyG layer that it extends."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._check_options()
        for name in _FUSED_METHODS:
            # PyG gives each class copies of two methods, from a module that it names after each.
            module = getattr(self, name).__module__
            if not (module.startswith("torch_geometric.") or module.endswith(f"_{name}")):
                raise InputError(
                    f"{type(self).__name__} overrides {name}, which a fused layer never calls; "
                    "write the layer with sparsewave.torch.aggregate"
                )

    @property
    def _reduce(self) -> str:
        return _REDUCTIONS[type(self.aggr_module)]

    @property
    def _is_reversed(self) -> bool:
        return bool(self.flow == "target_to_source")

    def _shape_of(
        self, edges: Any, pair: Sequence[Tensor | None], size: Size = None
    ) -> tuple[int, int]:
        """Returns the graph's shape, given the features of the sources and of the targets."""
        counts = [None if x is None else x.size(self.node_dim) for x in pair]
        for at, given in enumerate(size or ()):
            if given is not None and counts[at] is not None and counts[at] != given:
                raise InputError(f"size is {size}, but x[{at}] has {counts[at]} nodes")
            counts[at] = counts[at] if given is None else given
        columns, rows = counts
        if columns is None or pair[0] is None:
            raise InputError("x has no features for the sources")
        if rows is None and isinstance(edges, Graph | EdgeIndex):
            rows = edges.shape[0] if isinstance(edges, Graph) else edges.num_cols
        if self._is_reversed and rows is not None and rows != columns:
            raise InputError('flow="target_to_source" takes no bipartite input')
        return columns if rows is None else rows, columns

    def _graph_for(
        self,
        edges: Any,
        x: Tensor,
        shape: tuple[int, int],
        loops: int | None = None,
        entries: int = UNKNOWN,
    ) -> Graph:
        """Returns the graph of an `edge_index` or a `Graph`.

        With `loops`, the self-loops go, and that many nodes get one at the end. `entries` is then
        the number of entries.
        """
        if not isinstance(edges, Graph):
            edges = _plain(edges)
            handle = graphs.of_edge_index(edges, *shape, True, self._is_reversed, loops)
            return graph_of(handle, shape, edges.size(1) if loops is None else entries)
        if self._is_reversed:
            raise InputError('flow="target_to_source" takes an edge_index, and not a Graph')
        if edges.shape != shape:
            raise InputError(f"the graph has shape {edges.shape}, but the nodes need {shape}")
        if loops is None:
            return edges
        return graph_of(graphs.with_loops(handle_of(edges), loops, x.device), shape, entries)

    def _check_options(self) -> None:
        if type(self.aggr_module) not in _REDUCTIONS:
            raise InputError(f"aggr must be sum, mean, max or min, not {self.aggr!r}")
        if self.explain:
            raise InputError("explain needs each edge's message, which a fused layer never stores")
        for name in _HOOKS:
            if getattr(self, name):
                raise InputError(f"a fused layer has no stage at which to run {name.lstrip('_')}")

    def _gathered(self, graph: Graph, message: Callable[..., Any], *operands: Any) -> Tensor:
        """Returns the layer's aggregation of the messages. A lone node gets zeros."""
        empty = 0.0 if self._reduce in ("max", "min") else None
        return aggregate(graph, message, *operands, reduce=self._reduce, empty=empty)


def edge_index_of(edges: Any, x: Tensor) -> Tensor:
    """Returns the edges as a plain tensor, which for a graph is on the device of x."""
    if isinstance(edges, Graph):
        return graphs.edge_index(handle_of(edges), edges.nnz, x.device)
    return _plain(edges)


def _plain(edge_index: Any) -> Tensor:
    check_edge_index(edge_index)
    return edge_index.as_tensor() if isinstance(edge_index, EdgeIndex) else edge_index


def pair_of(x: Nodes) -> tuple[Any, Any]:
    if isinstance(x, Tensor):
        return x, x
    if not isinstance(x, tuple | list) or len(x) != 2:
        raise InputError(f"x must be a tensor or a pair of them, not a {type(x).__name__}")
    return x[0], x[1]
