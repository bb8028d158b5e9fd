"""Source files, and the way back to them from MLIR's locations."""

from __future__ import annotations

import bisect
import os
import re
import weakref
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # A process without MLIR receives positions from the compiler's workers.
    from sparsewave.compiler.ir.bindings import ir


class Position(NamedTuple):
    """A place in a file. Lines and columns count from 1."""

    file: str
    line: int
    column: int
    text: str | None = None
    """The whole line, if the file is at hand."""

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True)
class SourceText:
    """A file, or the part of it that begins at `first_line`."""

    text: str
    name: str
    first_line: int = 1

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(newline.end() for newline in re.finditer("\n", self.text))]

    def line(self, index: int) -> str:
        start = self.line_starts[index]
        end = self.text.find("\n", start)
        return self.text[start : None if end < 0 else end].removesuffix("\r")

    def position(self, offset: int) -> Position:
        index = bisect.bisect_right(self.line_starts, offset) - 1
        column = offset - self.line_starts[index] + 1
        return Position(self.name, self.first_line + index, column, self.line(index))


class Origin(NamedTuple):
    """Where the translated text from `start` onwards came from."""

    start: int
    source_offset: int
    copied: bool
    """Whether the text is the source's own. If not, all of it stands for `source_offset`."""


@dataclass(frozen=True)
class Translation:
    """The text that MLIR parses in place of a source."""

    source: SourceText
    result: SourceText
    origins: Sequence[Origin]

    def position(self, line: int, byte_column: int) -> Position:
        """Returns the place in the source that MLIR's line and column in the result stand for."""
        index = min(line - self.result.first_line, len(self.result.line_starts) - 1)
        before = self.result.line(index).encode()[: max(byte_column - 1, 0)]
        offset = self.result.line_starts[index] + len(before.decode(errors="ignore"))
        origin = self.origins[bisect.bisect_right(self.origins, offset, key=lambda o: o.start) - 1]
        return self.source.position(origin.source_offset + origin.copied * (offset - origin.start))


# MLIR gives one name to all text that it parses from memory. So the texts of a context are told
# apart by their lines: each is parsed as if it followed the one before.
IN_MEMORY = "-"
WRITTEN_AS_IN_MEMORY = "<->"
"""A source may hold locations of that name itself. MLIR is given this one in its place."""
_TRANSLATIONS: weakref.WeakKeyDictionary[ir.Context, list[Translation]]
_TRANSLATIONS = weakref.WeakKeyDictionary()

# MLIR 19's bindings show the parts of a location only by printing it.
_FILE_LOCATION = re.compile(r'"((?:[^"\\]|\\.)*)":(\d+):(\d+)')
_OWN_LOCATION = re.compile(rf'"({IN_MEMORY}|{WRITTEN_AS_IN_MEMORY})":(\d+):(\d+)')


def register(source: SourceText, translated: str, origins: Sequence[Origin]) -> str:
    """Returns the text for MLIR to parse, and lets `position_of` map its locations to `source`."""
    from sparsewave.compiler.ir.bindings import ir

    earlier = _TRANSLATIONS.setdefault(ir.Context.current, [])
    lines = sum(len(translation.result.line_starts) for translation in earlier)
    earlier.append(Translation(source, SourceText(translated, IN_MEMORY, lines + 1), origins))
    return "\n" * lines + translated


def position_of(location: ir.Location) -> Position | None:
    """Returns the first place in a file that `location` mentions."""
    found = _FILE_LOCATION.search(str(location))
    return _position(found, location.context) if found else None


def with_source_locations(printed: str, context: ir.Context) -> str:
    """Returns text that MLIR printed, with each location moved from a translation to its source."""
    from sparsewave.compiler.ir.bindings import ir

    def relocated(found: re.Match[str]) -> str:
        position = _position(found, context)
        if position is None:
            return found[0]
        file = ir.StringAttr.get(os.fsencode(position.file), context)
        return f"{file}:0:0" if found[2] == "0" else f"{file}:{position.line}:{position.column}"

    return _OWN_LOCATION.sub(relocated, printed)


def _position(found: re.Match[str], context: ir.Context) -> Position | None:
    file, line, column = found[1], int(found[2]), int(found[3])
    if file != IN_MEMORY:
        return Position(IN_MEMORY if file == WRITTEN_AS_IN_MEMORY else file, line, column)
    translations = _TRANSLATIONS.get(context, [])
    for translation in reversed(translations):
        if line >= translation.result.first_line:
            return translation.position(line, column)
    # The module that MLIR wraps around loose operations is on line 0.
    return translations[-1].source.position(0) if translations else None
