"""Whatever happens in a worker process, its caller goes on and can compile again."""

import os
import signal
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

from sparsewave.compiler import CompileError, workers

PRELUDE = """
import os, resource, signal, sys, threading, time
from sparsewave import sparse

def multiply():
    print(sparse.upload_csr([0, 1], [0], [2.0], (1, 1), "float32", "emulator") @ [4], flush=True)

def interrupt_at_import(module):
    '''Has the next worker send Ctrl-C to this process when it imports `module`.'''
    from sparsewave.compiler import workers
    workers.call("builtins:exec", f'''
import os, signal, sys, time
def interrupt(event, arguments):
    if event == "import" and arguments[0].endswith("{module}"):
        os.kill(os.getppid(), signal.SIGINT)
        time.sleep(600)
sys.addaudithook(interrupt)
''', {})
"""


@pytest.fixture
def run_script(tmp_path):
    def run_script(body):
        """Returns the lines that `body` prints in a new process with an empty kernel cache."""
        (script := tmp_path / "script.py").write_text(PRELUDE + body)
        variables = os.environ | {"SPARSEWAVE_CACHE_DIR": str(tmp_path / "cache")}
        for name in ("SPARSEWAVE_KERNEL_PACK", "PYTHONSAFEPATH"):
            variables.pop(name, None)
        command = [sys.executable, script]
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    return run_script


def test_a_worker_serves_the_next_call_too():
    assert workers.call("os:getpid") == workers.call("os:getpid") != os.getpid()


def test_threads_get_workers_that_run_at_the_same_time(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")  # Each end opens only when the other does.
    with ThreadPoolExecutor(1) as thread:
        reading = thread.submit(workers.call, "pathlib:Path.read_text", pipe)
        workers.call("pathlib:Path.write_text", pipe, "together")
    assert reading.result() == "together"


@pytest.mark.parametrize(
    "call, cause",
    [
        (["os:abort"], "Aborted"),
        (["ctypes:string_at", 0], "Segmentation fault"),
        (["os:_exit", 3], "exit status 3"),
    ],
)
def test_a_death_is_an_error_and_the_next_call_works(call, cause):
    with pytest.raises(CompileError, match=rf"the compiler crashed \({cause}\)"):
        workers.call(*call)
    assert workers.call("math:sqrt", 4) == 2


def test_a_worker_that_was_killed_while_idle_is_replaced():
    os.kill(killed := workers.call("os:getpid"), signal.SIGKILL)
    os.waitid(os.P_PID, killed, os.WEXITED | os.WNOWAIT)
    assert workers.call("os:getpid") != killed


def test_a_worker_follows_the_callers_environment_and_folder(tmp_path, monkeypatch):
    workers.call("os:getpid")
    monkeypatch.setenv("ROCM_PATH", "/somewhere")
    monkeypatch.chdir(tmp_path)
    assert workers.call("os:getenv", "ROCM_PATH") == "/somewhere"
    assert workers.call("os:getcwd") == str(tmp_path.resolve())


def test_warnings_output_and_exceptions_reach_the_caller(capsys):
    with pytest.warns(UserWarning, match="slow"):
        workers.call("warnings:warn", "slow")
    with pytest.warns(UserWarning, match="slower"):
        workers.call_in_fork(lambda: warnings.warn("slower", stacklevel=1))
    workers.call("os:write", 2, b"from native code")
    assert capsys.readouterr().err == "from native code"
    with pytest.raises(ValueError, match="invalid literal"):
        workers.call("builtins:int", "one")


def test_a_worker_that_cannot_start_is_an_error(run_script):
    body = """
sys.executable = "/absent"
try:
    multiply()
except sparse.SparseWaveError as error:
    print(error)
"""
    assert run_script(body) == [
        "the compiler cannot run: [Errno 2] No such file or directory: '/absent'"
    ]


def test_compiling_leaves_mlir_out_of_the_caller(run_script):
    body = "multiply(); print({'mlir', 'flydsl'} & set(sys.modules))"
    assert run_script(body) == ["[8.]", "set()"]


def test_a_full_disk_is_an_error(run_script):
    body = """
from sparsewave.compiler import workers
workers.call("resource:setrlimit", resource.RLIMIT_FSIZE, (1000, 1000))
try:
    multiply()
except sparse.SparseWaveError as error:
    print("File too large" in str(error))
multiply()
"""
    assert run_script(body) == ["True", "[8.]"]


def test_ctrl_c_while_mlir_loads_spoils_no_later_compile(run_script):
    body = """
signal.signal(signal.SIGINT, signal.default_int_handler)
interrupt_at_import("_mlirRegisterEverything")
try:
    multiply()
except KeyboardInterrupt:
    print("interrupted")
multiply()
"""
    assert run_script(body) == ["interrupted", "[8.]"]


def test_a_child_forked_during_a_compile_compiles_the_same_kernel(run_script):
    body = """
import warnings
from sparsewave.sparse import compilation
warnings.simplefilter("ignore", DeprecationWarning)  # Of a fork with threads.
is_compiling, child_ended = threading.Event(), threading.Event()
parent, compile_request = os.getpid(), compilation.compile_request

def held_back(*arguments, **keywords):
    program = compile_request(*arguments, **keywords)
    if os.getpid() == parent:
        is_compiling.set()
        child_ended.wait()
    return program

compilation.compile_request = held_back
threading.Thread(target=multiply).start()
is_compiling.wait()
if not os.fork():
    signal.alarm(100)
    multiply()
    os._exit(0)
print(os.wait()[1], flush=True)
child_ended.set()
"""
    assert run_script(body) == ["[8.]", "0", "[8.]"]


def test_a_busy_worker_ends_with_its_caller(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    job = f"import time; f = open({str(pipe)!r}, 'wb', 0); time.sleep(60); f.write(b'alive')"
    script = (
        f"from sparsewave.compiler import workers; workers.call('builtins:exec', {job!r}, {{}})"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as caller, pipe.open() as reader:
        caller.kill()
        assert reader.read() == ""


def test_a_folder_named_mlir_beside_the_script_is_not_the_toolchain(run_script, tmp_path):
    (tmp_path / "mlir").mkdir()
    (tmp_path / "mlir/kernel.mlir").touch()
    assert run_script("multiply()") == ["[8.]"]


def test_a_module_that_hides_the_toolchain_is_named(tmp_path):
    for package in ("mlir", "flydsl"):
        (tmp_path / f"{package}.py").touch()
    script = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r}); import sparsewave.compiler.ir.bindings"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=False)
    assert f"{tmp_path / 'mlir.py'} hides them" in done.stderr.decode()
