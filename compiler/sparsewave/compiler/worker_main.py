"""What a compiler's worker process runs. `workers.py` is the parent's side.

A worker has three pipes: a connection for jobs and messages, one for what native code prints, and
a lifeline that the parent holds open and never writes to.
"""

import faulthandler
import fcntl
import io
import os
import pkgutil
import resource
import select
import signal
import sys
import tempfile
import traceback
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import NoReturn

from sparsewave.bundle.errors import SparseWaveError
from sparsewave.compiler.ir import activity


@dataclass(frozen=True)
class WorkerJob:
    """A call of `module:function`, with the state of the parent that it depends on."""

    function: str
    arguments: Sequence[object]
    keywords: Mapping[str, object]
    environment: Mapping[str, str]
    folder: str | None

    def __call__(self) -> object:
        os.environ.clear()
        # Otherwise NumPy starts a thread for each core in each worker.
        os.environ.update(self.environment, OPENBLAS_NUM_THREADS="1")
        tempfile.tempdir = None
        os.chdir(self.folder or os.sep)
        return pkgutil.resolve_name(self.function)(*self.arguments, **self.keywords)


def serve(connection: int, lifeline: int) -> NoReturn:
    """Runs the parent's jobs until the parent ends."""
    parent = _attach(connection, lifeline)
    # flydsl imports PyTorch if it can, which takes seconds.
    sys.modules["torch"] = None  # type: ignore[assignment]
    while True:
        _answer(parent, parent.recv())


def serve_once(job: Callable[[], object], connection: int, lifeline: int, output: int) -> NoReturn:
    """Runs one job in a forked process, which must never return into its parent's code."""
    try:
        os.dup2(output, 2)
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        _answer(_attach(connection, lifeline), job)
    finally:
        os._exit(1)


def _attach(connection: int, lifeline: int) -> Connection:
    # The kernel kills this process when the lifeline closes, even deep in native code.
    # PR_SET_PDEATHSIG would do so as soon as the thread that started it ends.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETSIG, signal.SIGKILL)
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    closing = select.poll()
    closing.register(lifeline)
    if closing.poll(0):
        os._exit(1)
    faulthandler.disable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

    parent = Connection(connection)

    class Forwarded(io.TextIOBase):
        def write(self, text: str) -> int:
            parent.send(("text", text))
            return len(text)

    sys.stderr = Forwarded()
    activity.listener = lambda current: parent.send(("activity", current))
    warnings.simplefilter("always", UserWarning)  # The parent's filters decide.
    warnings.showwarning = lambda message, *_: parent.send(("warning", message))
    return parent


def _answer(parent: Connection, job: Callable[[], object]) -> None:
    try:
        parent.send(("end", (job(), None)))
    except SparseWaveError as error:
        parent.send(("end", (None, error)))
    except Exception as error:  # noqa: BLE001 (each is raised again in the parent)
        # The parent could not unpickle one of MLIR's exceptions without loading MLIR.
        portable = error if type(error).__module__ == "builtins" else RuntimeError(str(error))
        portable.add_note(f"In the compiler's worker process:\n{traceback.format_exc()}")
        parent.send(("end", (None, portable)))
