"""An operation's `syntax` string, as a list of elements that both reading and writing follow."""

import enum
import functools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from sparsewave.compiler.dialect.operation import Field, Operation, declarations


class Directive(enum.Enum):
    ATTRIBUTES = "attr-dict"
    TYPES = "types"


class Optional(NamedTuple):
    """Elements that are all there or all left out. The first shows which."""

    elements: list["Element"]


Element = str | Directive | Field[Any] | Optional
"""A string is a literal token."""


def format_of(declaration: type[Operation]) -> list[Element]:
    return _compiled(declaration.name)


@functools.cache
def _compiled(name: str) -> list[Element]:
    declaration = declarations()[name]
    operands = ", ".join(f"${field.name}" for field in declaration.operand_fields)
    syntax = re.sub(r"(?<!\$)\boperands\b", operands, declaration.syntax)
    return list(_elements(declaration, iter(re.findall(r"[$\w-]+|\S", syntax))))


def _elements(declaration: type[Operation], words: Iterator[str]) -> Iterator[Element]:
    for word in words:
        if word == "]":
            return
        if word == "[":
            yield Optional(list(_elements(declaration, words)))
        elif word.startswith("$"):
            yield declaration.fields[word.removeprefix("$")]
        else:
            yield next((directive for directive in Directive if directive.value == word), word)
