"""Compiles and runs host programs. The runner forks, so neither tool pays for its start-up."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

from sparsewave.tools import exec as exec_tool
from tests.support.run_lines import run_command

EXAMPLES = sorted(
    path
    for path in (Path(__file__).parents[2] / "examples").glob("*.mlir")
    if "// PRINTS:" in path.read_text()
)


class Outcome(NamedTuple):
    status: int
    output: str
    errors: str


@functools.cache
def lowered(text, options="chip=gfx1101", pipeline="sparsewave-to-amdgpu-pipeline"):
    words = ["sparsewave-opt", f"--{pipeline}={options}"]
    status, output, errors = run_command(words, text.encode())
    assert status == 0, errors.decode()
    return output.decode()


def execute(capfd, folder, text, *flags):
    path = folder / "program.mlir"
    path.write_text(text)
    status = exec_tool.main([str(path), "--device=emulator", *flags])
    return Outcome(status, *capfd.readouterr())


def printed_rows(output):
    """The lines of printed memrefs, without their headings."""
    return [line.rstrip() for line in output.splitlines() if "base@" not in line]


def promised_rows(example):
    return re.findall(r"^// PRINTS: (.*)$", example.read_text(), re.MULTILINE)
