"""Reads Matrix Market files: `source` yields text, `header` and `entries` parse it."""

import os

import numpy as np
from numpy.typing import DTypeLike

from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.market.entries import read_entries
from sparsewave.runtime.matrices.market.header import read_header
from sparsewave.runtime.matrices.market.source import open_source
from sparsewave.runtime.matrices.market.symmetry import with_mirror_images
from sparsewave.runtime.matrices.values import ValueOverflowError, value_type


def read_matrix(path: str | os.PathLike[str], dtype: DTypeLike = np.float64) -> Csr:
    """The matrix in a plain, compressed or archived file. An error names the line at fault."""
    dtype = value_type(dtype)
    with open_source(path) as source:
        header = read_header(source)
        entries = with_mirror_images(read_entries(source, header), header, source)
    try:
        matrix = Csr.from_coordinates(
            entries.rows, entries.columns, entries.values, header.shape, dtype
        )
    except ValueOverflowError as error:
        raise source.error(entries.lines[error.position], f"the entry {error.problem}") from None
    return matrix.in_own_order()
