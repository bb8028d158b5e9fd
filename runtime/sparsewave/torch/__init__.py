"""Differentiable sparse operators for PyTorch.

import sparsewave.torch as sw

graph = sw.Graph.from_edge_index(edge_index, nodes)
y = sw.spmm(graph, x, reduce="mean")
"""

from sparsewave.torch.functional import attention, sddmm, softmax, spmm
from sparsewave.torch.graph import Graph
from sparsewave.torch.sharding import ShardedGraph

__all__ = ["Graph", "ShardedGraph", "attention", "sddmm", "softmax", "spmm"]
