"""Describes the passes and pipelines from their declarations: for `--help`, and for the manual."""

import inspect
import sys
import textwrap
from collections.abc import Iterator

from sparsewave.compiler.ir.options import Option, help_of, options_of, spell
from sparsewave.compiler.ir.passes import Pass, Pipeline
from sparsewave.compiler.pipelines.registry import registered

_SECTIONS = {"Passes": Pass, "Pipelines": Pipeline}
COMMON_UPSTREAM_PASSES = (
    *("canonicalize", "cse", "inline", "sccp", "symbol-dce", "loop-invariant-code-motion"),
    *("lower-affine", "convert-linalg-to-loops", "convert-scf-to-cf", "one-shot-bufferize"),
    *("sparsification-and-bufferization", "gpu-launch-sink-index-computations"),
    *("gpu-kernel-outlining", "gpu-module-to-binary", "reconcile-unrealized-casts"),
)
"""The upstream passes that `--help` names. MLIR's Python API cannot list them all."""
_PREAMBLE = """\
# Passes and pipelines

Each is a flag of [`sparsewave-opt`](sparsewave-opt.md), `--name='option=value option=value'`, and
an entry of its `--pass-pipeline`, `name{option=value option=value}`.

This page is generated from the declarations:
`python -m sparsewave.compiler.pipelines.reference > docs/reference/passes.md`."""


def help_text() -> str:
    lines = []
    for title, base in _SECTIONS.items():
        lines += ["", f"{title.lower()}:"]
        for name, declaration in _declared(base):
            lines += [f"  --{name}", _wrapped(_description(declaration).splitlines()[0], 6)]
            for option in options_of(declaration).values():
                lines.append(f"      {option.name}=<{'|'.join(_values(option))}>")
                text = f"{help_of(declaration, option)} (default: {_default(option)})"
                lines.append(_wrapped(text.replace("default: required", "required").strip(), 10))
    lines += ["", "upstream passes (any that `mlir-opt --help` lists is a flag too):"]
    lines += [f"  --{name}" for name in COMMON_UPSTREAM_PASSES]
    return "\n".join(lines).strip()


def markdown() -> str:
    blocks = [_PREAMBLE]
    for title, base in _SECTIONS.items():
        blocks.append(f"## {title}")
        for name, declaration in _declared(base):
            blocks += [f"### `{name}`", _description(declaration)]
            if getattr(declaration, "nests", False):
                blocks.append("It can be nested in `func.func`.")
            if options := options_of(declaration).values():
                rows = ["| Option | Values | Default | Meaning |", "| --- | --- | --- | --- |"]
                rows += [_row(declaration, option) for option in options]
                blocks.append("\n".join(rows))
    return "\n\n".join(blocks) + "\n"


def _declared(base: type) -> Iterator[tuple[str, type[Pass | Pipeline]]]:
    return ((name, found) for name, found in registered().items() if issubclass(found, base))


def _description(declaration: type) -> str:
    return inspect.getdoc(declaration) or ""


def _row(declaration: type, option: Option) -> str:
    cells = [f"`{option.name}`", ", ".join(_values(option)), _default(option)]
    return f"| {' | '.join(cells)} | {help_of(declaration, option)} |"


def _values(option: Option) -> list[str]:
    kinds = {bool: ["true", "false"], int: ["integer"]}
    return list(option.choices) or kinds.get(option.type, ["string"])


def _default(option: Option) -> str:
    if option.required:
        return "required"
    return "unset" if option.default in (None, "") else spell(option.default)


def _wrapped(text: str, indent: int) -> str:
    return textwrap.indent(textwrap.fill(text, 100 - indent, break_on_hyphens=False), " " * indent)


if __name__ == "__main__":
    sys.stdout.write(markdown())
