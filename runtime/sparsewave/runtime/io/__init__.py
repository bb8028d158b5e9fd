"""Reads a matrix from a file. `source` opens it, and each format has a reader."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.io import lists, market, scipy_files
from sparsewave.runtime.io.market.header import BANNER
from sparsewave.runtime.io.source import File, Source, open_bytes
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.values import chosen_type, matrix_type

_TEXT_READERS: dict[str, Callable[[Source, np.dtype[Any]], Csr]] = {
    "mtx": market.read_market,
    "hb": scipy_files.read_harwell_boeing,
    "smtx": lists.read_smtx,
    "edges": lists.read_edges,
}
FORMATS = ("npz", *_TEXT_READERS)
_STARTS = {
    "mtx": re.compile(rf"(?:\s*+%.*\n)*?\s*+{BANNER.pattern}", re.IGNORECASE),
    "hb": scipy_files.HARWELL_BOEING_HEADER,
    "smtx": lists.SMTX_START,
}


def read_matrix(file: File, dtype: DTypeLike | None = np.float64, format: str | None = None) -> Csr:
    """The matrix in a plain, compressed or archived file, whose contents show its format.

    An edge list cannot be told from other lists of numbers, so it needs `format="edges"`.
    With no `dtype` the values are float32, or complex64 if the file's are complex.
    """
    csr = _read(file, matrix_type("f32" if dtype is None else dtype), format)
    chosen_type(csr.values.dtype, dtype)
    return csr


def _read(file: File, dtype: np.dtype[Any], format: str | None) -> Csr:
    """Each reader makes `dtype` complex if the values are."""
    if format not in (None, *FORMATS):
        raise InputError(f"format must be one of {', '.join(FORMATS)}, not {format!r}")
    with open_bytes(file) as (stream, name):
        if format == "npz" or (format is None and stream.peek(4).startswith(b"PK\x03\x04")):
            return scipy_files.read_npz(stream, name, dtype)
        source = Source(stream, name)
        found = format_of(source)
        if found and format not in (None, found):
            raise InputError(f"{name}: the file's format is {found}, not {format}")
        return _TEXT_READERS[format or found or "mtx"](source, dtype)


def format_of(source: Source) -> str | None:
    """The format that the start of the text shows, if it shows one."""
    return next((name for name, start in _STARTS.items() if start.match(source.head)), None)
