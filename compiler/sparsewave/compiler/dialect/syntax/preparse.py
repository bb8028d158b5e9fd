"""Pre-parse checks, which refuse text that MLIR would wrongly accept or crash on."""

import re
from typing import NamedTuple

from sparsewave.compiler.dialect.syntax.tokens import Cursor, Tokens
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.source import SourceText

MAX_DEPTH = 256
"""MLIR parses and prints by recursion, and overflows the stack on input nested deeply enough."""

_EARLY_TOKENS = 100_000
_RESULT_DIGITS = 5
_IMPORTED_DIALECTS = {"torch", "sparsewave_runtime"}
"""The dialects that are not registered, but that passes take as input."""
_NOT_TEXT = re.compile("[\x00\ud800-\udfff]")
_ESCAPE = re.compile(rb"\\(?:([0-9A-Fa-f]{2})|.)")
_AFFINE_OPERATORS = {"+", "-", "*", "mod", "floordiv", "ceildiv"}


class _Bracket(NamedTuple):
    opener: str
    end: int
    depth: int


def check_start(source: SourceText) -> None:
    """Refuses a long text that is binary or all brackets, before the rest of it becomes tokens."""
    if len(source.text) > 10 * _EARLY_TOKENS:
        start = Tokens(source, _EARLY_TOKENS)
        check_text(start)
        check_depth(start)


def check_text(tokens: Tokens) -> None:
    if _NOT_TEXT.search(tokens.source.text):  # A comment may hold anything.
        for index, text in enumerate(tokens.texts):
            if found := _NOT_TEXT.search(text):
                byte = ord(found[0]) & 0xFF
                raise tokens.error(index, f"the input is not UTF-8 text: found byte 0x{byte:02x}")


def check_symbols(tokens: Tokens) -> None:
    """Refuses a symbol whose escapes are not UTF-8, which MLIR's Python API cannot read."""
    for index, text in enumerate(tokens.texts):
        if "\\" in text and tokens.texts[index - 1] == "@":
            try:
                _ESCAPE.sub(_unescaped, text.encode()).decode()
            except UnicodeDecodeError:
                raise tokens.error(index - 1, "a symbol's name must be UTF-8") from None


def _unescaped(escape: re.Match[bytes]) -> bytes:
    return bytes.fromhex(escape[1].decode()) if escape[1] else escape[0]


def check_depth(tokens: Tokens) -> None:
    """Refuses nesting beyond `MAX_DEPTH`.

    A bracket is a level, and so is an affine operator. An alias counts as what it stands for.
    """
    alias_depths: dict[str, int] = {}
    alias, alias_end = "", 0
    brackets: list[_Bracket] = []
    depth = 0
    for index, text in enumerate(tokens.texts):
        while brackets and brackets[-1].end < index:
            depth = brackets.pop().depth - 1
        if text in ("(", "[", "{", "<"):
            depth += 1
            brackets.append(_Bracket(text, tokens.closers.get(index, len(tokens.texts)), depth))
        elif brackets and text == ",":
            depth = brackets[-1].depth
        elif brackets and text in _AFFINE_OPERATORS and brackets[-1].opener in "([":
            depth += 1
        elif not brackets and text.startswith(("#", "!")) and tokens.texts[index + 1] == "=":
            alias, alias_end = text, _end_of_value(Cursor(tokens, index + 2))
            continue
        reached = depth + alias_depths.get(text, 0)
        if reached > MAX_DEPTH:
            raise tokens.error(index, f"nesting is deeper than the limit of {MAX_DEPTH} levels")
        if index < alias_end:
            alias_depths[alias] = max(alias_depths.get(alias, 0), reached)


def _end_of_value(cursor: Cursor) -> int:
    """Returns the token after the attribute or type at the cursor."""
    while True:
        cursor.take()
        if not (cursor.accept("->") or cursor.accept(":") or cursor.next in ("<", "(", "[")):
            return cursor.index


def check_result_numbers(tokens: Tokens) -> None:
    """Refuses a huge n in `%name#n`, since MLIR allocates that many results before it checks n."""
    for index, text in enumerate(tokens.texts):
        if text.startswith("%") and len(text.partition("#")[2].lstrip("0")) > _RESULT_DIGITS:
            raise tokens.error(index, f"a result number must be below {10**_RESULT_DIGITS:,}")


def check_encodings(tokens: Tokens) -> None:
    """Refuses a sparse encoding without a map, on which MLIR 24 aborts."""
    for index, text in enumerate(tokens.texts):
        end = tokens.closers.get(index + 1, -1) if text == "#sparse_tensor.encoding" else -1
        if end > 0 and "map" not in tokens.texts[index:end]:
            raise tokens.error(index, "a sparse tensor encoding needs a 'map'")


def check_dialects(tokens: Tokens) -> None:
    """Refuses unknown dialects, which the context would accept because ours is unregistered."""
    known = {"sparsewave", *_IMPORTED_DIALECTS}
    for index, text in enumerate(tokens.texts):
        if text.startswith('"') and tokens.names_operation(index):
            kind, name = "operation", text.strip('"')
        elif text.startswith(("!", "#")) and ("." in text or tokens.texts[index + 1] == "<"):
            kind, name = "type" if text[0] == "!" else "attribute", text[1:]
        else:
            continue
        dialect = name.partition(".")[0]
        if dialect == "sparsewave" and kind != "operation":
            raise tokens.error(index, f"the sparsewave dialect has no {kind} '{text}'")
        if dialect not in known and not _is_registered(dialect):
            raise tokens.error(
                index,
                f"{kind} '{name}' is from the unregistered dialect '{dialect}'; "
                "if this is intended, use --allow-unregistered-dialect",
            )
        known.add(dialect)


def _is_registered(dialect: str) -> bool:
    try:
        ir.Context.current.get_dialect_descriptor(dialect)
    except ValueError:
        return False
    return True
