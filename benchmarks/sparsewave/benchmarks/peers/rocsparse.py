"""rocSPARSE, through ctypes. hipSPARSE's algorithm names do not reach all of its algorithms."""

import ctypes
import enum
import os
from typing import Any

from sparsewave.benchmarks.peers.generic_api import GenericApi
from sparsewave.runtime.devices import DeviceError
from sparsewave.runtime.devices.gpu import Gpu

# From rocsparse-types.h. A release refuses the algorithms that it does not have yet.
_CONSTANTS = {
    "R_16F": 150,
    "R_32F": 151,
    "R_64F": 152,
    "R_16BF": 168,
    "INDEX_32I": 2,
    "INDEX_64I": 3,
    "INDEX_BASE_ZERO": 0,
    "OPERATION_NON_TRANSPOSE": 111,
    "OPERATION_TRANSPOSE": 112,
    "ORDER_ROW": 0,
    "ORDER_COL": 1,
    "SPMV_CSR_ADAPTIVE": 2,
    "SPMV_CSR_ROW_SPLIT": 3,
    "SPMV_CSR_LRB": 7,
    "SPMV_CSR_NNZ_SPLIT": 8,
    "SPMM_ALG_DEFAULT": 0,
    "SPMM_CSR_ROW_SPLIT": 4,
    "SPMM_CSR_NNZ_SPLIT": 5,
    "SPMM_CSR_MERGE_PATH": 9,
    "SDDMM_ALG_DEFAULT": 0,
}
_FUNCTIONS = {
    "Create": "create_handle",
    "CreateCsr": "create_csr_descr",
    "CreateDnVec": "create_dnvec_descr",
    "CreateDnMat": "create_dnmat_descr",
    "DestroySpMat": "destroy_spmat_descr",
    "DestroyDnVec": "destroy_dnvec_descr",
    "DestroyDnMat": "destroy_dnmat_descr",
    "GetVersion": "get_version",
    "SetStream": "set_stream",
    "SDDMM_bufferSize": "sddmm_buffer_size",
    "SDDMM_preprocess": "sddmm_preprocess",
    "SDDMM": "sddmm",
}
_STAGES = {"bufferSize": 1, "preprocess": 2, "": 3}


class _Status(enum.IntEnum):
    SUCCESS = 0
    INVALID_HANDLE = 1
    NOT_IMPLEMENTED = 2
    INVALID_POINTER = 3
    INVALID_SIZE = 4
    MEMORY_ERROR = 5
    INTERNAL_ERROR = 6
    INVALID_VALUE = 7
    ARCH_MISMATCH = 8
    ZERO_PIVOT = 9
    NOT_INITIALIZED = 10
    TYPE_MISMATCH = 11
    REQUIRES_SORTED_STORAGE = 12
    THROWN_EXCEPTION = 13


def load_library() -> ctypes.CDLL:
    """Opens the copy that belongs to the HIP runtime in use, be that ROCm's or PyTorch's."""
    from sparsewave.runtime.devices.hip_runtime import library_path

    try:
        return ctypes.CDLL(os.fsdecode(library_path("rocsparse")))
    except OSError as error:
        raise DeviceError(f"rocSPARSE cannot be loaded ({error}); install it from ROCm") from None


class Rocsparse(GenericApi):
    name = "rocSPARSE"
    statuses = _Status

    def __init__(self, device: Gpu, library: ctypes.CDLL) -> None:
        super().__init__(device, library, _CONSTANTS)
        version = ctypes.c_int()
        self.call("GetVersion", self.handle, ctypes.byref(version))
        number = version.value
        self.version = f"{number // 100_000}.{number // 100 % 1000}.{number % 100}"

    def needs_preprocessing(self, algorithm: str) -> bool:
        """The others would index memory by whatever their buffer holds."""
        return algorithm != "CSR_ROW_SPLIT"

    def translate(self, function: str, arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
        if function in _FUNCTIONS:
            return f"rocsparse_{_FUNCTIONS[function]}", arguments
        # SpMV and SpMM are one function each, whose last arguments are the stage, the address of
        # the buffer's size, and the buffer.
        routine, _, stage = function.partition("_")
        *shared, last = arguments
        buffer = (last, None) if stage == "bufferSize" else (ctypes.byref(ctypes.c_size_t()), last)
        return f"rocsparse_{routine.lower()}", (*shared, ctypes.c_int(_STAGES[stage]), *buffer)
