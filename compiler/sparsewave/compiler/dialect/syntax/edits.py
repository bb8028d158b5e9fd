"""Replaces stretches of a text, and remembers where each part of the result came from."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sparsewave.compiler.dialect.syntax.tokens import Span
from sparsewave.compiler.ir.source import Origin

Piece = str | Span
"""New text, or a part of the old."""


class Edit(NamedTuple):
    span: Span
    pieces: Sequence[Piece]
    anchor: int
    """Where an error in new text is reported."""


def joined(items: Iterable[Piece | list[Piece]], separator: str = ", ") -> list[Piece]:
    pieces: list[Piece] = []
    for item in items:
        pieces += [separator, *item] if isinstance(item, list) else [separator, item]
    return pieces[1:]


def rewrite(span: Span, pieces: Sequence[Piece], kept: Sequence[Span] = ()) -> list[Edit]:
    """Replaces `span`. The `kept` pieces stay in place, so other edits may fall within them."""
    edits, start, pending = [], span.start, list[Piece]()
    for piece in pieces:
        if isinstance(piece, Span) and piece in kept:
            edits.append(Edit(Span(start, piece.start), pending, span.start))
            start, pending = piece.end, []
        else:
            pending.append(piece)
    return [*edits, Edit(Span(start, span.end), pending, span.start)]


def apply(text: str, edits: Iterable[Edit]) -> tuple[str, list[Origin]]:
    parts: list[str] = []
    origins: list[Origin] = []
    length = done = 0

    def append(piece: Piece, anchor: int = 0) -> None:
        nonlocal length
        if isinstance(piece, Span):
            origins.append(Origin(length, piece.start, copied=True))
            parts.append(text[piece.start : piece.end])
        else:
            origins.append(Origin(length, anchor, copied=False))
            parts.append(piece)
        length += len(parts[-1])

    for edit in sorted(edits, key=lambda edit: edit.span):
        if edit.span.start < done:  # An operation's name where no operation can be: MLIR objects.
            continue
        append(Span(done, edit.span.start))
        for piece in edit.pieces:
            append(piece, edit.anchor)
        done = edit.span.end
    append(Span(done, len(text)))
    return "".join(parts), origins
