"""`// expected-error {{message}}` and its kin, by which a test states the diagnostics it causes."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sparsewave.compiler.ir.diagnostics import CompileError, Diagnostic
from sparsewave.compiler.ir.source import Position, SourceText

_EXPECTATION = re.compile(
    r"expected-(?P<severity>error|warning|remark|note)(?P<regex>-re)? *"
    r"(?:@(?P<place>[+-][0-9]{1,9}|above|below|unknown))? *\{\{(?P<message>.*)\}\}\s*$"
)


@dataclass(frozen=True)
class _Expectation:
    severity: str
    message: str
    pattern: re.Pattern[str]
    line: int | None
    """None for a diagnostic with no location."""
    written_at: Position

    def matches(self, diagnostic: Diagnostic) -> bool:
        position = diagnostic.position
        line = position.line if position and position.file == self.written_at.file else None
        is_at_place = (diagnostic.severity, line) == (self.severity, self.line)
        return is_at_place and self.pattern.search(diagnostic.message) is not None


def mismatches(source: SourceText, reported: Sequence[Diagnostic]) -> list[Diagnostic]:
    """Returns an error for each unexpected diagnostic, and each expected one that did not come."""
    expectations = list(_expectations(source))
    met, errors = set(), []
    for diagnostic in (each for top in reported for each in (top, *top.notes)):
        matching = [expected for expected in expectations if expected.matches(diagnostic)]
        met.update([expected for expected in matching if expected not in met][:1])
        if not matching:
            message = f"unexpected {diagnostic.severity}: {diagnostic.message}"
            errors.append(Diagnostic("error", message, diagnostic.position))
    for expected in expectations:
        if expected not in met:
            message = f'expected {expected.severity} "{expected.message}" was not produced'
            errors.append(Diagnostic("error", message, expected.written_at))
    return errors


def _expectations(source: SourceText) -> Iterator[_Expectation]:
    found = [_EXPECTATION.search(source.line(index)) for index in range(len(source.line_starts))]
    for index, match in enumerate(found):
        if match is None:
            continue
        written_at = source.position(source.line_starts[index] + match.start())
        target = index
        if match["place"] in ("above", "below"):  # The nearest line that expects nothing itself.
            while 0 <= target < len(found) and found[target]:
                target += 1 if match["place"] == "below" else -1
        elif match["place"] not in (None, "unknown"):
            target += int(match["place"])
        line = None if match["place"] == "unknown" else source.first_line + target
        pattern = _pattern(match["message"], bool(match["regex"]), written_at)
        yield _Expectation(match["severity"], match["message"], pattern, line, written_at)


def _pattern(message: str, has_regexes: bool, written_at: Position) -> re.Pattern[str]:
    """Compiles an expected message. With `-re`, its parts in double braces are regexes."""
    parts = re.split(r"\{\{(.*?)\}\}", message) if has_regexes else [message]
    try:
        return re.compile(
            "".join(f"(?:{part})" if at % 2 else re.escape(part) for at, part in enumerate(parts))
        )
    except re.error as error:
        raise CompileError(f"invalid regular expression: {error.msg}", written_at) from None
