"""MLIR contexts, and the diagnostics that MLIR reports in them."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sparsewave.compiler.ir.bindings import ir
from sparsewave.compiler.ir.diagnostics import CompileError, Diagnostic
from sparsewave.compiler.ir.source import position_of

_listener: ContextVar[Callable[[Diagnostic], None] | None] = ContextVar("listener", default=None)


@contextmanager
def new_context(on_warning: Callable[[Diagnostic], None] | None = None) -> Iterator[ir.Context]:
    """Enters a fresh context and an unknown location. `on_warning` hears remarks too."""
    context = ir.Context()
    # The bindings cannot register a dialect, so ours is held as unregistered operations.
    context.allow_unregistered_dialects = True
    # A worker thread that reports a diagnostic would wait forever for Python's lock.
    context.enable_multithreading(False)

    def hear(reported: ir.Diagnostic) -> bool:
        if on_warning:
            on_warning(_converted(reported))
        return True  # An error that nobody takes can abort the process.

    token = _listener.set(on_warning)
    try:
        with context, ir.Location.unknown(), context.attach_diagnostic_handler(hear):
            yield context
    finally:
        _listener.reset(token)


def warn(message: str, location: ir.Location) -> None:
    """Gives the context's `on_warning` a warning. Without one, it becomes a warning of Python's."""
    position = position_of(location)
    if listener := _listener.get():
        listener(Diagnostic("warning", message, position))
    else:
        warnings.warn(f"{position}: {message}" if position else message, stacklevel=2)


@contextmanager
def located_errors(context: ir.Context) -> Iterator[None]:
    """Raises the errors that MLIR reports within the block as one `CompileError`."""
    errors = []

    def collect(reported: ir.Diagnostic) -> bool:
        is_error: bool = reported.severity == ir.DiagnosticSeverity.ERROR
        if is_error:
            errors.append(_converted(reported))
        return is_error

    context.emit_error_diagnostics = True
    try:
        with context.attach_diagnostic_handler(collect):
            yield
    except ir.MLIRError as failure:
        errors = errors or [Diagnostic("error", failure.message)]
    finally:
        context.emit_error_diagnostics = False
    if errors:
        first, *others = errors
        raise CompileError(first.message, first.position, first.notes, others)


def registered_dialects() -> list[str]:
    """Returns the names of MLIR's dialects. Only the error about an unknown one lists them."""
    with new_context() as context:
        context.allow_unregistered_dialects = False
        try:
            ir.Module.parse("unknown.operation")
        except ir.MLIRError as error:
            listing = error.error_diagnostics[0].notes[0].message
    return re.findall(r"(\w+)(?:,| ;)", listing)


def _converted(reported: ir.Diagnostic) -> Diagnostic:
    notes = map(_converted, reported.notes)
    try:
        message = str(reported.message)
    except UnicodeDecodeError as error:  # It quotes a string from the input.
        message = bytes(error.object).decode(errors="backslashreplace")
    except RuntimeError:  # The same in MLIR 24, whose bindings drop the bytes.
        message = "MLIR's message quotes bytes that are not UTF-8"
    return Diagnostic(
        reported.severity.name.lower(),
        message,
        position_of(reported.location),
        # That note would show the operation as MLIR holds it, not as it was written.
        tuple(note for note in notes if not note.message.startswith("see current operation")),
    )
