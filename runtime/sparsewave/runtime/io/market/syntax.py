"""Turns lines of entries into numbers, or says what is wrong with them.

SciPy's parser is fast, but stops without a word at the first character that it does not know:
`1,5` and `1.5D+02` both come out near 1. So it only sees numbers that were checked here. Checking
is cheap because, with every digit made 0, a block of lines has only a few different forms.
"""

import io
import re

import numpy as np
from numpy.typing import NDArray

from sparsewave.runtime.io.source import Source, quoted

_DIGITS_TO_ZERO = str.maketrans("123456789", "0" * 9)
_BLANKS = " \t\f\v\x1a"
"""The last is the mark with which DOS ends a file."""
_TO_PLAIN_NUMBERS = bytes.maketrans(f"Dd{_BLANKS}".encode(), b"ee" + b"\n" * len(_BLANKS))

_INDEX = r"[+-]?[0-9]++"
_VALUE = r"[+-]?(?:(?:[0-9]++\.?[0-9]*+|\.[0-9]++)(?:[eEdD][+-]?[0-9]++)?|(?ai:inf(?:inity)?|nan))"
_PATTERNS = {
    "row": _INDEX,
    "column": _INDEX,
    **dict.fromkeys(("value", "real", "imaginary"), _VALUE),
}
_WORD = re.compile(f"[^{_BLANKS}\n]+")
_COMMENT = re.compile(f"%(?<![^{_BLANKS}\n]%).*")
"""From a `%` that starts a word: `50%` is not 50."""


def parse_block(
    block: str, fields: tuple[str, ...], source: Source
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """A row of `fields` for each entry in the block that `source` just gave, and its line."""
    if "%" in block:
        block = _COMMENT.sub("", block)
    forms = block.translate(_DIGITS_TO_ZERO).split("\n")[:-1]
    lines = np.arange(source.line - len(forms) + 1, source.line + 1, dtype=np.int64)

    gap = f"[{_BLANKS}]"
    entry = re.compile(f"{gap}*+" + f"{gap}++".join(map(_PATTERNS.__getitem__, fields)) + f"{gap}*")
    others = {form for form in set(forms) if not entry.fullmatch(form)}
    if malformed := {form for form in others if form.strip(_BLANKS)}:
        place = next(place for place, form in enumerate(forms) if form in malformed)
        raise source.error(lines[place], _diagnose(block.split("\n")[place], fields))
    if others:
        lines = lines[~np.fromiter(map(others.__contains__, forms), bool, len(forms))]

    numbers = _parse_checked(block, len(lines) * len(fields))
    if np.isinf(numbers).any():
        words = _WORD.findall(block)
        for place in np.flatnonzero(np.isinf(numbers)).tolist():
            if "inf" not in words[place].lower():
                problem = f"{quoted(words[place])} overflows float64"
                raise source.error(lines[place // len(fields)], problem)
    return numbers.reshape(len(lines), len(fields)), lines


def _parse_checked(block: str, count: int) -> NDArray[np.float64]:
    """Every index is exact in float64, so all the fields can be read as one dense column."""
    from scipy.io import mmread

    if count == 0:
        return np.empty(0)
    header = f"%%MatrixMarket matrix array real general\n{count} 1\n".encode()
    column = mmread(io.BytesIO(header + block.encode().translate(_TO_PLAIN_NUMBERS, b"+")))
    return np.asarray(column, np.float64).ravel()


def _diagnose(line: str, fields: tuple[str, ...]) -> str:
    words = _WORD.findall(line)
    if len(words) != len(fields):
        expected = f"expected '{' '.join(fields)}', found {quoted(line.strip(_BLANKS))}"
        return f"{expected}: {_explain_field_count(words, fields)}"
    field, word = next(
        (field, word)
        for field, word in zip(fields, words, strict=True)
        if not re.fullmatch(_PATTERNS[field], word)
    )
    if field in ("row", "column"):
        return f"the {field} index {quoted(word)} is not written as an integer"
    if "," in word.strip(","):
        return (
            f"the value {quoted(word)} has a decimal comma or a thousands separator; "
            "write a decimal point, and no separators"
        )
    return f"the value {quoted(word)} is not a number"


def _explain_field_count(words: list[str], fields: tuple[str, ...]) -> str:
    if "\x00" in words[0]:
        return "the file holds binary data"
    if words[0].startswith(("#", "//")):
        return "a comment starts with %"
    if len(words) > len(fields):
        if fields[-1] == "column":
            return "an extra field, since the banner says pattern"
        return "an extra field"
    if re.search("[,;]", words[0]) or not words[0].isascii():
        return "fields are separated by plain spaces or tabs"
    if fields[-1] == "imaginary" and len(words) == len(fields) - 1:
        return (
            "a complex value is two numbers; is the file cut short, or should the banner say real?"
        )
    if len(words) == 2:
        return "the value is missing; is the file cut short, or should the banner say pattern?"
    return "a field is missing; is the file cut short?"
