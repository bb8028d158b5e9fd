"""Shortest paths from one node, by Bellman-Ford: each step is a min-plus product."""

import numpy as np
import scipy.sparse.csgraph

from sparsewave import sparse

roads = scipy.sparse.random_array((200, 200), density=0.03, rng=np.random.default_rng(0))
A = sparse.upload(roads.T)  # Row i lists the roads that reach i.

d, before = np.where(np.arange(200) == 0, 0, np.inf), None
while not np.array_equal(d, before):
    before = d
    d = sparse.aggregate(
        A,
        lambda e, d: e.value + d[e.col],
        d,
        reduce="min",
        epilogue=lambda total, row, d: np.minimum(total, d[row]),
    )

expected = scipy.sparse.csgraph.dijkstra(roads.tocsr(), indices=0)
print(f"{np.isfinite(d).sum()} nodes reached; agrees with SciPy: {np.allclose(d, expected)}")
