"""MLIR's tokens, with brackets paired so that a whole region or type can be stepped over."""

import itertools
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, TypeVar

from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.source import SourceText

Item = TypeVar("Item")

END = ""
"""The token after the last."""

_TOKEN = re.compile(
    r"""(?: \s | //[^\n\r]* )*+
    (   "(?: [^"\\\n]++ | \\. )*+"
      | %[\w$.-]+ (?: \#\d+ )?
      | [\#!^@]?[\w$.]+
      | -> | \{-\# | \#-\} | . | \Z
    )""",
    re.VERBOSE | re.ASCII,
)
_OPENER_OF = {")": "(", "]": "[", "}": "{", ">": "<"}
_OPENERS = frozenset(_OPENER_OF.values())


class TextSpan(NamedTuple):
    """The characters from `start` up to `end`."""

    start: int
    end: int


class Tokens:
    def __init__(self, source: SourceText, limit: int | None = None) -> None:
        """Splits `source` into tokens. With a `limit`, it stops after that many."""
        self.source = source
        self.texts: list[str] = []
        self.starts: list[int] = []
        for token in itertools.islice(_TOKEN.finditer(source.text), limit):
            self.texts.append(token[1])
            self.starts.append(token.start(1))
        if limit is not None:
            self.texts.append(END)
            self.starts.append(len(source.text))
        self.closers = self._pair_brackets()

    def _pair_brackets(self) -> dict[int, int]:
        closers, opened = {}, []
        for index, text in enumerate(self.texts):
            if text in _OPENERS:
                opened.append(index)
            elif text in _OPENER_OF:
                # In an affine set, `<` and `>` compare; they never close or outlive other brackets.
                while text != ">" and opened and self.texts[opened[-1]] == "<":
                    closers[opened.pop()] = -1
                if opened and self.texts[opened[-1]] == _OPENER_OF[text]:
                    closers[opened.pop()] = index
        return closers

    @cached_property
    def aliases(self) -> dict[str, int]:
        """Returns the index of the token at which each `#name =` and `!name =` stands."""
        pairs = enumerate(itertools.pairwise(self.texts))
        return {name: at for at, (name, after) in pairs if after == "=" and name[0] in "#!"}

    def operations(self, *prefixes: str) -> Iterator["Cursor"]:
        """Yields a cursor at each operation, custom or generic, whose name has such a prefix."""
        wanted = (*prefixes, *(f'"{prefix}' for prefix in prefixes))
        for index, text in enumerate(self.texts):
            if text.startswith(wanted) and self.names_operation(index):
                yield Cursor(self, index)

    def names_operation(self, index: int) -> bool:
        """Tells an operation's name from an attribute's name and from a string."""
        before, after = self.texts[index - 1], self.texts[index + 1]
        if self.texts[index].startswith('"'):
            operand = self.texts[index + 2] if after == "(" else ""
            # As in `emitc.call_opaque "printf"(%0)`.
            is_callee = (
                before[:1].isalpha() and "." in before and self._on_one_line(index - 1, index)
            )
            return before != "@" and not is_callee and operand.startswith(("%", ")"))
        if after == "}" and before == "{":
            # `{sparsewave.flag}` is a dictionary, but nobody names an attribute after a terminator.
            return self.texts[index].endswith(".yield")
        return before not in (",", "<") and after not in ("=", ",")

    def _on_one_line(self, first: int, last: int) -> bool:
        return "\n" not in self.text(self.span(first, last))

    def span(self, first: int, last: int) -> TextSpan:
        return TextSpan(self.starts[first], self.starts[last] + len(self.texts[last]))

    def text(self, span: TextSpan) -> str:
        return self.source.text[span.start : span.end]

    def error(self, index: int, message: str) -> CompileError:
        return CompileError(message, self.source.position(self.starts[index]))


class Cursor:
    """A position among the tokens, with the methods that read on from there."""

    def __init__(self, tokens: Tokens, index: int) -> None:
        self.tokens = tokens
        self.index = index

    @property
    def next(self) -> str:
        return self.tokens.texts[self.index]

    def peek(self, ahead: int) -> str:
        return self.tokens.texts[self.index + ahead]

    def since(self, first: int) -> TextSpan:
        """Returns the span from the token `first` to the last one taken."""
        return self.tokens.span(first, self.index - 1)

    def take(self) -> TextSpan:
        """Takes one token, or a whole group if the token opens a bracket."""
        first = self.index
        if self.next == END:
            raise self.expected("more input")
        last = self.tokens.closers.get(first, -1) if self.next in _OPENERS else first
        if last < 0:
            raise self.tokens.error(first, f"this '{self.next}' is never closed")
        self.index = last + 1
        return self.since(first)

    def accept(self, text: str) -> bool:
        found = self.next == text
        self.index += found
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            raise self.expected(f"'{text}'")

    def expected(self, what: str) -> CompileError:
        """Returns the error for a wrong token.

        As in MLIR, it points just past the last token if the wrong one is on a later line.
        """
        source, after_last = self.tokens.source, self.since(self.index - 1).end
        start = self.tokens.starts[self.index]
        if self.next == END or "\n" in source.text[after_last:start]:
            start = after_last
        return CompileError(f"expected {what}", source.position(start))

    def list_of(self, item: Callable[[], Item], closer: str | None = None) -> list[Item]:
        """Reads items between commas: one or more, or any number up to and including `closer`."""
        if closer and self.accept(closer):
            return []
        items = [item()]
        while self.accept(","):
            items.append(item())
        if closer:
            self.expect(closer)
        return items

    def value(self) -> TextSpan:
        if not self.next.startswith("%"):
            raise self.expected("an SSA operand")
        return self.take()

    def type(self) -> TextSpan:
        first = self.index
        if self.next == "(":
            self.take()
            self.expect("->")
        if not (self.next[:1].isalpha() or self.next.startswith(("!", "("))):
            raise self.expected("a type")
        self.take()
        if self.next == "<":
            self.take()
        return self.since(first)

    def group(self, opener: str) -> TextSpan:
        if self.next != opener:
            raise self.expected(f"'{opener}'")
        return self.take()

    def dictionary(self) -> list["DictionaryEntry"]:
        """Reads the entries of an attribute dictionary, if one comes next."""
        return self.list_of(self._entry, "}") if self.accept("{") else []

    def _entry(self) -> "DictionaryEntry":
        first = self.index
        if not (self.next[:1].isalpha() or self.next.startswith(("_", '"'))):
            raise self.expected("an attribute name")
        name = self.next.strip('"')
        self.take()
        has_value = self.accept("=")
        value = self.index
        while has_value and self.next not in (",", "}", END):
            self.take()
        return DictionaryEntry(name, self.since(first), range(value, self.index))


class DictionaryEntry(NamedTuple):
    """`name = value` in an attribute dictionary."""

    name: str
    span: TextSpan
    value: range
    """The numbers of its tokens."""
