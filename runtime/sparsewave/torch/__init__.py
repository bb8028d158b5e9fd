"""Differentiable sparse operators for PyTorch.

import sparsewave.torch as sw

graph = sw.Graph.from_edge_index(edge_index, nodes)
y = sw.spmm(graph, x, reduce="mean")
"""

from sparsewave.torch import nn
from sparsewave.torch.attending import attention
from sparsewave.torch.functional import sddmm, softmax, spmm
from sparsewave.torch.functions import aggregate, map_entries
from sparsewave.torch.graph import Graph
from sparsewave.torch.sharding import ShardedGraph

__all__ = [
    "Graph",
    "ShardedGraph",
    "aggregate",
    "attention",
    "map_entries",
    "nn",
    "sddmm",
    "softmax",
    "spmm",
]
