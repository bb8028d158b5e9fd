"""Formats that are plain lists of numbers: tables, edge lists and DLMC's `.smtx`."""

import itertools
import re
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sparsewave.bundle.errors import InputError
from sparsewave.runtime.io import limits
from sparsewave.runtime.io.source import Source, naming
from sparsewave.runtime.matrices.csr import Csr

_SMTX_SIZES = r"\s*([0-9]{1,99}), *([0-9]{1,99}), *([0-9]{1,99})[ \t]*\n"
SMTX_START = re.compile(rf"{_SMTX_SIZES}\s*0[ \t]+[0-9]")
_EDGE_HEADING = re.compile(
    r'"?(row|source|src|from)\w*+\W++(col|target|dst|dest|to)\w*+\W*+((weight|val|data)\w*+"?)?$',
    re.IGNORECASE,
)
"""Only names that show the columns' order. Under any others, the first may be pandas' index."""
_COMMENT = re.compile(r"#(?!N/A|NAME\?|(DIV/0|VALUE|REF|NUM|NULL)!).*")
"""A spreadsheet's error, such as #N/A, is a bad number and no comment."""


def read_smtx(source: Source, dtype: np.dtype[Any]) -> Csr:
    """Reads `rows, columns, entries`, then CSR's offsets and columns. Every value is 1."""
    if not (sizes := re.match(_SMTX_SIZES, source.head)):
        raise source.error(1, "expected the sizes of an .smtx file, 'rows, columns, entries'")
    rows, columns, count = map(int, sizes.groups())
    with naming(source.name):
        limits.check_size(rows, columns, count)
    words = source.read_rest(rows + count)[sizes.end() :].split()
    with naming(source.name):
        if len(words) != rows + 1 + count:
            raise InputError(
                f"{rows:,} rows and {count:,} entries need {rows + 1 + count:,} offsets and "
                f"columns, but the file lists {len(words):,}"
            )
        try:
            offsets, indices = np.split(np.array(words, np.int64), [rows + 1])
        except (ValueError, OverflowError) as error:
            raise InputError(f"an offset or a column is not an integer: {error}") from None
        return Csr.from_arrays(offsets, indices, np.ones(count), (rows, columns), dtype)


def read_edges(source: Source, dtype: np.dtype[Any]) -> Csr:
    """Reads lines of `row column [value]`, counted from 0, as the smallest square matrix."""
    table, lines = read_table(source, _EDGE_HEADING)
    if table.shape[1] not in (2, 3):
        raise source.error(
            lines[0], f"expected 'row column [value]', found {table.shape[1]} fields"
        )
    ends = table[:, :2]
    if (is_bad := ~(np.isfinite(ends) & (ends >= 0) & (ends == np.floor(ends)))).any():
        edge, axis = np.argwhere(is_bad)[0]
        raise source.error(
            lines[edge], f"the index {ends[edge, axis]:.15g} is not a whole number from 0 up"
        )
    size = int(ends.max()) + 1
    with naming(f"{source.name}, line {lines[ends.argmax() // 2]}"):
        limits.check_size(size, size, len(table))
    values = table[:, 2] if table.shape[1] == 3 else np.ones(len(table))
    rows, columns = ends.T.astype(np.int32)
    with source.locating(lines):
        return Csr.from_coordinates(rows, columns, values, (size, size), dtype)


def read_table(
    source: Source, heading: re.Pattern[str] | None = None
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """The rows of numbers in a text or CSV file, and each row's line. It may have a `heading`."""
    lines, spelled_infinite = array("q"), set()

    def rows() -> Iterator[str]:
        fields = 0
        while block := source.read_block(fields):
            texts = block.split("\n")[:-1]
            for line, text in enumerate(texts, source.line - len(texts) + 1):
                text = _COMMENT.sub("", text).rstrip(" \t,;\x1a").lstrip()
                if text and text[0] != "%" and (lines or not (heading and heading.match(text))):
                    lines.append(line)
                    if "inf" in text.lower():
                        spelled_infinite.add(line)
                    fields += 1 + len(text) // 32  # Roughly, for the limit on comments.
                    yield text

    texts = rows()
    if (first := next(texts, None)) is None:
        raise source.error(1, "the file holds no numbers")
    delimiter = next((mark for mark in ";," if mark in first and "\t" not in first), None)
    try:
        table = np.loadtxt(
            itertools.chain([first], texts),
            delimiter=delimiter,
            comments=None,
            quotechar='"',
            ndmin=2,
        )
    except InputError:
        raise
    except ValueError as error:
        problem = str(error).partition(" at row ")[0]
        if "columns" in problem:
            advice = f"line {lines[0]} or this one has an empty or an extra field"
        elif len(lines) == 1:
            advice = "start a heading with #, and check the columns' order and the decimal points"
        else:
            advice = "write plain numbers with a decimal point, and start a comment with #"
        raise source.error(lines[-1], f"{problem}; {advice}") from None
    for row in np.flatnonzero(np.isinf(table).any(axis=1)):
        if lines[row] not in spelled_infinite:
            raise source.error(lines[row], "a number overflows float64")
    return table, np.array(lines)
