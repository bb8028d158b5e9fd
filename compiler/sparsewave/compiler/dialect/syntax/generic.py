"""MLIR's generic form: `"name"(operands) <{properties}> ({regions}) {attributes} : type`."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sparsewave.compiler.dialect.syntax.edits import TextPart, joined
from sparsewave.compiler.dialect.syntax.tokens import Cursor, DictionaryEntry, TextSpan


@dataclass
class Generic:
    """The parts of one operation's text."""

    name: str
    operands: list[TextSpan] = field(default_factory=list)
    successors: list[TextSpan] = field(default_factory=list)
    regions: list[TextPart] = field(default_factory=list)
    attributes: list[DictionaryEntry] = field(default_factory=list)
    operand_types: list[TextPart] = field(default_factory=list)
    result_types: list[TextPart] = field(default_factory=list)

    @staticmethod
    def read(cursor: Cursor) -> "Generic":
        """Reads a generic operation. Its properties join its attributes, as if unregistered."""
        op = Generic(cursor.tokens.text(cursor.take()).strip('"'))
        cursor.expect("(")
        op.operands = cursor.list_of(cursor.value, ")")
        if cursor.next == "[":
            op.successors.append(cursor.take())
        if cursor.accept("<"):
            op.attributes += cursor.dictionary()
            cursor.expect(">")
        if cursor.accept("("):
            op.regions = cursor.list_of(lambda: cursor.group("{"), ")")
        op.attributes += cursor.dictionary()
        cursor.expect(":")
        cursor.expect("(")
        op.operand_types += cursor.list_of(cursor.type, ")")
        cursor.expect("->")
        op.result_types += (
            cursor.list_of(cursor.type, ")") if cursor.accept("(") else [cursor.type()]
        )
        return op

    def spell(
        self,
        *,
        properties: Sequence[DictionaryEntry] = (),
        new_attributes: Sequence[list[TextPart]] = (),
        hidden_region: bool = False,
    ) -> list[TextPart]:
        parts = [f'"{self.name}"(', *joined(self.operands), ")", *self.successors]
        if properties:
            parts += [" <{", *joined(entry.span for entry in properties), "}>"]
        if self.regions:
            parts += [" (", *joined(self.regions), ", {})" if hidden_region else ")"]
        others = [entry.span for entry in self.attributes if entry not in properties]
        if new_attributes or others:
            parts += [" {", *joined([*new_attributes, *others]), "}"]
        results = joined(self.result_types)
        if len(self.result_types) != 1:
            results = ["(", *results, ")"]
        return [*parts, " : (", *joined(self.operand_types), ") -> ", *results]
