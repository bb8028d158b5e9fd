"""Sparse matrices on a GPU.

from sparsewave import sparse

A = sparse.read("matrix.mtx", dtype="float32")
y = A @ x
"""

import importlib
from types import ModuleType

from sparsewave.bundle.errors import SparseWaveError
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.sparse.functions import aggregate, map_entries
from sparsewave.sparse.matrix import SparseMatrix
from sparsewave.sparse.products import attention, sddmm, softmax, spgemm, spmm, spmv
from sparsewave.sparse.uploads import read, to_device, upload, upload_csr

__all__ = [
    "DeviceArray",
    "SparseMatrix",
    "SparseWaveError",
    "aggregate",
    "attention",
    "map_entries",
    "read",
    "sddmm",
    "softmax",
    "spgemm",
    "spmm",
    "spmv",
    "to_device",
    "upload",
    "upload_csr",
]


def __getattr__(name: str) -> ModuleType:
    """Loads `linalg` at its first use, since SciPy's takes long to import."""
    if name != "linalg":
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return importlib.import_module(f"{__name__}.{name}")
