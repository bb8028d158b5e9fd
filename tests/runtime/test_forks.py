"""A process forks while another of its threads is in the library. The child must not hang."""

import subprocess
import sys

PRELUDE = """
import os, signal, sys, threading, time, warnings
import numpy as np, scipy.sparse
from sparsewave import sparse

warnings.simplefilter("ignore", DeprecationWarning)  # Of a fork with threads.
M = scipy.sparse.random_array((30, 20), density=0.3, dtype="f4", rng=0)
A = sparse.upload(M, device="emulator")

def multiply(width, A=A):
    B = np.ones((20, width), "f4")
    return np.allclose(A @ B, M @ B)

def in_a_child(*widths):
    if not (child := os.fork()):
        signal.alarm(100)
        new = sparse.upload(M, device="emulator")
        os._exit(0 if all(multiply(w, each) for w in widths for each in (A, new)) else 1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])

def in_a_thread(width):
    thread = threading.Thread(target=lambda: print("thread", multiply(width), flush=True))
    thread.start()
    return thread
"""


def output_of(body):
    command = [sys.executable, "-c", PRELUDE + body]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stderr) == (0, "")
    return sorted(done.stdout.splitlines())


def test_forks_after_and_during_compiles(tmp_path, monkeypatch):
    monkeypatch.setenv("SPARSEWAVE_CACHE_DIR", str(tmp_path))
    body = """
from sparsewave.sparse import compilation
assert multiply(8)
print("after", in_a_child(8, 33), flush=True)
is_compiling, compile_request = threading.Event(), compilation.compile_request
compilation.compile_request = lambda *a, **k: is_compiling.set() or compile_request(*a, **k)
thread = in_a_thread(64)
is_compiling.wait()
time.sleep(0.05)
status = in_a_child(64, 16)
thread.join()
print("during", status)
"""
    assert output_of(body) == ["after 0", "during 0", "thread True"]


def test_a_fork_while_a_thread_is_inside_an_emulated_kernel():
    """The first call, the one that fills the launch cache, and one that it serves."""
    body = """
parent, is_inside = os.getpid(), threading.Event()

def linger(frame, event, _):
    is_kernel = frame.f_code.co_filename.endswith("emulator/scheduler.py")
    if is_kernel and os.getpid() == parent and not is_inside.is_set():
        is_inside.set()
        time.sleep(0.5)

def multiply(width, A=A):
    B = np.ones((20, width), "f4")
    return np.allclose((A @ sparse.to_device(B, device="emulator")).to_numpy(), M @ B)

threading.setprofile(linger)
for _ in range(3):
    is_inside.clear()
    thread = in_a_thread(8)
    assert is_inside.wait(100)
    status = in_a_child(8)
    thread.join()
    print("child", status, flush=True)
"""
    assert output_of(body) == ["child 0"] * 3 + ["thread True"] * 3
