"""Translates what a user wrote to what MLIR can parse."""

import difflib
from collections.abc import Iterator, Sequence
from typing import Any

from sparsewave.compiler.dialect import fields
from sparsewave.compiler.dialect.operation import (
    PREFIX,
    SEGMENT_SIZES,
    AttributeField,
    OperandField,
    Operation,
    RegionField,
    declarations,
)
from sparsewave.compiler.dialect.syntax import opaque, preparse, scopes, upstream
from sparsewave.compiler.dialect.syntax.edits import Edit, TextPart, apply, joined, rewrite
from sparsewave.compiler.dialect.syntax.formats import Directive, Element, Optional, format_of
from sparsewave.compiler.dialect.syntax.generic import Generic
from sparsewave.compiler.dialect.syntax.tokens import Cursor, TextSpan, Tokens
from sparsewave.compiler.ir.source import IN_MEMORY, WRITTEN_AS_IN_MEMORY, Origin, SourceText


def translate(source: SourceText, allow_unregistered: bool) -> tuple[str, list[Origin]]:
    preparse.check_start(source)
    tokens = Tokens(source)
    preparse.check_text(tokens)
    preparse.check_depth(tokens)
    preparse.check_encodings(tokens)
    preparse.check_result_numbers(tokens)
    preparse.check_symbols(tokens)
    scopes.check_scopes(tokens)
    if not allow_unregistered:
        preparse.check_dialects(tokens)
    text, origins = apply(source.text, _edits(tokens))
    # Only comments still hold bytes that are not UTF-8. Each becomes one `?`.
    return text.encode(errors="replace").decode(), origins


def _edits(tokens: Tokens) -> Iterator[Edit]:
    yield from opaque.read_torch(tokens)
    yield from _written_locations(tokens)
    for cursor in tokens.operations(PREFIX, *upstream.READERS):
        name = cursor.next.strip('"')
        if name in upstream.READERS:
            yield from upstream.READERS[name](cursor)
        elif name.startswith(PREFIX):
            yield from _operation(cursor, name)


def _written_locations(tokens: Tokens) -> Iterator[Edit]:
    """Sets the locations that the source spells apart from those that MLIR gives its text."""
    for index, text in enumerate(tokens.texts):
        is_file = text == f'"{IN_MEMORY}"' and tokens.texts[index + 1] == ":"
        if is_file and tokens.texts[index + 2].isdecimal():
            yield from rewrite(tokens.span(index, index), [f'"{WRITTEN_AS_IN_MEMORY}"'])


def _operation(cursor: Cursor, name: str) -> list[Edit]:
    first = cursor.index
    declaration = declarations().get(name)
    if declaration is None:
        similar = difflib.get_close_matches(name, declarations(), n=1, cutoff=0.85)
        hint = f"; did you mean '{similar[0]}'?" if similar else ""
        raise cursor.tokens.error(first, f"unknown operation '{name}'{hint}")
    if cursor.next == name:
        op, new_attributes = _CustomReader(declaration, cursor).read()
    else:
        op, new_attributes = Generic.read(cursor), []
    parts = op.spell(new_attributes=new_attributes, hidden_region=declaration.has_hidden_region)
    return rewrite(cursor.since(first), parts, kept=op.regions)


class _CustomReader:
    """Reads one operation by its format."""

    def __init__(self, declaration: type[Operation], cursor: Cursor) -> None:
        self.declaration = declaration
        self.cursor = cursor
        self.op = Generic(declaration.name, regions=["{}"] * len(declaration.region_fields))
        self.operands: dict[str, list[TextSpan]] = {f.name: [] for f in declaration.operand_fields}
        self.types: list[TextSpan] = []
        self.attributes: list[list[TextPart]] = []

    def read(self) -> tuple[Generic, list[list[TextPart]]]:
        """Returns the operation, and the entries for attributes that have syntax of their own."""
        self.cursor.take()
        self._elements(format_of(self.declaration))
        written_types = iter(self.types)
        for field in self.declaration.operand_fields:
            for operand in self.operands[field.name]:
                self.op.operands.append(operand)
                self.op.operand_types.append(field.implied_type or next(written_types))
        for result in self.declaration.result_fields:
            self.op.result_types.append(result.implied_type or self.types[0])
        if self.declaration.has_segments:
            sizes = ", ".join(str(len(group)) for group in self.operands.values())
            self.attributes.append([f"{SEGMENT_SIZES} = array<i32: {sizes}>"])
        return self.op, self.attributes

    def _elements(self, elements: Sequence[Element]) -> None:
        cursor = self.cursor
        for element in elements:
            match element:
                case str():
                    cursor.expect(element)
                case Optional([first, *_]):
                    if cursor.next == first if isinstance(first, str) else self._at_operand():
                        self._elements(element.elements)
                case Directive.ATTRIBUTES:
                    self.op.attributes = cursor.dictionary()
                case Directive.TYPES:
                    self._types()
                case OperandField(variadic=True):
                    if self._at_operand():
                        self.operands[element.name] = cursor.list_of(cursor.value)
                case OperandField():
                    self.operands[element.name] = [cursor.value()]
                case AttributeField():
                    self.attributes.append([f"{element.key} = ", *self._attribute(element)])
                case RegionField():
                    place = self.declaration.region_fields.index(element)
                    self.op.regions[place] = cursor.group("{")

    def _at_operand(self) -> bool:
        """Returns whether a value comes next that is not the result of the next operation."""
        return self.cursor.next.startswith("%") and self.cursor.peek(1) != "="

    def _types(self) -> None:
        first = self.cursor.index
        self.types = self.cursor.list_of(self.cursor.type)
        typed = [field for field in self.declaration.operand_fields if not field.implied_type]
        expected = sum(len(self.operands[field.name]) for field in typed)
        if len(self.types) != expected:
            raise self.cursor.tokens.error(
                first, f"expected {expected} operand types, but found {len(self.types)}"
            )

    def _attribute(self, field: AttributeField[Any]) -> list[TextPart]:
        cursor = self.cursor
        if isinstance(field, fields.IntegerList):
            cursor.expect("[")
            numbers = cursor.list_of(self._integer, "]")
            return ["array<i64: ", *joined(numbers), ">"] if numbers else ["array<i64>"]
        if isinstance(field, fields.Enumeration) and not (
            cursor.next[1:] and cursor.next[0] == '"'
        ):
            raise cursor.expected(f"a string for '{field.name}'")
        return [
            cursor.take()
            if isinstance(field, fields.Enumeration | fields.Flag)
            else self._integer()
        ]

    def _integer(self) -> TextSpan:
        first = self.cursor.index
        self.cursor.accept("-")
        if not self.cursor.next[:1].isdecimal() or "." in self.cursor.next:
            raise self.cursor.expected("an integer")
        self.cursor.take()
        return self.cursor.since(first)
