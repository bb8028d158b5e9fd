"""Runs the compiler in worker processes, since MLIR and LLVM can crash or end their process.

The library calls fresh interpreters that serve many requests, and never loads MLIR itself. A tool,
which has MLIR loaded already, forks a worker for one job.
"""

import atexit
import contextlib
import os
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from multiprocessing.connection import Pipe, wait
from typing import Any, TypeVar, cast

from sparsewave.bundle.errors import SparseWaveError
from sparsewave.compiler import worker_main
from sparsewave.compiler.ir.activity import Activity
from sparsewave.compiler.ir.diagnostics import CompileError

_T = TypeVar("_T")

_MOST_IDLE = 4
_QUOTED_LINES = 10
_BOOTSTRAP = (
    "import sys; sys.path[:] = sys.argv[3:]; "
    f"from {worker_main.__name__} import serve; serve(*map(int, sys.argv[1:3]))"
)

_lock = threading.RLock()
"""This lock is held while a worker starts or forks, so that no fork copies an unlisted pipe."""
_running: set["_Worker"] = set()
_idle: list["_Worker"] = []


def call(function: str, *arguments: object, **keywords: object) -> Any:
    """Returns what `module:function` returns in a worker. Any thread may call."""
    job = worker_main.WorkerJob(function, arguments, keywords, dict(os.environ), _folder())
    try:
        worker = _idle_worker() or _Worker(_spawn)
        try:
            return worker.result(job)
        finally:
            if worker.is_reusable and len(_idle) < _MOST_IDLE:
                _idle.append(worker)
            else:
                worker.stop()
    except OSError as error:  # Such as a full temporary folder, or too many processes.
        raise CompileError(f"the compiler cannot run: {error}") from None


def call_in_fork(function: Callable[[], _T]) -> _T:
    """Returns what `function` returns in a copy of this process."""

    def fork(connection: int, lifeline: int, output: int) -> int:
        with warnings.catch_warnings():
            # Python warns of other threads, whose locks the child does not use.
            warnings.simplefilter("ignore", DeprecationWarning)
            return os.fork() or worker_main.serve_once(function, connection, lifeline, output)

    worker = _Worker(fork)
    try:
        return cast(_T, worker.result())
    finally:
        worker.stop()


class _Worker:
    """A worker process, as its parent sees it."""

    def __init__(self, start: Callable[[int, int, int], int]) -> None:
        """Starts a worker.

        `start` takes its ends of the three pipes, and returns its process ID.
        """
        self.is_reusable = False
        self._pid: int | None = None
        with _lock:
            self._output, output = Pipe(duplex=False)
            self.connection, connection = Pipe()
            lifeline, self._lifeline = Pipe(duplex=False)
            _running.add(self)
            with connection, lifeline, output:
                try:
                    self._pid = start(connection.fileno(), lifeline.fileno(), output.fileno())
                except BaseException:
                    self.disown()
                    raise

    def result(self, job: worker_main.WorkerJob | None = None) -> Any:
        """Waits for the job's end, and passes on its warnings, its output and its exception."""
        self.is_reusable = False
        activity, output = Activity(), bytearray()
        if job:
            with contextlib.suppress(ConnectionError):  # The next read reports the death.
                self.connection.send(job)
        while True:
            wait([self.connection, self._output])
            has_message = self.connection.poll()
            # Read second, so that all that the worker wrote before a message or its death is here.
            while self._output.poll() and (data := os.read(self._output.fileno(), 1 << 16)):
                output += data
            if not has_message:
                continue
            try:
                kind, value = self.connection.recv()
            except (EOFError, OSError):
                raise self._death(activity, output) from None
            if kind == "activity":
                activity = value
            elif kind == "warning":
                warnings.warn(value, stacklevel=1)
            elif kind == "text":
                print(value, end="", file=sys.stderr)
            elif kind == "end":
                break
        if output:
            print(output.decode(errors="replace"), end="", file=sys.stderr)
        result, error = value
        self.is_reusable = error is None or isinstance(error, SparseWaveError)
        if error:
            raise error
        return result

    def _death(self, activity: Activity, output: bytearray) -> CompileError:
        status = self.stop()
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        lines = output.decode(errors="replace").splitlines()[-_QUOTED_LINES:]
        said = "".join(f"\n  {line}" for line in lines if line.strip())
        return CompileError(f"{activity.name} crashed ({cause}){said}", activity.position)

    def stop(self) -> int:
        """Kills the process unless it has ended, and returns its exit code."""
        pid, status = self._pid, 0
        with contextlib.suppress(ProcessLookupError, ChildProcessError):  # SIGCHLD is ignored.
            if pid:
                os.kill(pid, signal.SIGKILL)
                status = os.waitpid(pid, 0)[1]
        self.disown()
        return os.waitstatus_to_exitcode(status)

    def disown(self) -> None:
        """Closes this process's ends of the pipes. The worker dies when no process holds them."""
        with _lock:
            self._pid = None
            _running.discard(self)
            for pipe in (self.connection, self._output, self._lifeline):
                pipe.close()


def _idle_worker() -> _Worker | None:
    with _lock:
        while _idle:
            worker = _idle.pop()
            if not worker.connection.poll():
                return worker
            worker.stop()  # Something killed it while it was idle.
    return None


def _spawn(connection: int, lifeline: int, output: int) -> int:
    """Starts a fresh interpreter as a worker, and returns its process ID.

    `multiprocessing` would import `__main__` again, and refuses daemonic processes.
    """
    path = [os.path.realpath(entry) for entry in sys.path if entry or _folder()]
    process = subprocess.Popen(
        [sys.executable, "-P", "-c", _BOOTSTRAP, str(connection), str(lifeline), *path],
        stdin=subprocess.DEVNULL,
        stdout=output,
        stderr=output,
        pass_fds=(connection, lifeline),
        process_group=0,  # Ctrl-C is for the parent to handle.
    )
    process.returncode = 0  # `_Worker` waits for the process, so `Popen` must not.
    return process.pid


def _folder() -> str | None:
    """Returns the current folder, or None if it was deleted."""
    with contextlib.suppress(OSError):
        return os.path.realpath(os.curdir)
    return None


def _disown_all() -> None:
    """Drops the parent's workers in a forked child, which must neither use nor keep them alive."""
    for worker in list(_running):
        worker.disown()
    _idle.clear()
    _lock.release()


@atexit.register
def _stop_idle() -> None:
    while worker := _idle_worker():
        worker.stop()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_disown_all)
