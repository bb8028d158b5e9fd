"""Completes a symmetric, skew-symmetric or Hermitian matrix, of which a file lists half."""

import numpy as np
from numpy.typing import NDArray

from sparsewave.runtime.io.market.entries import Entries
from sparsewave.runtime.io.market.header import Header
from sparsewave.runtime.io.source import Source


def with_mirror_images(entries: Entries, header: Header, source: Source) -> Entries:
    if not header.mirror_sign:
        return entries
    on_diagonal = entries.rows == entries.columns
    diagonal = entries.select(on_diagonal)
    if header.mirror_sign < 0:
        _check_diagonal(diagonal, diagonal.values != 0, "a skew-symmetric matrix is zero", source)
    if header.is_hermitian:
        _check_diagonal(diagonal, diagonal.values.imag != 0, "a Hermitian matrix is real", source)
    _check_listed_once(entries, header, source)
    rows, columns, values, lines = entries.select(~on_diagonal)
    images = -values if header.mirror_sign < 0 else values.conj() if header.is_hermitian else values
    return Entries.join([entries, Entries(columns, rows, images, lines)])


def _check_diagonal(
    diagonal: Entries, breaks: NDArray[np.bool_], rule: str, source: Source
) -> None:
    _, _, values, lines = diagonal.select(breaks)
    if lines.size:
        raise source.error(lines[0], f"the diagonal of {rule}, but this is {values[0]}")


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
