"""The banner and the size line."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from sparsewave.runtime.io import limits
from sparsewave.runtime.io.source import Source, naming, quoted

BANNER = re.compile(r"%++\s*+MatrixMarket\b", re.IGNORECASE)
_EXAMPLE = "'%%MatrixMarket matrix coordinate real general'"
_OTHERS = (
    'if this is an edge list counted from 0, pass format="edges" (--format edges); '
    "if it is a METIS graph, which is not read, convert it to Matrix Market"
)
_FIELDS = {
    "real": "real",
    "double": "real",
    "complex": "complex",
    "integer": "integer",
    "unsigned-integer": "integer",
    "pattern": "pattern",
}
_VALUE_FIELDS = {"pattern": (), "complex": ("real", "imaginary")}
_MIRROR_SIGNS = {"general": 0, "symmetric": 1, "skew-symmetric": -1, "hermitian": 1}


@dataclass(frozen=True)
class Header:
    is_array: bool
    field: str
    """`real`, `complex`, `integer` or `pattern`."""
    mirror_sign: int
    """An entry (i, j) stands for this many times itself at (j, i)."""
    is_hermitian: bool
    """Whether that mirror image is conjugated."""
    shape: tuple[int, int]
    entry_count: int
    """How many the file lists, without their mirror images."""
    size_line: int

    @property
    def entry_fields(self) -> tuple[str, ...]:
        place = () if self.is_array else ("row", "column")
        return place + _VALUE_FIELDS.get(self.field, ("value",))


def read_header(source: Source) -> Header:
    lines = _header_lines(source)
    is_array, field, symmetry = _read_banner(source, lines)
    names = ("rows", "columns") if is_array else ("rows", "columns", "entries")
    rows, columns, *declared = _read_sizes(source, lines, names)
    sign = _MIRROR_SIGNS[symmetry]
    if sign and rows != columns:
        raise source.error(source.line, f"a {symmetry} matrix is square, not {rows} x {columns}")
    in_array = rows * (rows + sign) // 2 if sign else rows * columns
    count = in_array if is_array else declared[0]
    with naming(f"{source.name}, line {source.line}"):
        limits.check_size(rows, columns, count * (2 if sign else 1))
    return Header(
        is_array, field, sign, symmetry == "hermitian", (rows, columns), count, source.line
    )


def _header_lines(source: Source) -> Iterator[str]:
    while line := source.read_line():
        if source.line > limits.MAX_HEADER_LINES:
            raise source.error(
                source.line, f"the header is past the limit of {limits.MAX_HEADER_LINES:,} lines"
            )
        if stripped := line.strip():
            yield stripped


def _read_banner(source: Source, lines: Iterator[str]) -> tuple[bool, str, str]:
    for line in lines:
        if banner := BANNER.match(line):
            return _parse_banner(source, line[banner.end() :].lower().split())
        if re.search("[\x00-\x08\ufffd]", line.partition("%")[0]):
            raise source.error(source.line, "this is a binary file, not a Matrix Market file")
        if not line.startswith("%"):
            raise source.error(
                source.line,
                f"expected a banner such as {_EXAMPLE}, found {quoted(line)}; {_OTHERS}",
            )
    problem = "has only comments and blanks" if source.line else "is empty"
    raise source.error(1, f"the file {problem}; expected a banner such as {_EXAMPLE}")


def _parse_banner(source: Source, words: list[str]) -> tuple[bool, str, str]:
    def check(role: str, word: str, known: Collection[str]) -> None:
        if word not in known:
            problem = f"the banner's {role} is {quoted(word)}; expected {' or '.join(known)}"
            raise source.error(source.line, problem)

    if len(words) != 4:
        raise source.error(
            source.line,
            "the banner needs exactly an object, a format, a field and a symmetry, as in "
            f"{_EXAMPLE}; found {quoted(' '.join(words))}",
        )
    kind, layout, field, symmetry = words
    check("object", kind, ("matrix",))
    check("format", layout, ("coordinate", "array"))
    check("field", field, _FIELDS)
    check("symmetry", symmetry, _MIRROR_SIGNS)
    if field == "pattern" and (layout == "array" or symmetry == "skew-symmetric"):
        raise source.error(
            source.line, "a pattern has no values, so it cannot be an array or skew-symmetric"
        )
    return layout == "array", _FIELDS[field], symmetry


def _read_sizes(source: Source, lines: Iterator[str], names: tuple[str, ...]) -> list[int]:
    expected = f"the size line, '{' '.join(names)}'"
    line = next((line for line in lines if not line.startswith("%")), None)
    if line is None:
        raise source.error(source.line, f"the file ends before {expected}")
    words = line.partition("%")[0].split()
    if len(words) != len(names) or not all(re.fullmatch(r"\+?[0-9]{1,99}", w) for w in words):
        raise source.error(
            source.line, f"expected {expected}, as whole numbers from 0 up; found {quoted(line)}"
        )
    return [int(word) for word in words]
