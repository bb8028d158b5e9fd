"""Dense operands: read from files, and written to `.npy` files."""

import io
import math
import re
import tokenize
from typing import Any, BinaryIO

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from sparsewave.bundle.elements import dtype_of
from sparsewave.bundle.errors import InputError
from sparsewave.runtime.io import format_of, limits
from sparsewave.runtime.io.lists import read_table
from sparsewave.runtime.io.market import read_market
from sparsewave.runtime.io.source import Source, naming, open_bytes
from sparsewave.runtime.matrices.values import check_real, rounded
from sparsewave.tools import cli


def load(path: str) -> NDArray[Any]:
    """The array in a `.npy`, Matrix Market or text file. Nothing is unpickled."""
    with open_bytes(path) as (stream, name):
        if stream.peek(len(npy.MAGIC_PREFIX)).startswith(npy.MAGIC_PREFIX):
            return _read_npy(stream, name)
        source = Source(stream, name)
        if re.search("[\x00-\x08]", source.head):
            raise InputError(f"{path} is not a .npy file, a Matrix Market file or text")
        if format_of(source) != "mtx":
            return read_table(source)[0]
        matrix = read_market(source, np.dtype(np.float64))
    check_real(path, matrix.values)
    with naming(path):
        limits.check_size(*matrix.shape, math.prod(matrix.shape))
    return np.asarray(matrix.to_scipy().toarray())


def width_of(path: str, array: NDArray[Any]) -> int:
    """The columns of a dense operand. A vector is one column."""
    if array.ndim not in (1, 2) or 0 in array.shape[1:]:
        raise InputError(f"{path} has shape {array.shape}, but must have rows and columns")
    return math.prod(array.shape[1:])


def fitted(
    path: str, array: NDArray[Any], name: str, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> NDArray[Any]:
    """The operand `name`, of `shape` and `dtype`. A vector may come as a column or as a row."""
    is_vector = shape[1:] in ((), (1,)) and array.shape in (shape[:1], (shape[0], 1), (1, shape[0]))
    if array.shape != shape and not is_vector:
        raise InputError(f"{path} has shape {array.shape}, but this matrix needs {name} of {shape}")
    return rounded(f"{path}: {name}", array.reshape(shape), dtype)


def save(path: str, array: NDArray[Any]) -> None:
    """The format has no bfloat16, so that widens to float32."""
    contents = io.BytesIO()  # NumPy cannot write to a pipe.
    np.save(contents, array.astype(np.float32) if array.dtype == dtype_of("bf16") else array)
    with cli.output_file(path) as file:
        file.write(contents.getbuffer())


def _read_npy(file: BinaryIO, path: str) -> NDArray[Any]:
    """Memory follows what the file holds, never what its header declares."""
    shape, is_column_major, stored = _read_header(file, path)
    if stored.hasobject:
        raise InputError(f"{path} holds pickled Python objects, which are never loaded")
    check_real(path, np.empty(0, stored))
    if min(shape, default=0) < 0 or max(shape, default=0) > limits.MAX_DIMENSION:
        raise InputError(f"{path} has shape {shape}, which no operand has")
    size, contents = math.prod(shape) * stored.itemsize, bytearray()
    while len(contents) < size:
        if not (block := file.read(min(size - len(contents), limits.MIB))):
            raise InputError(f"{path} is cut short: {len(contents):,} of {size:,} bytes are there")
        contents += block
    return np.frombuffer(contents, stored).reshape(shape, order="F" if is_column_major else "C")


def _read_header(file: BinaryIO, path: str) -> tuple[tuple[int, ...], bool, np.dtype[Any]]:
    try:
        if npy.read_magic(file) == (1, 0):
            return npy.read_array_header_1_0(file)
        return npy.read_array_header_2_0(file)
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError):
        raise InputError(f"{path} is not a .npy file, such as numpy.save writes") from None
