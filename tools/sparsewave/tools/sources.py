"""Reads the MLIR that a tool is given, as text or as bytecode."""

import resource
from functools import partial
from pathlib import Path

from sparsewave.bundle.errors import InputError
from sparsewave.compiler.dialect.syntax import bytecode
from sparsewave.compiler.ir.diagnostics import CompileError
from sparsewave.compiler.ir.source import SourceText
from sparsewave.compiler.workers import call_in_fork
from sparsewave.tools import cli

_SPARE_MEMORY = 256 << 20
_MEMORY_PER_BYTE = 256


def read_source(path: str) -> SourceText:
    """Returns the text of `path`, or of standard input for `-`. Bytecode is disassembled."""
    name, data = "<stdin>" if path == "-" else path, cli.read_input(path)
    if not data.startswith(bytecode.MAGIC):
        # Bytes that are not UTF-8 are kept, for the parser to point at.
        return SourceText(data.decode("utf-8-sig", errors="surrogateescape"), name)
    try:
        return SourceText(call_in_fork(partial(_disassemble_within_limit, data)), name)
    except CompileError as error:
        notes = "".join(f" ({note.message})" for note in error.diagnostics[0].notes)
        raise InputError(
            f"cannot read the bytecode in {name}, which is damaged or from another version of "
            f"MLIR: {error.message}{notes}"
        ) from None


def _disassemble_within_limit(data: bytes) -> str:
    """Limits this process's memory first, since MLIR allocates whatever a damaged count asks."""
    pages = int(Path("/proc/self/statm").read_text().split()[0])
    limit = pages * resource.getpagesize() + _SPARE_MEMORY + _MEMORY_PER_BYTE * len(data)
    soft, hard = resource.getrlimit(resource.RLIMIT_AS)
    if soft == resource.RLIM_INFINITY or limit < soft:
        resource.setrlimit(resource.RLIMIT_AS, (limit, hard))
    return bytecode.disassemble(data)
