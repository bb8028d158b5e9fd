"""Turns each `gpu.module` into a linked code object, with lld or without."""

import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from sparsewave.bundle.code_object import read_code_object
from sparsewave.bundle.llvm_tools import (
    ABI_VERSION,
    MissingToolError,
    can_link,
    find_assembler,
    find_linker,
)
from sparsewave.compiler.backends.amdgpu.hazards import add_alu_waits
from sparsewave.compiler.backends.amdgpu.linker import link
from sparsewave.compiler.ir.bindings import gpu, ir, passmanager
from sparsewave.compiler.ir.context import located_errors
from sparsewave.compiler.ir.diagnostics import CompileError, op_error
from sparsewave.compiler.ir.operations import find, integer_attribute
from sparsewave.compiler.transforms.launches import members, symbol_of

_LINKER = Path("llvm/bin/ld.lld")
_PROTECTED = 2  # MLIR's number for that visibility.
_FORMATS = {"isa": 2, "bin": 3, "fatbin": 3}  # MLIR's numbers. It too calls AMD's fatbin a bin.
_ROCM_VARIABLES = ("ROCM_PATH", "ROCM_ROOT", "ROCM_HOME")
# MLIR shows its object file to nothing but a linker, as `ld.lld -shared OBJECT -o OUTPUT`.
_COPYING_LINKER = '#!/bin/sh\ncommand -p cat "$2" > "$4"\n'


def find_lld(rocm_path: str, abi_version: int = ABI_VERSION) -> Path | None:
    """Returns the option's linker, or else the first that can link that code object version."""
    if rocm_path:
        if not _is_program(rocm_path / _LINKER):
            raise CompileError(f"rocm-path '{rocm_path}' has no linker at {_LINKER}")
        return (rocm_path / _LINKER).absolute()
    for folder in map(os.environ.get, _ROCM_VARIABLES):
        if folder and can_link(linker := (folder / _LINKER).absolute(), abi_version):
            return linker
    try:
        return find_linker(abi_version=abi_version)
    except MissingToolError:
        return None


def _is_program(path: Path) -> bool:
    return shutil.which(path) is not None


def protect_symbols(module: ir.Operation) -> None:
    """Makes definitions protected, so that code reaches them by distance, with no relocation."""
    for op in members(module, "llvm.func", "llvm.mlir.global"):
        is_defined = len(op.regions[0].blocks) or "value" in op.attributes
        is_external = op.attributes["linkage"] == ir.Attribute.parse("#llvm.linkage<external>")
        if is_defined and is_external and "rocdl.kernel" not in op.attributes:
            op.attributes["visibility_"] = integer_attribute(_PROTECTED)


def write_code_objects(format: str, lld: Path | None, module: ir.Operation) -> None:
    with tempfile.TemporaryDirectory(prefix="sparsewave-") as toolkit:
        program, options = toolkit / _LINKER, f'format={format} toolkit="{toolkit}"'
        program.parent.mkdir(parents=True)
        if lld:  # A link, unlike a script, runs from a temporary folder that is mounted noexec.
            program.symlink_to(lld)
            try:
                return _serialize(module, options, format, None)
            except CompileError as error:
                if "lld invocation failed" not in str(error):
                    raise
            program.unlink()  # MLIR drops lld's message, so lld runs again from here.
        program.write_text(_COPYING_LINKER)
        program.chmod(0o700)
        return _serialize(module, options, format, partial(_linked, lld))


def _linked(lld: Path | None, object_file: bytes) -> bytes:
    return _output_of(lld, ["-shared"], object_file) if lld else link(object_file)


def write_with_alu_waits(
    format: str, lld: Path | None, machine: Sequence[str], module: ir.Operation
) -> None:
    """Writes each `gpu.module` by way of assembly text, to which it adds RDNA 4's ALU waits.

    `machine` is the assembler's flags for the chip.
    """

    def finish(text: bytes) -> bytes:
        text = add_alu_waits(text.decode()).encode()
        if format == "isa":
            return text
        assembled = _assembled(text.rstrip(b"\0"), find_assembler(lld), machine)
        return _linked(lld, assembled)

    _serialize(module, "format=isa", format, finish)


def _serialize(
    module: ir.Operation, options: str, format: str, finish: Callable[[bytes], bytes] | None
) -> None:
    """Runs upstream's pass, and has `finish` bring what it wrote into `format`."""
    names = {symbol_of(op) for op in members(module, "gpu.module")}
    with located_errors(module.context):
        text = f"builtin.module(gpu-module-to-binary{{{options}}})"
        passmanager.PassManager.parse(text).run(module)
    for binary in find(module, "gpu.binary"):
        if symbol_of(binary) not in names:
            continue
        objects = list(map(gpu.ObjectAttr, binary.attributes["objects"]))
        if not all(bytes(each.object) for each in objects):  # LLVM 24 reports this as a success.
            raise CompileError(
                f"the pass 'gpu-module-to-binary' cannot assemble '{symbol_of(binary)}'; "
                "LLVM has printed the reason",
                binary.location,
            )
        if finish:
            objects = [
                gpu.ObjectAttr.get(each.target, _FORMATS[format], finish(bytes(each.object)))
                for each in objects
            ]
            binary.attributes["objects"] = ir.ArrayAttr.get(objects)
        if format != "isa":
            _require_defined(binary, objects)


def _require_defined(binary: ir.Operation, objects: Sequence[gpu.ObjectAttr]) -> None:
    """Refuses undefined symbols, which lld would leave to a loader that cannot find them."""
    for each in objects:
        if undefined := read_code_object(bytes(each.object)).undefined_symbols:
            raise op_error(binary, f"needs the undefined symbol '{undefined[0]}'")


def _assembled(text: bytes, assembler: Path, machine: Sequence[str]) -> bytes:
    try:
        return _output_of(assembler, [*machine, "-filetype=obj"], text)
    except CompileError as error:
        if "branch size exceeds" not in error.message:
            raise
        raise CompileError(
            "with the waits that LLVM 19 omits on this chip, a kernel outgrows the 128 KiB that "
            "its branches reach; compile it with flydsl's LLVM"
        ) from None


def _output_of(program: Path, flags: Sequence[str], given: bytes) -> bytes:
    with tempfile.TemporaryDirectory(prefix="sparsewave-") as folder:
        Path(folder, "input").write_bytes(given)
        command = [str(program), *flags, "input", "-o", "output"]
        done = subprocess.run(command, cwd=folder, capture_output=True, check=False)
        if done.returncode:
            raise CompileError(f"{program} failed: {done.stderr.decode(errors='replace').strip()}")
        return Path(folder, "output").read_bytes()
