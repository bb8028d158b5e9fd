"""Uses every public name of `sparse`, `runtime` and `compiler`. Takes a bundle of SpMM.

Arguments go by keyword, since their names are public too. It writes in the current folder.
"""

import json
import sys

import numpy as np
import pytest
import scipy.io
from matrices import COLUMNS, ROWS, close, dense, matrix, row_softmax

from sparsewave import sparse
from sparsewave.bundle.request import Request
from sparsewave.compiler import CompileError, compile_request
from sparsewave.runtime import Bundle

DEVICE = "emulator:gfx1101"
host = matrix()
D, x, y = host.toarray(), dense(COLUMNS), dense(ROWS)
Q, K, V = dense(ROWS, 16), dense(COLUMNS, 16, phase=1), dense(COLUMNS, 16, phase=2)

scipy.io.mmwrite("A.mtx", host)
arrays = {"row_offsets": host.indptr, "column_indices": host.indices, "values": host.data}
for A in (
    sparse.read("A.mtx", "float32", DEVICE),
    sparse.read(path="A.mtx", dtype="float32", device=DEVICE),
    sparse.upload(matrix=host, dtype=None, device=DEVICE),
    sparse.upload_csr(**arrays, shape=D.shape, dtype=None, device=DEVICE, plan=True, stream=None),
):
    assert isinstance(A, sparse.SparseMatrix)
    assert (A.shape, A.nnz, A.dtype, A.device) == (D.shape, host.nnz, np.float32, DEVICE)
    close(A.to_scipy().toarray(), D)

close(A @ x, D @ x)
close(A.T @ y, D.T @ y)
close(A.matvec(x=x[:, None]), D @ x[:, None])
close(A.rmatvec(x=y), D.T @ y)
close(A.diagonal(), D.diagonal())
close(A.with_values(values=-host.data, stream=None) @ x, -D @ x)
assert isinstance(A.explain(), str)

options = {"alpha": 2.0, "beta": 3.0, "tune": False, "stream": None}
choice = {"mapping": "auto", "block_size": None}
close(sparse.spmv(A=A, x=x, out=y.copy(), **choice, **options), 2 * D @ x + 3 * y)
close(sparse.spmm(A=A, B=V, out=Q.copy(), **choice, **options), 2 * D @ V + 3 * Q)
sampled = sparse.sddmm(A=A, P=Q, R=K.T, out=host.data.copy(), **options)
close(sampled, (2 * D * (Q @ K.T) + 3 * D)[host.nonzero()])
attended = sparse.attention(A=A, Q=Q, K=K, V=V, scale=0.5, out=Q.copy(), **options)
close(attended, 2 * row_softmax(D != 0, Q @ K.T / 2) @ V + 3 * Q)
close(sparse.softmax(A=A, stream=None).to_scipy().toarray(), row_softmax(D != 0, D))

with A, sparse.to_device(array=V, dtype="float32", device=DEVICE) as B:
    C = A @ B
assert isinstance(C, sparse.DeviceArray)
assert (C.shape, C.dtype, C.device) == ((ROWS, 16), np.float32, DEVICE)
assert (C.strides, C.nbytes, C.is_contiguous) == ((16, 1), ROWS * 16 * 4, True)
close(C.to_numpy(), D @ V)
close(C.transposed().to_numpy(), (D @ V).T)
close(C.reshaped((ROWS * 16,)).to_numpy(), (D @ V).ravel())
assert C.overlaps(C.view())
assert C.view().address == C.address
assert C.bounds == C.open_bounds() == (C.address, C.address + C.nbytes)
close(C.moved(C.address, C, C.stream).to_numpy(), D @ V)
place = C.layout.device
assert sparse.DeviceArray.empty(place, (2, 3), "float32").shape == (2, 3)
close(sparse.DeviceArray.zeros(place, (2,), "float32").to_numpy(), [0, 0])
close(sparse.DeviceArray.from_numpy(place, x).to_numpy(), x)
assert sparse.DeviceArray.from_dlpack(C, place, C.stream).address == C.address
C.close()
A.close()
for closed in (C.to_numpy, A.to_scipy):
    with pytest.raises(sparse.SparseWaveError) as refusal:
        closed()
    assert isinstance(refusal.value, ValueError)

bundle = Bundle.load(path=sys.argv[1], device=DEVICE)
((name, n),) = bundle.launches
output = bundle.to_device(array=np.zeros((ROWS, 16), np.float32))
structure = {"rowOffsets": host.indptr.astype("i4"), "columnIndices": host.indices.astype("i4")}
bundle.launch(kernel_name=name, n=n, **structure, values=host.data, rhs=V, output=output)
close(output.to_numpy(), D @ V)

# A line of a file for `sparsewave-pack --requests`.
line = """{"operation": "gather", "chip": "gfx1101", "wave_size": 32, "attributes": {},
"options": {}, "body": null, "layout_version": 0, "operands": [["source", "f32", [null], null],
["indices", "i32", [null], null], ["destination", "f32", [null], null]]}"""
(kernel,) = compile_request(request=Request.from_json(json.loads(line)), assembly=True).kernels
assert kernel.code.startswith(b"\x7fELF")
assert kernel.symbol in kernel.assembly
with pytest.raises(CompileError) as refusal:
    compile_request(Request.from_json(json.loads(line) | {"operation": "nonsense"}))
error = refusal.value
assert isinstance(error, sparse.SparseWaveError)
assert "nonsense" in error.message
assert (error.diagnostics[0].message, error.diagnostics[0].position) == (
    error.message,
    error.position,
)
