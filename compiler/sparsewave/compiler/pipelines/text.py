"""MLIR's pipeline text, in which MLIR itself could not find a pass written in Python."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sparsewave.bundle.errors import InputError, SparseWaveError
from sparsewave.compiler.ir.options import configure, settings_of
from sparsewave.compiler.ir.passes import Pass, Pipeline
from sparsewave.compiler.pipelines.registry import registered

ROOT = "builtin.module"
_MAX_DEPTH = 32
_TOKEN = re.compile(r""""[^"]*"|'[^']*'|[^\s(){},="']+|\s+|.""", re.DOTALL)


@dataclass(frozen=True)
class PipelineEntry:
    """One pass or pipeline, and the operations that it is nested in, outermost first."""

    step: Pass | Pipeline | str
    """A string is one upstream pass with its options."""
    anchors: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        if isinstance(self.step, str):
            return self.step.partition("{")[0]
        return getattr(self.step, "name", type(self.step).__name__)

    def __str__(self) -> str:
        return "".join(f"{a}(" for a in self.anchors) + spell(self.step) + ")" * len(self.anchors)


def parse_pipeline(text: str, anchors: tuple[str, ...] = ()) -> list[PipelineEntry]:
    """Returns the entries of a list such as `canonicalize, func.func(cse, name{option=1})`."""
    entries = []
    for element in _split(text, separators=","):
        name, bracket, inside = re.split(r"([({]|$)", element, maxsplit=1)
        name = name.strip()
        is_closed = not bracket or _is_group(bracket + inside)
        if not (re.fullmatch(r"[\w.-]+", name) and is_closed):
            raise InputError(f"cannot read '{element}' in the pass pipeline")
        if bracket != "(":
            entries.append(PipelineEntry(named_step(name, inside[:-1]), anchors))
        elif len(anchors) < _MAX_DEPTH:
            entries += parse_pipeline(inside[:-1], (*anchors, name))
        else:
            raise InputError(f"the pass pipeline nests deeper than {_MAX_DEPTH} levels")
    return entries


def parse_anchored_pipeline(text: str) -> list[PipelineEntry]:
    """Returns the entries of `builtin.module(...)`."""
    anchor, bracket, inside = text.strip().partition("(")
    if anchor.strip() not in (ROOT, "any") or not _is_group(bracket + inside):
        raise InputError(f"expected the pass pipeline to be wrapped in '{ROOT}(...)'")
    return parse_pipeline(inside[:-1])


def named_step(name: str, options: str) -> Pass | Pipeline | str:
    """Returns our pass of that name with options such as `a=1 b=2`, or an upstream one's text."""
    declaration = registered().get(name)
    if declaration is None:
        return f"{name}{{{options}}}" if options.strip() else name
    try:
        settings = {}
        for setting in _split(options, separators=" \t\r\n"):
            option, equals, value = setting.partition("=")
            settings[option] = _unquoted(value) if equals else None
        return configure(declaration, settings)
    except SparseWaveError as error:
        raise InputError(f"{name}: {str(error).removeprefix(f'{name}: ')}") from None


def spell(step: Pass | Pipeline | str) -> str:
    """Returns `step` as text, with every option that has a value. It inverts `named_step`."""
    if isinstance(step, str):
        return step
    options = " ".join(f"{name}={_quoted(text)}" for name, text in settings_of(step).items())
    return f"{step.name}{{{options}}}" if options else step.name


def spell_pipeline(entries: Sequence[PipelineEntry]) -> str:
    return f"{ROOT}({','.join(map(str, entries))})"


def _depths(text: str) -> Iterator[tuple[str, int]]:
    """Yields each token, and the number of brackets that are open after it."""
    closers = []
    for token in _TOKEN.findall(text):
        if token in ("(", "{"):
            closers.append(")" if token == "(" else "}")
        elif token in ('"', "'") or (token in (")", "}") and [token] != closers[-1:]):
            raise InputError(f"unbalanced {token} in '{text}'")
        elif token in (")", "}"):
            closers.pop()
        yield token, len(closers)
    if closers:
        raise InputError(f"missing '{closers[-1]}' in '{text}'")


def _split(text: str, separators: str) -> list[str]:
    """Splits `text` at the separators that are outside brackets and quotes."""
    parts = [""]
    for token, depth in _depths(text):
        if depth == 0 and token[0] in separators:
            parts.append("")
        else:
            parts[-1] += token
    return [part.strip() for part in parts if part.strip()]


def _is_group(text: str) -> bool:
    """Returns whether the bracket that begins `text` closes at its end."""
    depths = [depth for _, depth in _depths(text)]
    return len(depths) > 1 and all(depths[:-1])


def _unquoted(value: str) -> str:
    return value[1:-1] if value[:1] + value[1:][-1:] in ('""', "''", "{}") else value


def _quoted(value: str) -> str:
    if re.fullmatch(r"[^\s(){}\"']+", value):
        return value
    return f"'{value}'" if '"' in value else f'"{value}"'
