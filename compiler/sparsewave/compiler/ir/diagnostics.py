"""Errors that point into the source."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sparsewave.bundle.errors import SparseWaveError
from sparsewave.compiler.ir.source import Position, position_of

if TYPE_CHECKING:  # A process without MLIR receives these errors from the compiler's workers.
    from sparsewave.compiler.ir.bindings import ir

_SHOWN_COLUMNS = 400
"""Of a longer line, only this much on each side of the caret is shown."""
_UNPRINTABLE = re.compile("[\x00-\x08\x0a-\x1f\x7f\ud800-\udfff]")


@dataclass(frozen=True)
class Diagnostic:
    """An error, a warning, a remark or a note, which prints as MLIR's do."""

    severity: str
    message: str
    position: Position | None = None
    notes: tuple[Diagnostic, ...] = ()

    def __str__(self) -> str:
        place = f"{self.position}: " if self.position else ""
        lines = [f"{place}{self.severity}: {self.message}", *self._excerpt(), *map(str, self.notes)]
        return "\n".join(lines)

    def _excerpt(self) -> list[str]:
        if self.position is None or self.position.text is None:
            return []
        caret = self.position.column - 1
        start = max(caret - _SHOWN_COLUMNS, 0)
        line = _UNPRINTABLE.sub("?", self.position.text[start : caret + _SHOWN_COLUMNS])
        return [line, re.sub(r"[^\t]", " ", line[: caret - start]) + "^"]


class CompileError(SparseWaveError):
    """The input cannot be compiled. `diagnostics` holds this error, then any that came with it."""

    def __init__(
        self,
        message: str,
        location: ir.Location | Position | None = None,
        notes: Sequence[Diagnostic] = (),
        others: Sequence[Diagnostic] = (),
    ) -> None:
        super().__init__(message)
        self.message = message
        self.position = location if isinstance(location, Position | None) else position_of(location)
        self.diagnostics = (Diagnostic("error", message, self.position, tuple(notes)), *others)

    def __str__(self) -> str:
        text = "\n".join(map(str, self.diagnostics))
        return text if self.position else text.removeprefix("error: ")


def op_error(op: ir.Operation, message: str, *notes: Diagnostic) -> CompileError:
    return CompileError(f"'{op.operation.name}' op {message}", op.location, notes)


def note(message: str, location: ir.Location) -> Diagnostic:
    return Diagnostic("note", message, position_of(location))
