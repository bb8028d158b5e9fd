"""A process of its own for the host program.

No exception can pass through compiled code, and that code may crash. So it runs in a child, which
can stop at any depth and leave the reporting to its parent.
"""

import ctypes
import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from multiprocessing.connection import Connection
from typing import NoReturn

from sparsewave.bundle.errors import SparseWaveError
from sparsewave.compiler.ir.diagnostics import CompileError

LIBC = ctypes.CDLL(None)

Guard = Callable[[], AbstractContextManager[None]]
"""An exception in a guarded block ends the child, and is raised in the parent."""

_SET_PARENT_DEATH_SIGNAL = 1
_LINE_BUFFERED = 1
_LIKELY_CAUSES = {
    signal.SIGSEGV: "it may have indexed out of bounds, written a constant or read device memory",
    signal.SIGABRT: "an assertion may have failed, or a buffer was freed twice",
}


class ProgramError(SparseWaveError):
    """The host program failed while it ran."""


def run_in_child(work: Callable[[Guard], None]) -> int:
    """Returns 0, or the status that the program gave to `exit`."""
    forking = multiprocessing.get_context("fork")
    errors, report = forking.Pipe(duplex=False)
    child = forking.Process(target=_child, args=(work, report))
    child.start()
    report.close()
    try:
        raise errors.recv()
    except EOFError:
        child.join()
    finally:
        child.kill()
        child.join()
        errors.close()
    status = child.exitcode or 0
    if status == -signal.SIGPIPE:
        raise BrokenPipeError
    if status < 0:
        cause = _LIKELY_CAUSES.get(signal.Signals(-status))
        death = f"the host program died of {signal.Signals(-status).name}"
        raise ProgramError(f"{death}: {cause}" if cause else death)
    return status


def write_output(text: str) -> None:
    """Writes through C's `stdout`, in order with what the program prints by itself."""
    data = text.encode("latin-1")  # An i8 prints as the byte that it is.
    LIBC.fwrite(data, ctypes.c_size_t(1), ctypes.c_size_t(len(data)), _stdout())


def exit_child(status: int) -> NoReturn:
    """Stands for C's `exit`, which would run the handlers of the parent's libraries."""
    sys.stderr.flush()
    if LIBC.fflush(None) or LIBC.ferror(_stdout()):
        raise ProgramError("cannot write the program's output")
    os._exit(status)


def _stdout() -> ctypes.c_void_p:
    return ctypes.c_void_p.in_dll(LIBC, "stdout")


def _child(work: Callable[[Guard], None], report: Connection) -> None:
    LIBC.prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))
    for number in (signal.SIGINT, signal.SIGPIPE, *_LIKELY_CAUSES):
        signal.signal(number, signal.SIG_DFL)
    # So that a crash loses no finished line.
    LIBC.setvbuf(_stdout(), None, _LINE_BUFFERED, ctypes.c_size_t(0))

    @contextmanager
    def guard() -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 (each is raised again in the parent)
            LIBC.fflush(None)
            report.send(_portable(error))
            os._exit(1)

    with guard():
        work(guard)
        exit_child(0)


def _portable(error: Exception) -> Exception:
    """An equivalent of `error` that survives pickling."""
    if isinstance(error, CompileError | OSError):
        return error
    if isinstance(error, SparseWaveError):
        return ProgramError(str(error))
    if isinstance(error, MemoryError):
        return MemoryError(str(error))
    return RuntimeError("".join(traceback.format_exception(error)))
