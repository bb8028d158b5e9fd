"""PyG's layers, with PyG's arguments and `state_dict` keys, on SparseWave's kernels.

from sparsewave.torch.geometric import GATConv  # in place of torch_geometric.nn

y = GATConv(64, 16, heads=8)(x, edge_index)
"""

from sparsewave.torch.geometric.attention import GATConv, GATv2Conv, TransformerConv
from sparsewave.torch.geometric.convolutions import GCNConv, SAGEConv

__all__ = ["GATConv", "GATv2Conv", "GCNConv", "SAGEConv", "TransformerConv"]
