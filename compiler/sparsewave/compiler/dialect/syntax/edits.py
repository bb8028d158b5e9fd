"""Replaces stretches of a text, and remembers where each part of the result came from."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sparsewave.compiler.dialect.syntax.tokens import TextSpan
from sparsewave.compiler.ir.source import Origin

TextPart = str | TextSpan
"""New text, or a part of the old."""


class Edit(NamedTuple):
    span: TextSpan
    parts: Sequence[TextPart]
    anchor: int
    """Where an error in new text is reported."""


def joined(items: Iterable[TextPart | list[TextPart]], separator: str = ", ") -> list[TextPart]:
    parts: list[TextPart] = []
    for item in items:
        parts += [separator, *item] if isinstance(item, list) else [separator, item]
    return parts[1:]


def rewrite(span: TextSpan, parts: Sequence[TextPart], kept: Sequence[TextPart] = ()) -> list[Edit]:
    """Replaces `span`. The `kept` parts stay in place, so other edits may fall within them."""
    edits, start, pending = [], span.start, list[TextPart]()
    for part in parts:
        if isinstance(part, TextSpan) and part in kept:
            edits.append(Edit(TextSpan(start, part.start), pending, span.start))
            start, pending = part.end, []
        else:
            pending.append(part)
    return [*edits, Edit(TextSpan(start, span.end), pending, span.start)]


def apply(text: str, edits: Iterable[Edit]) -> tuple[str, list[Origin]]:
    texts: list[str] = []
    origins: list[Origin] = []
    length = done = 0

    def append(part: TextPart, anchor: int = 0) -> None:
        nonlocal length
        if isinstance(part, TextSpan):
            origins.append(Origin(length, part.start, copied=True))
            texts.append(text[part.start : part.end])
        else:
            origins.append(Origin(length, anchor, copied=False))
            texts.append(part)
        length += len(texts[-1])

    for edit in sorted(edits, key=lambda edit: edit.span):
        if edit.span.start < done:  # An operation's name where no operation can be: MLIR objects.
            continue
        append(TextSpan(done, edit.span.start))
        for part in edit.parts:
            append(part, edit.anchor)
        done = edit.span.end
    append(TextSpan(done, len(text)))
    return "".join(texts), origins
