"""Calls of `sparsewave.sparse` whose kernels are all in stored/gfx1101.pack. Takes a bundle."""

import sys

import numpy as np
from matrices import COLUMNS, ROWS, close, dense, matrix, row_softmax
from scipy.sparse import csr_array

from sparsewave import sparse
from sparsewave.runtime import Bundle

DEVICE = "emulator:gfx1101"
host = matrix()
D, A = host.toarray(), sparse.upload(host, device=DEVICE)
x, y = dense(COLUMNS), dense(ROWS)
Q, K, V = dense(ROWS, 16), dense(COLUMNS, 16, phase=1), dense(COLUMNS, 16, phase=2)


def on_device(array, dtype=None):
    return sparse.to_device(array, dtype, device=DEVICE)


for mapping in ("auto", "tiles", "slices", "thread-per-row", "thread-per-position"):
    close(sparse.spmv(A, x, alpha=2, beta=3, out=y.copy(), mapping=mapping), 2 * D @ x + 3 * y)
close(A @ V, D @ V)
close(sparse.spmm(A, V, mapping="thread-per-output"), D @ V)
close(sparse.sddmm(A, Q, K.T).to_scipy().toarray(), D * (Q @ K.T))
close(sparse.attention(A, Q, K, V), row_softmax(D != 0, Q @ K.T / 4) @ V)
close(sparse.softmax(A).to_scipy().toarray(), row_softmax(D != 0, D))

# New values on the device are gathered, and a row-major R is copied to transpose it.
close(A.with_values(on_device(2 * host.data)) @ x, 2 * D @ x)
close(sparse.sddmm(A, Q, on_device(K.T.copy())).to_scipy().toarray(), D * (Q @ K.T))

# With no plan, even rows take the row-wise kernel, and one long row the merge path.
uneven = np.zeros((600, 9000), np.float32)
uneven[0], uneven[1:, 3] = dense(9000) / 100, 1
bundle = Bundle.load(sys.argv[1], DEVICE)  # In the release, only a bundle uploads integers.
for each in (host, csr_array(uneven)):
    structure = (bundle.to_device(a.astype(np.int32)) for a in (each.indptr, each.indices))
    unplanned = sparse.upload_csr(*structure, on_device(each.data), each.shape, plan=False)
    B = dense(each.shape[1], 4)
    close((unplanned @ on_device(B)).to_numpy(), each @ B)
