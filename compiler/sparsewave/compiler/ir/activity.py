"""What the compiler is doing, so that a crash in native code can be given a pass and a location."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from sparsewave.compiler.ir.source import Position


class Activity(NamedTuple):
    name: str = "the compiler"
    position: Position | None = None


listener: Callable[[Activity], None] | None = None
"""A worker process sets this, to tell its parent of each change."""
_current = ContextVar("activity", default=Activity())  # noqa: B039 (it is immutable)


@contextmanager
def working_on(name: str, position: Position | None) -> Iterator[None]:
    token = _current.set(Activity(name, position))
    _announce()
    try:
        yield
    finally:
        _current.reset(token)
        _announce()


def _announce() -> None:
    if listener:
        listener(_current.get())
