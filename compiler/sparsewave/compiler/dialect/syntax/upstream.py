"""Upstream operations that the two toolchains spell differently, or that one lacks.

Every spelling is read on both, and the newest is written on both.
"""

from collections.abc import Callable

from sparsewave.compiler.dialect.dpp import AmdgpuDpp
from sparsewave.compiler.dialect.syntax.edits import Edit, TextPart, joined, rewrite
from sparsewave.compiler.dialect.syntax.generic import Generic
from sparsewave.compiler.dialect.syntax.tokens import Cursor, TextSpan
from sparsewave.compiler.ir.bindings import TOOLCHAIN

_TO_BUFFER, _TO_MEMREF = "bufferization.to_buffer", "bufferization.to_memref"
_TO_TENSOR = "bufferization.to_tensor"
_DPP = "amdgpu.dpp"
_DPP_DEFAULTS = {"bank_mask": "15 : i32", "bound_ctrl": "false", "row_mask": "15 : i32"}


def _read_bufferization(cursor: Cursor) -> list[Edit]:
    first, written = cursor.index, cursor.next.strip('"')
    name = _TO_TENSOR if written == _TO_TENSOR else TOOLCHAIN.to_buffer
    if cursor.next != written:
        return rewrite(cursor.take(), [f'"{name}"'])
    op, keywords = _bufferization(cursor, name)
    return rewrite(cursor.since(first), op.spell(new_attributes=[[word] for word in keywords]))


def _write_bufferization(cursor: Cursor, generic: bool) -> list[Edit]:
    first, written = cursor.index, cursor.next.strip('"')
    name = _TO_TENSOR if written == _TO_TENSOR else _TO_BUFFER
    if cursor.next != written:
        return rewrite(cursor.take(), [f'"{name}"'])
    op, keywords = _bufferization(cursor, name)
    words: list[TextPart | list[TextPart]] = [name, *op.operands, *keywords]
    if op.attributes:
        words.append(["{", *joined(entry.span for entry in op.attributes), "}"])
    words += [":", *op.operand_types, "to", *op.result_types]
    return rewrite(cursor.since(first), joined(words, " "))


def _bufferization(cursor: Cursor, name: str) -> tuple[Generic, list[TextSpan]]:
    """Reads `%x keywords {attributes} : from to into`. The old form gives only the memref type."""
    cursor.take()
    op, keywords = Generic(name, [cursor.value()]), []
    while cursor.next in (("restrict", "writable") if name == _TO_TENSOR else ("read_only",)):
        keywords.append(cursor.take())
    op.attributes = cursor.dictionary()
    cursor.expect(":")
    at_type = Cursor(cursor.tokens, cursor.index)
    types: list[TextPart] = [cursor.type()]
    if cursor.accept("to"):
        types.append(cursor.type())
    else:
        types.insert(1 if name == _TO_TENSOR else 0, _tensor_like(at_type))
    op.operand_types, op.result_types = types[:1], types[1:]
    return op, keywords


def _tensor_like(cursor: Cursor) -> str:
    """Returns the tensor type with the shape and elements of the memref type at the cursor."""
    not_a_memref = cursor.index
    aliases = cursor.tokens.aliases
    # An alias refers only to earlier ones.
    while aliases.get(cursor.next, cursor.index) + 2 < cursor.index:
        cursor.index = aliases[cursor.next] + 2
    if not (cursor.accept("memref") and cursor.accept("<")):
        raise cursor.tokens.error(not_a_memref, "expected a memref type")
    first = cursor.index
    while cursor.next not in (",", ">"):
        cursor.take()
    return f"tensor<{cursor.tokens.text(cursor.since(first))}>"


def _read_dpp(cursor: Cursor) -> list[Edit]:
    """Reads `%old %source kind(argument) {attributes} : type`, or the generic form."""
    first, tokens = cursor.index, cursor.tokens
    attributes: list[list[TextPart]] = []
    if cursor.next == _DPP:
        cursor.take()
        op = Generic(_DPP, [cursor.value(), cursor.value()])
        kind = cursor.next
        if not kind.isidentifier():
            raise cursor.expected("a kind of permutation")
        cursor.take()
        if cursor.next == "(":
            argument = cursor.take()
            attributes.append(["permArgument = ", TextSpan(argument.start + 1, argument.end - 1)])
        op.attributes = cursor.dictionary()
        cursor.expect(":")
        op.result_types = [cursor.type()]
        op.operand_types = op.result_types * 2
    else:
        op = Generic.read(cursor)
        # The last word of `#amdgpu<dpp_perm row_shl>`.
        kinds = [entry for entry in op.attributes if entry.name == "kind"]
        kind = tokens.texts[kinds[0].value.stop - 2].strip('"') if kinds else ""
        op.attributes = [entry for entry in op.attributes if entry not in kinds]
    op.name = AmdgpuDpp.name
    given = {entry.name for entry in op.attributes}
    attributes.append([f'kind = "{kind}"'])
    attributes += [[f"{key} = {text}"] for key, text in _DPP_DEFAULTS.items() if key not in given]
    return rewrite(cursor.since(first), op.spell(new_attributes=attributes))


def _write_dpp(cursor: Cursor, generic: bool) -> list[Edit]:
    first, tokens = cursor.index, cursor.tokens
    op = Generic.read(cursor)
    values = {
        entry.name: tokens.text(entry.span).partition(" = ")[2] or "unit" for entry in op.attributes
    }
    kind = values.get("kind", "").strip('"')
    op.name, op.attributes = _DPP, [entry for entry in op.attributes if entry.name != "kind"]
    if generic:
        parts = op.spell(new_attributes=[[f"kind = #amdgpu<dpp_perm {kind}>"]])
    else:
        argument = f"({values['permArgument']})" if "permArgument" in values else ""
        parts = joined([_DPP, *op.operands, kind + argument], " ")
        implied = _DPP_DEFAULTS | {"permArgument": values.get("permArgument")}
        if shown := [e.span for e in op.attributes if implied.get(e.name) != values[e.name]]:
            parts += [" {", *joined(shown), "}"]
        parts += [" : ", *op.result_types]
    return rewrite(cursor.since(first), parts)


READERS: dict[str, Callable[[Cursor], list[Edit]]] = dict.fromkeys(
    (_TO_BUFFER, _TO_MEMREF, _TO_TENSOR), _read_bufferization
)
WRITERS: dict[str, Callable[[Cursor, bool], list[Edit]]] = {AmdgpuDpp.name: _write_dpp}
if TOOLCHAIN.to_buffer != _TO_BUFFER:
    WRITERS |= dict.fromkeys((_TO_MEMREF, _TO_TENSOR), _write_bufferization)
if not TOOLCHAIN.has_dpp:
    READERS[_DPP] = _read_dpp
