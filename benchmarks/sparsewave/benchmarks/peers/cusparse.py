"""cuSPARSE, through ctypes."""

import ctypes
import enum
from typing import Any

from sparsewave.benchmarks.peers.generic_api import GenericApi
from sparsewave.runtime.devices import DeviceError
from sparsewave.runtime.devices.gpu import Gpu

# From cusparse.h and library_types.h.
_CONSTANTS = {
    "R_32F": 0,
    "R_64F": 1,
    "R_16F": 2,
    "R_16BF": 14,
    "INDEX_32I": 2,
    "INDEX_64I": 3,
    "INDEX_BASE_ZERO": 0,
    "OPERATION_NON_TRANSPOSE": 0,
    "OPERATION_TRANSPOSE": 1,
    "ORDER_COL": 1,
    "ORDER_ROW": 2,
    "SPMV_ALG_DEFAULT": 0,
    "SPMV_CSR_ALG1": 2,
    "SPMV_CSR_ALG2": 3,
    "SPMV_SELL_ALG1": 5,
    "SPMM_ALG_DEFAULT": 0,
    "SPMM_CSR_ALG1": 4,
    "SPMM_CSR_ALG2": 6,
    "SPMM_CSR_ALG3": 12,
    "SDDMM_ALG_DEFAULT": 0,
    "SPGEMM_ALG1": 3,
    "SPGEMM_ALG2": 4,
    "SPGEMM_ALG3": 5,
    "SPSV_ALG_DEFAULT": 0,
    "SPMAT_FILL_MODE": 0,
    "SPMAT_DIAG_TYPE": 1,
    "FILL_MODE_LOWER": 0,
    "DIAG_TYPE_NON_UNIT": 0,
}
_VERSION_PROPERTIES = (0, 1, 2)


class _Status(enum.IntEnum):
    SUCCESS = 0
    NOT_INITIALIZED = 1
    ALLOC_FAILED = 2
    INVALID_VALUE = 3
    ARCH_MISMATCH = 4
    MAPPING_ERROR = 5
    EXECUTION_FAILED = 6
    INTERNAL_ERROR = 7
    MATRIX_TYPE_NOT_SUPPORTED = 8
    ZERO_PIVOT = 9
    NOT_SUPPORTED = 10
    INSUFFICIENT_RESOURCES = 11


def load_library() -> ctypes.CDLL:
    """From NVIDIA's wheel, a conda environment or a CUDA toolkit."""
    try:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        return ctypes.CDLL(load_nvidia_dynamic_lib("cusparse").abs_path)
    except (ImportError, RuntimeError, OSError) as error:
        reason = str(error).partition("\n")[0]
        raise DeviceError(
            f"cuSPARSE cannot be loaded ({reason}); pip install cuda-pathfinder nvidia-cusparse"
        ) from None


class Cusparse(GenericApi):
    name = "cuSPARSE"
    statuses = _Status

    def __init__(self, device: Gpu, library: ctypes.CDLL) -> None:
        super().__init__(device, library, _CONSTANTS)
        self.version = ".".join(str(self._property(part)) for part in _VERSION_PROPERTIES)

    def translate(self, function: str, arguments: tuple[Any, ...]) -> tuple[str, tuple[Any, ...]]:
        return f"cusparse{function}", arguments

    def _property(self, which: int) -> int:
        value = ctypes.c_int()
        self.call("GetProperty", ctypes.c_int(which), ctypes.byref(value))
        return value.value
