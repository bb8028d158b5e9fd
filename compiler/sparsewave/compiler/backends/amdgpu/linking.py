"""Turns each `gpu.module` into a linked code object, with lld or without."""

import os
import shutil
import tempfile
from pathlib import Path

from sparsewave.bundle.code_object import read_code_object
from sparsewave.bundle.llvm_tools import MissingToolError, find_linker
from sparsewave.compiler.backends.amdgpu.linker import link
from sparsewave.compiler.ir.bindings import gpu, ir, passmanager
from sparsewave.compiler.ir.context import located_errors
from sparsewave.compiler.ir.diagnostics import CompileError, op_error
from sparsewave.compiler.ir.operations import find, integer_attribute
from sparsewave.compiler.transforms.launches import members, symbol_of

_LINKER = Path("llvm/bin/ld.lld")
_PROTECTED = 2  # MLIR's number for that visibility.
_ROCM_VARIABLES = ("ROCM_PATH", "ROCM_ROOT", "ROCM_HOME")
# MLIR shows its object file to nothing but a linker, as `ld.lld -shared OBJECT -o OUTPUT`.
_COPYING_LINKER = '#!/bin/sh\ncommand -p cat "$2" > "$4"\n'


def find_lld(rocm_path: str) -> Path | None:
    """The option's linker, or the environment's, or the toolchain's own."""
    if rocm_path and not _is_program(rocm_path / _LINKER):
        raise CompileError(f"rocm-path '{rocm_path}' has no linker at {_LINKER}")
    for folder in (rocm_path, *map(os.environ.get, _ROCM_VARIABLES)):
        if folder and _is_program(folder / _LINKER):
            return (folder / _LINKER).absolute()
    try:
        return find_linker()
    except MissingToolError:
        return None


def _is_program(path: Path) -> bool:
    return shutil.which(path) is not None


def protect_symbols(module: ir.Operation) -> None:
    """Code then reaches a definition by its distance, and leaves nothing for a loader to patch."""
    for op in members(module, "llvm.func", "llvm.mlir.global"):
        is_defined = len(op.regions[0].blocks) or "value" in op.attributes
        is_external = op.attributes["linkage"] == ir.Attribute.parse("#llvm.linkage<external>")
        if is_defined and is_external and "rocdl.kernel" not in op.attributes:
            op.attributes["visibility_"] = integer_attribute(_PROTECTED)


def write_code_objects(format: str, rocm_path: str, module: ir.Operation) -> None:
    lld = find_lld(rocm_path)
    names = {symbol_of(op) for op in members(module, "gpu.module")}
    with tempfile.TemporaryDirectory(prefix="sparsewave-") as toolkit:
        program = toolkit / _LINKER
        program.parent.mkdir(parents=True)
        if lld:
            program.symlink_to(lld)
        else:
            program.write_text(_COPYING_LINKER)
            program.chmod(0o700)
        text = f'builtin.module(gpu-module-to-binary{{format={format} toolkit="{toolkit}"}})'
        with located_errors(module.context):
            passmanager.PassManager.parse(text).run(module)
    for binary in find(module, "gpu.binary"):
        if symbol_of(binary) in names:
            objects = map(gpu.ObjectAttr, binary.attributes["objects"])
            finished = [_finished(binary, o, is_linked=lld is not None) for o in objects]
            binary.attributes["objects"] = ir.ArrayAttr.get(finished)


def _finished(binary: ir.Operation, compiled: gpu.ObjectAttr, is_linked: bool) -> ir.Attribute:
    code = bytes(compiled.object)
    if not is_linked:
        code = link(code)
        compiled = gpu.ObjectAttr.get(compiled.target, compiled.format, code)
    # lld leaves these to a loader that has nowhere to find them.
    if undefined := read_code_object(code).undefined_symbols:
        raise op_error(binary, f"needs the undefined symbol '{undefined[0]}'")
    return compiled
