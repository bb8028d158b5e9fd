"""Runs the shell lines of a `.mlir` test or of the manual.

A line is a pipe of commands, each with `not` before it if it must fail, and with `2>&1`,
`> FILE` and `< FILE`. The project's own tools run in this process, which saves their start-up.
"""

import contextlib
import importlib
import io
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

from sparsewave.compiler.ir.bindings import TOOLCHAIN

# Its host code writes to the process's own output.
OWN_PROCESS = {"sparsewave-exec"}


def run_lines(path):
    """The file's `RUN:` lines. One that ends in a backslash continues on the next."""
    parts = re.findall(r"^\s*// RUN:(.*)$", path.read_text(), re.MULTILINE)
    return re.sub(r"\\\s*\n", " ", "\n".join(parts)).splitlines()


def missing_features(path):
    """What the file's `REQUIRES:` lines name and this machine lacks: `llvm-19`, or a program."""
    lines = re.findall(r"^\s*// REQUIRES:(.*)$", path.read_text(), re.MULTILINE)
    wanted = re.findall(r"[^\s,]+", " ".join(lines))
    return [name for name in wanted if name != f"llvm-{TOOLCHAIN.llvm_version}" and not which(name)]


def which(program):
    # conda-forge keeps LLVM's test tools off the PATH.
    beside = shutil.which("llvm-objdump") or sys.executable
    hidden = Path(beside).resolve().parent.parent / "libexec" / "llvm"
    return shutil.which(program) or shutil.which(program, path=hidden)


def run_pipe(line):
    """What the last command printed. Fails if any command ends otherwise than it should."""
    data = b""
    for words in _commands(line):
        must_fail = words[0] == "not"
        words = words[must_fail:]
        merges = "2>&1" in words
        words = [word for word in words if word != "2>&1"]
        source, target = _redirection(words, "<"), _redirection(words, ">")
        given = Path(source).read_bytes() if source else data
        status, data, errors = run_command(words, given)
        if merges:
            data = errors + data
        if target:
            Path(target).write_bytes(data)
            data = b""
        report = f"{line}\n{words[0]} ended with status {status}\n{errors.decode(errors='replace')}"
        assert status > 0 if must_fail else status == 0, report
    return data.decode(errors="replace")


def run_command(words, data=b""):
    """The status, the output and the error output."""
    name, *arguments = words
    module = name.replace("-", "_").replace("sparsewave_", "sparsewave.tools.")
    if name.startswith("sparsewave-") and name not in OWN_PROCESS:
        return _call(importlib.import_module(module).run, words, data)
    command = [sys.executable, "-m", module] if name in OWN_PROCESS else [which(name) or name]
    done = subprocess.run([*command, *arguments], input=data, capture_output=True, check=False)
    return done.returncode, done.stdout, done.stderr


def _call(entry_point, words, data):
    stdin, stdout, stderr = (
        io.TextIOWrapper(io.BytesIO(held), "utf-8", "backslashreplace", write_through=True)
        for held in (data, b"", b"")
    )
    with (
        mock.patch.multiple(sys, argv=list(map(str, words)), stdin=stdin),
        contextlib.redirect_stdout(stdout),
        contextlib.redirect_stderr(stderr),
    ):
        try:
            entry_point()
        except SystemExit as ending:
            return ending.code, stdout.buffer.getvalue(), stderr.buffer.getvalue()
    raise AssertionError(f"{words[0]} returned without a status")


def _commands(line):
    commands = [[]]
    for word in shlex.split(line):
        if word == "|":
            commands.append([])
        else:
            commands[-1].append(word)
    return commands


def _redirection(words, symbol):
    """Takes `symbol FILE` out of `words`, and returns the file."""
    if symbol not in words:
        return None
    at = words.index(symbol)
    file = words[at + 1]
    del words[at : at + 2]
    return file
