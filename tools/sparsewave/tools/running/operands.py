"""Dense operands: drawn at random, read from `.npy` files, and written to them."""

import io
import math
import tokenize
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.matrices.values import check_real, rounded
from sparsewave.tools import cli


def load(path: str, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The file's header is checked before anything is allocated, and nothing is unpickled."""
    with Path(path).open("rb") as file:
        found, is_column_major, stored = _read_header(file, path)
        if stored.hasobject:
            raise InputError(f"{path} holds pickled Python objects, which are never loaded")
        check_real(path, np.empty(0, stored))
        if found != shape:
            raise InputError(f"{path} has shape {found}, but this matrix needs {name} of {shape}")
        size = math.prod(shape) * stored.itemsize
        contents = file.read(size)
    if len(contents) < size:
        raise InputError(f"{path} is cut short: {len(contents):,} of {size:,} bytes are there")
    array = np.frombuffer(contents, stored).reshape(shape, order="F" if is_column_major else "C")
    return rounded(f"{path}: {name}", array, dtype)


def save(path: str, array: NDArray[Any]) -> None:
    """The format has no bfloat16, so that widens to float32."""
    contents = io.BytesIO()  # NumPy cannot write to a pipe.
    np.save(contents, array.astype(np.float32) if array.dtype == dtype_of("bf16") else array)
    with cli.output_file(path) as file:
        file.write(contents.getbuffer())


def _read_header(file: BinaryIO, path: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        if npy.read_magic(file) == (1, 0):
            return npy.read_array_header_1_0(file)
        return npy.read_array_header_2_0(file)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError):
        raise InputError(f"{path} is not a .npy file, such as numpy.save writes") from None
