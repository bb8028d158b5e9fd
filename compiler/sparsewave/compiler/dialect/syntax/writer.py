"""Translates what MLIR printed to what a user reads."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from sparsewave.compiler.dialect import fields
from sparsewave.compiler.dialect.operation import (
    PREFIX,
    SEGMENT_SIZES,
    AttributeField,
    Field,
    OperandField,
    Operation,
    RegionField,
    declarations,
)
from sparsewave.compiler.dialect.regions import Yield
from sparsewave.compiler.dialect.syntax import upstream
from sparsewave.compiler.dialect.syntax.edits import Edit, TextPart, apply, joined, rewrite
from sparsewave.compiler.dialect.syntax.formats import Directive, Element, Optional, format_of
from sparsewave.compiler.dialect.syntax.generic import Generic
from sparsewave.compiler.dialect.syntax.tokens import Cursor, DictionaryEntry, TextSpan, Tokens
from sparsewave.compiler.ir.source import SourceText


def translate(text: str, generic: bool) -> str:
    names = (f'"{PREFIX}', *upstream.WRITERS)
    if not any(name in text for name in names):
        return text
    return apply(text, _edits(Tokens(SourceText(text, "<printed>")), generic))[0]


def _edits(tokens: Tokens, generic: bool) -> Iterator[Edit]:
    for cursor in tokens.operations(PREFIX, *upstream.WRITERS):
        name = cursor.next.strip('"')
        if name in upstream.WRITERS:
            yield from upstream.WRITERS[name](cursor, generic)
        elif name in declarations() and cursor.next != name:
            yield from _operation(cursor, declarations()[name], generic)


def _operation(cursor: Cursor, declaration: type[Operation], generic: bool) -> list[Edit]:
    first = cursor.index
    op = Generic.read(cursor)
    span = cursor.since(first)
    if declaration.has_hidden_region:
        del op.regions[1:]
    if generic:
        keys = {SEGMENT_SIZES, *(field.key for field in declaration.attribute_fields)}
        parts = op.spell(properties=[entry for entry in op.attributes if entry.name in keys])
    elif declaration is Yield and not (op.operands or op.attributes):
        end = cursor.group("(").end if cursor.accept("loc") else span.end
        return rewrite(TextSpan(cursor.tokens.span(first - 1, first - 1).end, end), [])
    else:
        parts = _CustomWriter(declaration, op, cursor.tokens).write()
    return rewrite(span, parts, kept=op.regions)


class _CustomWriter:
    """Writes one valid operation by its format."""

    def __init__(self, declaration: type[Operation], op: Generic, tokens: Tokens) -> None:
        self.declaration = declaration
        self.op = op
        self.tokens = tokens
        self.attributes = {entry.name: entry for entry in op.attributes}
        sizes = []
        if declaration.has_segments:
            sizes = [int(size) for size in self._integers(self.attributes.pop(SEGMENT_SIZES))]
        self.operands = declaration.group(op.operands, sizes)
        self.types = declaration.group(op.operand_types, sizes)

    def write(self) -> list[TextPart]:
        elements = list(self._present(format_of(self.declaration)))
        own = {field.key for field in elements if isinstance(field, AttributeField)}
        others = [entry.span for name, entry in self.attributes.items() if name not in own]
        parts: list[TextPart] = [self.declaration.name]
        for element in elements:
            if spelled := self._spell(element, others):
                is_tight = element in (",", ")") or parts[-1] == "("
                parts += spelled if is_tight else [" ", *spelled]
        return parts

    def _present(self, elements: Sequence[Element]) -> Iterator[Element]:
        for element in elements:
            if not isinstance(element, Optional):
                yield element
            elif all(self._has(part) for part in element.elements if isinstance(part, Field)):
                yield from element.elements

    def _has(self, field: Field[Any]) -> bool:
        if isinstance(field, AttributeField):
            return field.key in self.attributes
        if isinstance(field, RegionField):
            region = self._region(field)
            return isinstance(region, TextSpan) and bool(self.tokens.text(region)[1:-1].strip())
        return bool(self.operands[field.name])

    def _region(self, field: RegionField[Any]) -> TextPart:
        return dict(zip(self.declaration.region_fields, self.op.regions, strict=True))[field]

    def _spell(self, element: Element, dictionary: list[TextSpan]) -> list[TextPart]:
        match element:
            case str():
                return [element]
            case Directive.ATTRIBUTES:
                return ["{", *joined(dictionary), "}"] if dictionary else []
            case Directive.TYPES:
                typed = (f for f in self.declaration.operand_fields if not f.implied_type)
                return joined(type for field in typed for type in self.types[field.name])
            case OperandField():
                return joined(self.operands[element.name])
            case fields.IntegerList():
                return ["[", *joined(self._integers(self.attributes[element.key])), "]"]
            case AttributeField():
                texts = (self.tokens.texts[at] for at in self.attributes[element.key].value)
                return ["".join(itertools.takewhile(":".__ne__, texts))]
            case RegionField():
                return [self._region(element)]
        raise TypeError(f"{element} cannot be spelled")

    def _integers(self, entry: DictionaryEntry) -> list[str]:
        """Returns the numbers in `array<i64: 1, 0>` or `[1, 0]`. Verified ones have no sign."""
        return [text for at in entry.value if (text := self.tokens.texts[at]).isdecimal()]
