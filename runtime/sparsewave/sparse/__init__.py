"""Sparse matrices on a GPU.

from sparsewave import sparse

A = sparse.read("matrix.mtx", dtype="float32")
y = A @ x
"""

from sparsewave.bundle.errors import SparseWaveError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.sparse.matrix import SparseMatrix, spmv
from sparsewave.sparse.products import attention, sddmm, spmm
from sparsewave.sparse.rows import softmax
from sparsewave.sparse.uploads import read, to_device, upload, upload_csr

__all__ = [
    "DeviceArray",
    "SparseMatrix",
    "SparseWaveError",
    "attention",
    "read",
    "sddmm",
    "softmax",
    "spmm",
    "spmv",
    "to_device",
    "upload",
    "upload_csr",
]
