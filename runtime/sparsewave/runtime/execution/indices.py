"""Set-up on the indices of a pattern: surveys, and conversions between CSR and coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sparsewave.bundle.elements import element_of
from sparsewave.bundle.formats.survey import FIELDS
from sparsewave.runtime.arrays import DeviceArray
from sparsewave.runtime.execution.routines import Routine
from sparsewave.runtime.execution.setup import Setup

_SURVEY_ROWS = Routine("survey_rows", offsets="I[:]", columns="I[:]", findings="i64[:]")
_TAKE_CSR = Routine(
    "take_csr",
    "given_offsets: J[:]",
    "given_columns: K[:]",
    "column_count: index",
    "offsets columns: I[:]",
    "findings: i64[:]",
)
_FIND_ASYMMETRY = Routine("find_asymmetry", "offsets columns: I[:]", found="i32[:]")
_DIGEST = Routine("digest", indices="K[:]", sums="i64[:]")
_LIST_ROWS = Routine("list_rows", offsets="I[:]", rows="I[:]")
_FIND_OFFSETS = Routine("find_offsets", rows="I[:]", offsets="I[:]")
_INVERT = Routine("invert", permutation="I[:]", inverse="I[:]")

_SHARE, _MOST_BLOCKS = 2048, 512
"""A block surveys `_SHARE` rows and entries, or more once there are `_MOST_BLOCKS`, since the host
reads each block's findings."""


class Survey(NamedTuple):
    """The findings of `bundle.formats.survey`."""

    faults: int
    descents: int
    empty_rows: int
    longest_row: int

    @staticmethod
    def of(setup: Setup, offsets: DeviceArray, columns: DeviceArray) -> "Survey":
        """Waits for the survey."""
        findings = _findings_for(setup, offsets, columns)
        setup.run(_SURVEY_ROWS, offsets=offsets, columns=columns, findings=findings)
        return _summed(setup, findings)


def take_csr(
    setup: Setup, given: Sequence[DeviceArray], column_count: int, copies: Sequence[DeviceArray]
) -> Survey:
    """Surveys offsets and columns of any integer type, and fills those `copies` that are others."""
    offsets, columns = (
        copy.head(0) if copy is source else copy for source, copy in zip(given, copies, strict=True)
    )
    findings, sources = (
        _findings_for(setup, *given),
        {"given_offsets": given[0], "given_columns": given[1]},
    )
    setup.run(
        _TAKE_CSR,
        **sources,
        column_count=column_count,
        offsets=offsets,
        columns=columns,
        findings=findings,
    )
    return _summed(setup, findings)


def _findings_for(setup: Setup, offsets: DeviceArray, columns: DeviceArray) -> DeviceArray:
    blocks = min((offsets.shape[0] + columns.shape[0]) // _SHARE + 1, _MOST_BLOCKS)
    return setup.empty(blocks * FIELDS)


def _summed(setup: Setup, findings: DeviceArray) -> Survey:
    found = setup.download(findings).reshape(-1, FIELDS)
    *counts, _ = np.add.reduce(found).tolist()
    return Survey._make([*counts, int(np.maximum.reduce(found[:, -1]))])


def is_symmetric(setup: Setup, offsets: DeviceArray, columns: DeviceArray) -> bool:
    """Returns whether square CSR with sorted rows equals its transpose. It waits for a kernel."""
    found = setup.zeros(1, "i32")
    setup.run(_FIND_ASYMMETRY, offsets=offsets, columns=columns, found=found)
    return setup.read(found) == [0]


def digest_of(setup: Setup, indices: DeviceArray) -> bytes:
    """Returns a fingerprint of the indices, and waits for the kernel that takes it.

    A change of one index always changes it. Several changes cancel only if 64-bit hashes collide.
    """
    sums = setup.empty(min(indices.shape[0] // _SHARE + 1, 2 * _MOST_BLOCKS))
    setup.run(_DIGEST, indices=indices, sums=sums)
    return setup.download(sums).tobytes()


def rows_of(setup: Setup, offsets: DeviceArray, nnz: int) -> DeviceArray:
    """Returns the row of each entry: [0, 2, 2, 3] gives [0, 0, 2]."""
    rows = setup.empty(nnz, element_of(offsets.dtype))
    setup.run(_LIST_ROWS, offsets=offsets, rows=rows)
    return rows


def offsets_of(setup: Setup, rows: DeviceArray, count: int) -> DeviceArray:
    """Returns the offsets of `count` rows, given the row of each entry in rising order."""
    offsets = setup.empty(count + 1, element_of(rows.dtype))
    setup.run(_FIND_OFFSETS, rows=rows, offsets=offsets)
    return offsets


def inverse_of(setup: Setup, permutation: DeviceArray) -> DeviceArray:
    inverse = setup.empty(permutation.shape[0], element_of(permutation.dtype))
    setup.run(_INVERT, permutation=permutation, inverse=inverse)
    return inverse
