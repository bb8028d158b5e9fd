"""LLVM ends the process when features that a user chose leave it without an instruction."""

import faulthandler
import os
import resource
import warnings
from typing import NoReturn

from sparsewave.compiler.ir.bindings import ir, passmanager
from sparsewave.compiler.ir.diagnostics import CompileError

_STANDARD_ERROR = 2


def rehearse_code_generation(features: str, module: ir.Operation) -> None:
    """Generates the code in a copy of this process, and raises if that does not survive."""
    reader, writer = os.pipe()
    with warnings.catch_warnings():
        # Python warns of other threads, whose locks the child does not use.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if not child:
        _generate(module, messages=writer)
    os.close(writer)
    with os.fdopen(reader, errors="replace") as messages:
        reasons = [line.strip() for line in messages if line.startswith("LLVM ERROR: ")]
    if os.waitpid(child, 0)[1]:
        reason = reasons[0].removeprefix("LLVM ERROR") if reasons else ""
        raise CompileError(f"LLVM cannot compile the kernels with features '{features}'{reason}")


def _generate(module: ir.Operation, messages: int) -> NoReturn:
    try:
        os.dup2(messages, _STANDARD_ERROR)
        faulthandler.disable()
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        text = "builtin.module(gpu-module-to-binary{format=isa})"
        passmanager.PassManager.parse(text).run(module)
    finally:
        os._exit(0)  # An ordinary error will come again, with its location.
