"""Element types, under their MLIR names, and the NumPy types that hold them."""

from typing import Any

import ml_dtypes
import numpy as np

from sparsewave.bundle.errors import InputError

_DTYPES: dict[str, np.dtype[Any]] = {
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "f32": np.dtype(np.float32),
    "f64": np.dtype(np.float64),
    "i1": np.dtype(np.bool_),
    "i8": np.dtype(np.int8),
    "i16": np.dtype(np.int16),
    "i32": np.dtype(np.int32),
    "i64": np.dtype(np.int64),
    "index": np.dtype(np.int64),
}
_ELEMENTS = {dtype: element for element, dtype in _DTYPES.items() if element != "index"}
FLOATS = ("f16", "bf16", "f32", "f64")


def dtype_of(element: str) -> np.dtype[Any]:
    return _DTYPES[element]


def element_of(dtype: np.dtype[Any]) -> str:
    if dtype not in _ELEMENTS:
        raise InputError(f"no kernel takes elements of type {dtype}")
    return _ELEMENTS[dtype]


def accumulator_of(element: str) -> str:
    """Returns the type in which sums of `element` are kept."""
    return "f64" if element == "f64" else "f32"
