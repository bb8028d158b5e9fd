"""The optional programs that SPIR-V tests need. Without one a test skips, except in CI."""

import os
import subprocess

import pytest

from sparsewave.bundle import spirv
from sparsewave.compiler.backends.spirv.grammar import Op
from sparsewave.runtime.devices import DeviceError, open_device
from sparsewave.tools.compiling.programs import ExternalProgram


def _lack(reason):
    (pytest.fail if os.environ.get("SPARSEWAVE_REQUIRE_SPIRV") else pytest.skip)(reason)


def need(name):
    """The path of a program."""
    return ExternalProgram(name, "", "", None).path() or _lack(f"{name} is not installed")


def opencl_device():
    try:
        return open_device("opencl").name
    except DeviceError as error:
        _lack(str(error))


def lines_of(code):
    """The files, lines and columns that the module points at."""
    instructions = spirv.instructions_of(code)
    files = spirv.strings_of(instructions)
    return {(files[words[0]], *words[1:]) for opcode, words in instructions if opcode == Op.Line}


def _output_of(name, code):
    done = subprocess.run([need(name), "-"], input=code, capture_output=True)
    assert done.returncode == 0, (done.stdout + done.stderr).decode()
    return done.stdout.decode()


def validate(code):
    assert not _output_of("spirv-val", code)


def disassembled(code):
    validate(code)
    return _output_of("spirv-dis", code)
