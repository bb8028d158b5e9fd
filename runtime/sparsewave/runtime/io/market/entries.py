"""The entries that a file lists, checked against its header."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sparsewave.runtime.io.market.header import Header
from sparsewave.runtime.io.market.syntax import parse_block
from sparsewave.runtime.io.source import Source
from sparsewave.runtime.matrices.values import joined_on_host


class Entries(NamedTuple):
    """Parallel arrays. Indices start at 0, and lines at 1."""

    rows: NDArray[np.int32]
    columns: NDArray[np.int32]
    values: NDArray[Any]
    lines: NDArray[np.int64]

    def select(self, chosen: NDArray[np.bool_]) -> "Entries":
        return Entries._make(array[chosen] for array in self)

    @staticmethod
    def join(parts: list["Entries"]) -> "Entries":
        return Entries._make(np.concatenate(arrays) for arrays in zip(*parts, strict=True))


def read_entries(source: Source, header: Header) -> Entries:
    """Memory follows what the file holds, never what it declares."""
    parts = []
    count = 0
    declared = f"the {header.entry_count:,} that line {header.size_line} declares"
    while True:
        block = source.read_block(count)
        numbers, lines = parse_block(block, header.entry_fields, source)
        if count + len(lines) > header.entry_count:
            hint = ", or is the matrix general" if header.mirror_sign else ""
            raise source.error(
                lines[header.entry_count - count],
                f"more entries than {declared}; is the count out of date{hint}?",
            )
        values = _values(numbers, lines, header, source)
        if header.is_array:
            rows, columns = _array_places(np.arange(count, count + len(lines)), header)
            parts.append(Entries(rows, columns, values, lines).select(values != 0))
        else:
            rows, columns = _listed_places(numbers[:, :2], lines, header, source)
            parts.append(Entries(rows, columns, values, lines))
        count += len(lines)
        if not block:
            break
    if count < header.entry_count:
        raise source.error(
            source.line, f"the file ends after {count:,} entries of {declared}; is it cut short?"
        )
    return Entries.join(parts)


def _values(
    numbers: NDArray[np.float64], lines: NDArray[np.int64], header: Header, source: Source
) -> NDArray[Any]:
    if header.field == "pattern":
        return np.ones(len(lines))
    if header.field == "complex":
        return joined_on_host(numbers[:, -2], numbers[:, -1])
    values = numbers[:, -1].copy()
    if header.field == "integer":
        is_whole = np.isfinite(values) & (values == np.floor(values))
        if not is_whole.all():
            place = np.argmin(is_whole)
            raise source.error(
                lines[place],
                f"the value {values[place]} is not an integer; should the banner say real?",
            )
    return values


def _listed_places(
    places: NDArray[np.float64], lines: NDArray[np.int64], header: Header, source: Source
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    outside = (places < 1) | (places > header.shape)
    if outside.any():
        entry, axis = np.argwhere(outside)[0]
        index, name, size = places[entry, axis], header.entry_fields[axis], header.shape[axis]
        problem = (
            "but Matrix Market counts from 1" + ("; is the file zero-based?" if index == 0 else "")
            if index < 1
            else f"past the {size} {name}s that line {header.size_line} declares; "
            "is the size wrong, or are rows and columns swapped?"
        )
        raise source.error(lines[entry], f"the {name} index is {index:.15g}, {problem}")
    return places[:, 0].astype(np.int32) - 1, places[:, 1].astype(np.int32) - 1


def _array_places(
    positions: NDArray[Any], header: Header
) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """An array lists whole columns, or with a symmetry their parts in the lower triangle."""
    size = header.shape[0]
    if header.mirror_sign:
        first_rows = np.arange(size) + (header.mirror_sign < 0)
        ends = np.cumsum(size - first_rows)
        columns = np.searchsorted(ends, positions, side="right")
        rows = size - (ends[columns] - positions)
    else:
        columns, rows = np.divmod(positions, size)
    return rows.astype(np.int32), columns.astype(np.int32)
