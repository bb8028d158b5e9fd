"""Input past a limit is refused quickly and in little memory, by the whole process."""

import gzip
import os
import subprocess
import sys

import pytest

from sparsewave.tools.cli import MAX_INPUT_BYTES

BANNER = b"%%MatrixMarket matrix coordinate real general\n"
SECONDS, BYTES = 2, 2 * 10**9


def cost_of_refusing(tool, path, message):
    """CPU seconds, which other work on the machine hardly changes, and peak bytes."""
    command = [sys.executable, "-m", f"sparsewave.tools.{tool}", path]
    command += ["--device=emulator"] * (tool != "opt")
    with subprocess.Popen(command, stderr=subprocess.PIPE) as child:
        errors = child.stderr.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    assert os.waitstatus_to_exitcode(status) == 1
    assert message in errors
    assert len(errors) < 2000
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


@pytest.fixture(scope="module")
def start_up(tmp_path_factory):
    """Not counted: it depends on the toolchain, and on whether Python's bytecode is cached."""
    missing = tmp_path_factory.mktemp("limits") / "missing"
    return {tool: cost_of_refusing(tool, missing, "No such file")[0] for tool in ("opt", "run")}


def bomb(start, filler):
    return gzip.compress(start) + gzip.compress(filler * 2**20) * 2**13


@pytest.mark.parametrize(
    "tool, contents, message",
    [
        ("opt", lambda: b"module {" * 2**22, "deeper than the limit"),
        ("opt", lambda: b"\0\1" * 2**24, "not UTF-8 text"),
        ("run", lambda: BANNER + b"9 9 1000000000000\n1 1 1\n", "GiB of memory"),
        ("run", lambda: bomb(BANNER + b"9 9 1000000\n", b"% \n"), "text is past the limit"),
    ],
    ids=["nesting", "binary", "declared size", "decompressed size"],
)
def test_refusal(tmp_path, start_up, tool, contents, message):
    (tmp_path / "input").write_bytes(contents())
    seconds, peak = cost_of_refusing(tool, tmp_path / "input", message)
    print(f"{seconds:.2f} s, of which {start_up[tool]:.2f} to start; {peak / 2**20:.0f} MiB")
    assert seconds - start_up[tool] < SECONDS
    assert peak < BYTES


def test_endless_input(start_up):
    seconds, peak = cost_of_refusing("opt", "/dev/zero", f"limit of {MAX_INPUT_BYTES >> 20} MiB")
    print(f"{seconds:.2f} s; {peak / 2**20:.0f} MiB")
    assert seconds - start_up["opt"] < SECONDS
    assert peak < BYTES
