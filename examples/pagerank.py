"""PageRank, with one kernel for each step and the ranks on the device throughout."""

import numpy as np
import scipy.sparse

from sparsewave import sparse

N, DAMPING = 200, 0.85
links = scipy.sparse.random_array((N, N), density=0.03, rng=np.random.default_rng(0))
A = sparse.upload(links.T + scipy.sparse.eye_array(N))  # Every page also links to itself.

degree = sparse.to_device(sparse.aggregate(A.T, lambda e: 1.0))
rank = sparse.to_device(np.full(N, 1 / N))
for _ in range(40):
    rank = sparse.aggregate(
        A,
        lambda e, rank, degree: rank[e.col] / degree[e.col],
        rank,
        degree,
        epilogue=lambda total, *_: (1 - DAMPING) / N + DAMPING * total,
    )

print(
    f"page {rank.to_numpy().argmax()} ranks first; the ranks add up to {rank.to_numpy().sum():.6f}"
)
