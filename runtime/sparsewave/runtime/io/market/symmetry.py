"""Completes a symmetric or skew-symmetric matrix, of which a file lists half."""

import numpy as np

from sparsewave.runtime.io.market.entries import Entries
from sparsewave.runtime.io.market.header import Header
from sparsewave.runtime.io.source import Source


def with_mirror_images(entries: Entries, header: Header, source: Source) -> Entries:
    if not header.mirror_sign:
        return entries
    on_diagonal = entries.rows == entries.columns
    if header.mirror_sign < 0:
        _check_zero(entries.select(on_diagonal), source)
    _check_listed_once(entries, header, source)
    rows, columns, values, lines = entries.select(~on_diagonal)
    return Entries.join([entries, Entries(columns, rows, header.mirror_sign * values, lines)])


def _check_zero(diagonal: Entries, source: Source) -> None:
    nonzero = diagonal.select(diagonal.values != 0)
    if nonzero.lines.size:
        raise source.error(
            nonzero.lines[0],
            f"the diagonal of a skew-symmetric matrix is zero, but this is {nonzero.values[0]}",
        )


def _check_listed_once(entries: Entries, header: Header, source: Source) -> None:
    """Either triangle will do, even a mix of the two, as long as no pair is in both."""
    is_lower, is_upper = entries.rows > entries.columns, entries.rows < entries.columns
    if not (is_lower.any() and is_upper.any()):
        return
    lower, upper = entries.select(is_lower), entries.select(is_upper)
    size = np.int64(header.shape[0])
    _, in_lower, in_upper = np.intersect1d(
        lower.rows * size + lower.columns, upper.columns * size + upper.rows, return_indices=True
    )
    if in_lower.size:
        below, above = in_lower[0], in_upper[0]
        row, column = lower.rows[below] + 1, lower.columns[below] + 1
        raise source.error(
            upper.lines[above],
            f"both ({column}, {row}) and, on line {lower.lines[below]}, ({row}, {column}) are "
            "listed, but a symmetric file lists one triangle, so the entry would be doubled; "
            "remove one triangle, or make the banner say general",
        )
