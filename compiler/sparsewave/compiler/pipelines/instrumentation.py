"""Watches passes as they run: prints the IR around them, and times them."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

from sparsewave.compiler.ir.bindings import ir

Instrument = Callable[[str, ir.Operation], AbstractContextManager[None]]
"""Given a pass's name and the module, an instrument returns the context in which the pass runs."""

# A pass may run passes of its own, which are watched like any other.
_instruments = ContextVar[tuple[Instrument, ...]]("instruments", default=())


@contextmanager
def instrumented(*instruments: Instrument) -> Iterator[None]:
    """Applies `instruments`, outermost first, to each pass that runs within the block."""
    token = _instruments.set(instruments)
    try:
        yield
    finally:
        _instruments.reset(token)


@contextmanager
def around_pass(name: str, module: ir.Operation) -> Iterator[None]:
    with ExitStack() as stack:
        for instrument in _instruments.get():
            stack.enter_context(instrument(name, module))
        yield


@dataclass(frozen=True)
class PassSelection:
    """The passes of those names, or all of them."""

    names: Collection[str] = ()
    is_all: bool = False

    def __contains__(self, name: str) -> bool:
        return self.is_all or name in self.names


@dataclass(frozen=True)
class IrPrinter:
    """The instrument that gives `show` a heading and the module, around the selected passes."""

    show: Callable[[str, ir.Operation], None]
    before: PassSelection
    after: PassSelection

    @contextmanager
    def __call__(self, name: str, module: ir.Operation) -> Iterator[None]:
        if name in self.before:
            self.show(f"// -----// IR Dump Before {name} //----- //", module)
        yield
        if name in self.after:
            self.show(f"// -----// IR Dump After {name} //----- //", module)


@dataclass
class _Interval:
    name: str
    depth: int
    seconds: float = 0.0


@dataclass
class Timer:
    """The instrument that measures wall time, from its creation until its report."""

    _start: float = field(default_factory=time.perf_counter)
    _intervals: list[_Interval] = field(default_factory=list)
    _depth: int = 0

    def __call__(self, name: str, module: ir.Operation) -> AbstractContextManager[None]:
        return self.timing(name)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        interval, start = _Interval(name, self._depth), time.perf_counter()
        self._intervals.append(interval)
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            interval.seconds = time.perf_counter() - start

    def report(self) -> str:
        """Returns the times as a tree, in the layout of mlir-opt's report."""
        total = time.perf_counter() - self._start
        rest = total - sum(interval.seconds for interval in self._intervals if not interval.depth)
        rows = [*self._intervals, _Interval("Rest", 0, rest), _Interval("Total", 0, total)]
        rule = f"==={'-' * 73}==="
        lines = [rule, f"{'':25}... Execution time report ...", rule]
        lines += [f"  Total Execution Time: {total:.4f} seconds", ""]
        lines += ["  ----Wall Time----  ----Name----"]
        lines += [
            f"  {row.seconds:8.4f} ({row.seconds / total:6.1%})  {'  ' * row.depth}{row.name}"
            for row in rows
        ]
        return "\n".join(lines)
