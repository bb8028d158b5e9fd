"""A code object's instructions as lines of text, from either of two sources."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple


class Line(NamedTuple):
    address: int
    text: str
    following: int
    """The next line's address."""
    target: int | None = None
    """Where a branch leads."""

    def __str__(self) -> str:
        return f"'{self.text}' at {self.address:#x}"


@dataclass(frozen=True)
class Listing:
    lines: Mapping[int, Line]
    """By address."""
    symbols: Mapping[str, int]
    image: bytes
    """What the code finds relative to its program counter."""


def is_branch(text: str) -> bool:
    return text.startswith(("s_branch", "s_cbranch"))
