"""Uses every public name of `sparsewave.torch`. Takes a pickled graph of `matrix()`.

Arguments go by keyword, since their names are public too.
"""

import pickle
import sys
from pathlib import Path

import torch
from matrices import COLUMNS, ROWS, close, dense, matrix, row_softmax
from torch import distributed

import sparsewave.torch as sw

host = matrix()
D = host.toarray()
Q, K, V = dense(ROWS, 16), dense(COLUMNS, 16, phase=1), dense(COLUMNS, 16, phase=2)
q, k, v = map(torch.from_numpy, (Q, K, V))
# The entries go backwards, which shows whether a graph keeps their order.
rows, columns, values = (each[::-1].copy() for each in (*host.nonzero(), host.data))
coordinates = torch.stack([torch.from_numpy(rows), torch.from_numpy(columns)]).long()
w = torch.from_numpy(values)

for graph in (
    sw.Graph(rows, columns, D.shape),
    sw.Graph.from_edge_index(edge_index=coordinates.flip(0), nodes=(COLUMNS, ROWS)),
    sw.Graph.from_sparse(matrix=torch.sparse_coo_tensor(coordinates, w, D.shape)),
    pickle.loads(Path(sys.argv[1]).read_bytes()),
):
    assert (graph.shape, graph.nnz) == (D.shape, host.nnz)
    close(sw.spmm(graph=graph, x=v, values=w, reduce="sum"), D @ V)

close(sw.sddmm(graph=graph, left=q, right=k), (Q @ K.T)[rows, columns])
close(sw.softmax(graph=graph, values=w), row_softmax(D != 0, D)[rows, columns])
attended = sw.attention(graph=graph, query=q, key=k, value=v, scale=0.5)
close(attended, row_softmax(D != 0, Q @ K.T / 2) @ V)

distributed.init_process_group("gloo", store=distributed.HashStore(), rank=0, world_size=1)
shard = sw.ShardedGraph(graph=graph, group=None)
close(shard.spmm(x=v[shard.columns], values=w[shard.entries], reduce="sum"), (D @ V)[shard.rows])
distributed.destroy_process_group()
