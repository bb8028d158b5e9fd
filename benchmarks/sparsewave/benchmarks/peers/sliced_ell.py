"""cuSPARSE's sliced ELLPACK, which is to its SpMV what a plan is to ours."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsewave.runtime.matrices.csr import Csr
from sparsewave.runtime.matrices.structure import expand_offsets

SLICE = 32
_MOST_PADDING = 4
"""With more slots than this for each entry, the format cannot be the fastest."""


class SlicedEll(NamedTuple):
    """Each slice of rows is padded to its longest, with column -1, and stored column by column."""

    slice_offsets: NDArray[Any]
    columns: NDArray[Any]
    values: NDArray[Any]

    @staticmethod
    def of(csr: Csr) -> "SlicedEll | None":
        lengths, index = np.diff(csr.offsets).astype(np.int64), csr.columns.dtype
        widths = np.maximum.reduceat(lengths, np.arange(0, len(lengths), SLICE))
        offsets = np.append(0, np.cumsum(widths * SLICE))
        if offsets[-1] > min(_MOST_PADDING * csr.nnz, np.iinfo(index).max):
            return None
        rows = expand_offsets(csr.offsets)
        ranks = np.arange(csr.nnz) - csr.offsets[rows]
        slots = offsets[rows // SLICE] + ranks * SLICE + rows % SLICE
        columns, values = np.full(offsets[-1], -1, index), np.zeros(offsets[-1], csr.values.dtype)
        columns[slots], values[slots] = csr.columns, csr.values
        return SlicedEll(offsets.astype(index), columns, values)
