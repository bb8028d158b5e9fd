"""Reads Torch's types and properties, which MLIR holds only as text."""

from collections.abc import Iterator
from typing import NamedTuple

from sparsewave.compiler.dialect.syntax.edits import Edit, rewrite
from sparsewave.compiler.dialect.syntax.tokens import Cursor, Tokens
from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.context import located_errors
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.source import SourceText

_TENSOR = "!torch.vtensor"


class TensorType(NamedTuple):
    """`!torch.vtensor<[37,?],f32,#encoding>`."""

    shape: tuple[int | None, ...]
    element: str
    encoding: str | None
    """The encoding as text, which MLIR has not parsed: it aborts on some malformed ones."""


def read_torch(tokens: Tokens) -> Iterator[Edit]:
    """Refuses Torch's custom form, and spells out the aliases that its types would lose."""
    for cursor in tokens.operations("torch."):
        if not cursor.next.startswith('"'):
            raise tokens.error(
                cursor.index,
                f"'{cursor.next}' is in custom form, but Torch is read in generic form; "
                "print it with get_asm(print_generic_op_form=True) or --mlir-print-op-generic",
            )
    for index in (index for index, text in enumerate(tokens.texts) if text == _TENSOR):
        last = tokens.closers.get(index + 1, 0) - 1
        if last > index and tokens.texts[last].startswith("#"):
            yield from _spelled_out(tokens, last)


def _spelled_out(tokens: Tokens, use: int) -> list[Edit]:
    if (definition := tokens.aliases.get(tokens.texts[use])) is None:
        raise tokens.error(use, f"undefined alias '{tokens.texts[use]}'")
    cursor = Cursor(tokens, definition + 2)
    cursor.take()
    if cursor.next == "<":
        cursor.take()
    return rewrite(tokens.span(use, use), [cursor.since(definition + 2)])


def tensor_type(type: ir.Type) -> TensorType | None:
    """Reads a Torch tensor type. Returns None unless it is well formed and has a known rank."""
    cursor = _cursor(str(type))

    def extent() -> int | None:
        text = cursor.tokens.text(cursor.take())
        return None if text == "?" else int(text)

    try:
        for text in (_TENSOR, "<", "["):
            cursor.expect(text)
        shape = tuple(cursor.list_of(extent, "]"))
        cursor.expect(",")
        element = cursor.tokens.text(cursor.type())
        if cursor.accept(">"):
            return TensorType(shape, element, None)
        cursor.expect(",")
        rest = cursor.tokens.span(cursor.index, cursor.tokens.closers[1] - 1)
        return TensorType(shape, element, cursor.tokens.text(rest))
    except (CompileError, ValueError):
        return None


def is_csr(encoding: str) -> bool:
    """Returns whether `encoding` is CSR, with any widths, spacing and names for the dimensions."""
    cursor = _cursor(encoding)
    try:
        for text in ("#sparse_tensor.encoding", "<"):
            cursor.expect(text)
        entries = [e for e in cursor.dictionary() if e.name not in ("posWidth", "crdWidth")]
    except CompileError:
        return False
    match [cursor.tokens.texts[at] for entry in entries for at in entry.value]:
        case [
            "(",
            i,
            ",",
            j,
            ")",
            "->",
            "(",
            row,
            ":",
            "dense",
            ",",
            column,
            ":",
            "compressed",
            ")",
        ]:
            return (row, column) == (i, j)
    return False


def property_of(op: ir.Operation, name: str) -> ir.Attribute | None:
    """Returns an entry of `<{...}>`, which the bindings do not show, or else a plain attribute."""
    if name in op.attributes:
        return op.attributes[name]
    text = op.get_asm(print_generic_op_form=True, use_local_scope=True, assume_verified=True)
    cursor = _cursor(text)
    cursor.index = cursor.tokens.texts.index("(")
    cursor.take()
    for entry in cursor.dictionary() if cursor.accept("<") else []:
        if entry.name == name and entry.value:
            span = cursor.tokens.span(entry.value[0], entry.value[-1])
            with located_errors(op.context):
                return ir.Attribute.parse(cursor.tokens.text(span))
    return None


def _cursor(text: str) -> Cursor:
    return Cursor(Tokens(SourceText(text, "<printed>")), 0)
