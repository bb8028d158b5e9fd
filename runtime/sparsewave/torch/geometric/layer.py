"""What the layers share: their direction, their sizes, and the options that they cannot serve."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from torch_geometric.nn import MessagePassing, aggr

from sparsewave.bundle.errors import InputError
from sparsewave.torch.functions import aggregate
from sparsewave.torch.geometric.graphs import UNKNOWN, graph_for
from sparsewave.torch.graph import Graph
from torch import Tensor

Nodes: TypeAlias = Tensor | tuple[Tensor, Tensor | None]
"""The features of all nodes, or those of the sources and of the targets."""
Size = tuple[int, int] | None

_REDUCTIONS = {
    aggr.SumAggregation: "sum",
    aggr.MeanAggregation: "mean",
    aggr.MaxAggregation: "max",
    aggr.MinAggregation: "min",
}
_FUSED_METHODS = ("message", "aggregate", "message_and_aggregate", "update", "edge_update")
_HOOKS = tuple(
    f"_{stage}_forward_{when}hooks"
    for stage in ("propagate", "message", "aggregate", "message_and_aggregate", "edge_update")
    for when in ("pre_", "")
)


class FusedLayer(MessagePassing):  # type: ignore[misc]
    """Takes the place of `propagate`. A layer lists it ahead of the PyG layer that it extends."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        if type(self.aggr_module) not in _REDUCTIONS:
            raise InputError(f"aggr must be sum, mean, max or min, not {self.aggr!r}")
        self.reduce = _REDUCTIONS[type(self.aggr_module)]
        for name in _FUSED_METHODS:
            if not getattr(self, name).__module__.startswith("torch_geometric."):
                raise InputError(
                    f"{type(self).__name__} overrides {name}, which a fused layer never calls; "
                    "write the layer with sparsewave.torch.aggregate"
                )

    @property
    def is_reversed(self) -> bool:
        return bool(self.flow == "target_to_source")

    def shape_of(self, pair: Sequence[Tensor | None], size: Size = None) -> tuple[int, int]:
        """Returns the graph's shape, given the features of the sources and of the targets."""
        counts = [None if x is None else x.size(self.node_dim) for x in pair]
        for at, given in enumerate(size or ()):
            if given is not None and counts[at] is not None and counts[at] != given:
                raise InputError(f"size is {size}, but x[{at}] has {counts[at]} nodes")
            counts[at] = counts[at] if given is None else given
        columns, rows = counts
        if columns is None or pair[0] is None:
            raise InputError("x has no features for the sources")
        if self.is_reversed and rows is not None and rows != columns:
            raise InputError('flow="target_to_source" takes no bipartite input')
        return columns if rows is None else rows, columns

    def graph_of(
        self, edges: Any, shape: tuple[int, int], loops: int | None = None, entries: int = UNKNOWN
    ) -> Graph:
        return graph_for(edges, shape, self.is_reversed, loops, entries)

    def check_options(self) -> None:
        if self.explain:
            raise InputError("explain needs each edge's message, which a fused layer never stores")
        for name in _HOOKS:
            if getattr(self, name):
                raise InputError(f"a fused layer has no stage at which to run {name.lstrip('_')}")

    def gathered(self, graph: Graph, message: Callable[..., Any], *operands: Any) -> Tensor:
        """Returns the layer's aggregation of the messages. A lone node gets zeros."""
        empty = 0.0 if self.reduce in ("max", "min") else None
        return aggregate(graph, message, *operands, reduce=self.reduce, empty=empty)


def pair_of(x: Nodes) -> tuple[Any, Any]:
    return (x, x) if isinstance(x, Tensor) else (x[0], x[1])
