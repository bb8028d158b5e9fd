"""Reads Matrix Market files: `header` and `entries` parse the text."""

from typing import Any

import numpy as np

from sparsewave.runtime.io.market.entries import read_entries
from sparsewave.runtime.io.market.header import read_header
from sparsewave.runtime.io.market.symmetry import with_mirror_images
from sparsewave.runtime.io.source import Source
from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.values import holding


def read_market(source: Source, dtype: np.dtype[Any]) -> Csr:
    """An error names the line at fault. A complex file makes `dtype` complex."""
    header = read_header(source)
    rows, columns, values, lines = with_mirror_images(read_entries(source, header), header, source)
    with source.locating(lines):
        return Csr.from_coordinates(
            rows, columns, values, header.shape, holding(dtype, values.dtype)
        )
